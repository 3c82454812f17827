"""What a column's or table's name suggests."""

import re


class Hint:
    """Words to look for, as regular expressions. `_` stands for the edge of a word."""

    def __init__(self, words: str, unless: str = "") -> None:
        self._words, self._unless = (re.compile("|".join(text.split()) or "$^") for text in (words, unless))

    def __call__(self, name: str) -> bool:
        text = "_" + "_".join(words_of(name)) + "_"
        return bool(self._words.search(text)) and not self._unless.search(text)


def words_of(name: str) -> list[str]:
    return re.findall(r"[^\W\d_]+|\d+", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower())


_PEOPLE = "patient|_pat_?|_pt_?|person|subj|member|_bene|particip|client|enrol|individ|respond"
_NUMBERED = "id|key|nbr|no|num|number|nr"

ID = Hint(
    f"id_$ ^_id_ _({_NUMBERED})_$ _mrn_ _phn_ _ssn_ ^_(patient|subject|person|encounter|visit)_$",
    unless="(pa|flu|ac|oid|val|cov|lip|morb|thyro|opio|stero|medica)id_$",
)
_PERSON_ID = f"({_PEOPLE}).*({_NUMBERED})_$ _mrn_ _phn_ pid_$ _nhs_ ^_(patient|subject|person)_$"
PERSON_ID = Hint(_PERSON_ID, unless="lipid ^_..spid_$")
SUBJECT_ID = Hint(f"{_PERSON_ID} ^_id_$ (study|case|record)_?id_$")
PEOPLE = Hint(f"{_PEOPLE} demogr _demo_ cohort baseline people")
SEQUENCE = Hint("seq _line_ _rank_ _position_ ^_order_$ visit_?(no|num)")
ROW_NUMBER = Hint("seq_$")

IDENTIFIERS = {
    "a person's name": Hint(
        "(first|last|sur|given|family|middle|maiden|full|fore|nick|patient|person|member|pat|pt)_?name "
        "^_(name|first|last|maiden|initials)_$ _[fl]name_ next_of_kin"
    ),
    "a personal number": Hint(
        "_phn_ _mrn_ _ssn_ _sin_ _nhs_ _hcn_ _chi_ _hicn?_ _mbi_ passport licen[cs]e _drivers_ social_sec "
        "(health|card|record|chart|account|policy|insurance|serial|lot)_?(card|no_|num|nbr) "
        "person_source_value"
    ),
    "an address or contact": Hint(
        "_addr street post_?(al)?_?code _zip phone _tel_ _mobile_ _fax_ e_?mail _url_ _ip_addr location_id"
    ),
    "a provider's id or name": Hint(
        "provider prvdr _npi_ physn physician doctor prescriber clinician surgeon caregiver care_site",
        unless="special type role class count",
    ),
    "a site's or payer's id": Hint(
        f"(site|hospital|clinic|practice|facility|cent(er|re)|insurer|payer)_?({_NUMBERED})_$ "
        "^_(organi[sz]ation|payer)_$"
    ),
    "a claim's id": Hint(f"(claim|clm)_?({_NUMBERED})_"),
    "free text": Hint("comment _notes?_ narrative remark free_?text _text_value_ _sig_"),
}

PLACE = Hint("_city_ _town_ county _fips_ birth_?place municipal borough _tract_")
COORDINATE = Hint("_lat_ _lon_ _lng_ _long_$ latitude longitude easting northing")
CODE = Hint("code_ _cd_ _drg_ hcpcs _cpt_ loinc snomed", unless="bar_?code")
CODED = Hint(
    "id_$ seqno code _cd_ type flag _ind_ status version _drg_ class group categ _sex_ gender race _gsn_"
)
QUANTITY = Hint(
    "_num_ ^_number_ ^_n_ count_ _cnt_ amount _amt?_ cost paid pay pymt qty quantity dose days _mons_ "
    "_age_ score"
)
NUMERIC = Hint("number numeric _range_")
MEASURED = Hint("value result amount quantity qty dose")
UNIT = Hint("unit_ units_ uom")
DIAGNOSIS = Hint("icd _dx diag dgns cause")
PROCEDURE = Hint("prcdr proc")
DRUG_PRODUCT = Hint("ndc prod_srvc")
VERSION = Hint("vers system type vocab")

ELAPSED = Hint(
    "offset time _days?_ _hours?_ _minutes?_ _months?_ _weeks?_ elapsed ^_t_$ ^_visit_$",
    unless="duration length _los_ sup+ly time_in _num_ count _cnt_ _per_ birth",
)
DATED = Hint("date _dt_ _on_$ _at_$")
YEAR = Hint("year _yr_", unless="birth")
START = Hint("stdtc start begin adm from chart serv srvc onset event visit encounter collect result")
END = Hint(
    "endtc _end end_ stop thru through _to_ disch dschrg out_?time until expir revis store updat enter"
)
BIRTH = Hint("birth _born_ _dob_ brth")
DEATH = Hint("death _dod_ _died_ deceas _dth_")
FOLLOW_UP = Hint("fu_?time follow censor last_(seen|obs|contact) _exit_ _end_ discharge ^_time_$")
OUTCOME = Hint("status _event_ _died_ _dead_ death censor outcome")

SEX = Hint("_sex[eo]?_ gender ^_(is_)?(fe)?male_$ geschlecht geslacht")
AGE = Hint("_age_ _alter_ _edad_ leeftijd")
MATCHED = Hint("_case_ match _pair strat _set_")
SURVEY_WEIGHT = Hint("wgt ^_wt(int|mec|f) (sampl|survey|design)[a-z_]*(weight|_wt_) _pweight")
DURATION = Hint("^_days_$ duration _los_ sup+ly length_of_stay")
