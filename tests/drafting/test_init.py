import numpy as np
import pandas as pd
import pytest
import yaml
from support.extracts import clinic

from cohortsmith.drafting.draft import init
from cohortsmith.errors import CohortsmithError
from cohortsmith.study import load_study

RNG = np.random.default_rng(0)
IDS = np.arange(7000, 7200)


def drafted(folder, **options):
    """The draft's text and settings. Every draft must be a valid study."""
    text = init(folder, relative_to=folder, **options)
    (folder / "study.yaml").write_text(text, encoding="utf-8")
    load_study(folder / "study.yaml")
    return text, yaml.safe_load(text)


def draft_of(folder, **tables):
    for name, columns in tables.items():
        pd.DataFrame(columns).to_csv(folder / f"{name}.csv", index=False)
    return drafted(folder)


@pytest.fixture(scope="module")
def clinic_draft(tmp_path_factory):
    return drafted(clinic(tmp_path_factory.mktemp("clinic")))


def test_subjects_and_their_types(clinic_draft):
    columns = {"sex": "category", "born": "date", "weight": {"type": "number", "missing": ["?"]}}
    assert clinic_draft[1]["subjects"] == {"source": "patients.csv", "id": "id", "columns": columns}


def test_visits_and_what_belongs_to_them(clinic_draft):
    stays, codes = (clinic_draft[1]["events"][name] for name in ("stays", "stay_codes"))
    assert (stays["id"], stays["key"], stays["time"]) == ("patient_id", "stay_id", "admitted")
    assert stays["columns"] == {"discharged": {"type": "date", "after": "admitted"}}
    assert (codes["parent"], codes["order"]) == ("stays", "seq")
    systems = {"9": "icd9", "10": "icd10"}
    assert codes["columns"]["icd_code"] == {"type": "code", "system": systems, "by": "icd_version"}


def test_yearly_files_make_one_table_with_a_scale_and_unit_for_each_test(clinic_draft):
    labs = clinic_draft[1]["events"]["labs"]
    assert (labs["source"], labs["labels"]) == ("labs_[0-9]*.csv", "test")
    assert labs["columns"] == {"unit": {"follows": "test"}, "result": {"type": "number", "by": "test"}}


def test_identifiers_are_left_out_with_a_reason_and_never_quoted(clinic_draft):
    text = clinic_draft[0]
    reasons = {"Surname": "name", "contact": "e-mail", "provider_id": "provider", "story": "free text"}
    for column, reason in reasons.items():
        [line] = [line for line in text.splitlines() if f" {column}:" in line]
        assert line.lstrip().startswith("#") and reason in line
    assert "example.org" not in text and "48007" not in text


def test_repeat_patients_without_dates_are_histories(tmp_path):
    who = RNG.choice(IDS, 600)
    rows = {"encounter_id": range(90_000, 90_600), "patient_nbr": who, "sex": who % 2}
    _, study = draft_of(tmp_path, admissions=rows | {"time_in_hospital": RNG.poisson(4, 600)})
    assert (study["subjects"]["id"], study["subjects"]["order"]) == ("patient_nbr", "encounter_id")
    assert list(study["subjects"]["columns"]) == ["sex"]
    assert study["events"]["admissions"]["columns"]["sex"] == {"derive": "subjects.sex"}


def test_the_person_is_the_subject_even_when_tables_link_by_visit(tmp_path):
    visits = {
        "encounter_id": range(9000, 9600),
        "patient_id": RNG.choice(IDS, 600),
        "los": RNG.poisson(4, 600),
    }
    codes = {"encounter_id": RNG.integers(9000, 9600, 900), "icd10": "I10"}
    _, study = draft_of(tmp_path, visits=visits, codes=codes)
    assert (study["subjects"]["id"], study["events"]["codes"]["parent"]) == ("patient_id", "visits")


def test_yearly_rows_get_a_time(tmp_path):
    rows = {
        "id": IDS.repeat(2),
        "year": [2008, 2009] * len(IDS),
        "sex": IDS.repeat(2) % 2,
        "paid": range(400),
    }
    _, study = draft_of(tmp_path, members=rows)
    assert (study["subjects"]["order"], study["events"]["members"]["labels"]) == ("year", "year")


def test_follow_up_elapsed_times_and_ids_among_the_values(tmp_path):
    people = {"id": IDS, "futime": 500 + IDS % 90, "status": IDS % 2, "case.id": IDS[::-1]}
    who, test = np.repeat(IDS, 3), np.tile(["Record", "hr", "ph"], len(IDS))
    value = np.select([test == "Record", test == "hr"], [who, RNG.integers(50, 120, 600)], 7.4)
    rows = {"id": who, "days": RNG.integers(-50, 400, 600), "test": test, "value": value}
    _, study = draft_of(tmp_path, people=people, values=rows)
    assert study["subjects"] == {
        "source": "people.csv",
        "id": "id",
        "ends": {"time": "futime", "status": "status"},
    }
    assert (study["events"]["values"]["time"], study["events"]["values"]["where"]) == (
        "days",
        "test <> 'Record'",
    )


def test_a_second_baseline_table_is_joined_and_a_lookup_only_offered(tmp_path):
    text, study = draft_of(
        tmp_path,
        patients={"patient_id": IDS, "region": IDS % 3},
        survey={"patient_id": IDS[:150], "smokes": IDS[:150] % 2},
        regions={"region": range(3), "title": ["a", "b", "c"]},
    )
    assert list(study["subjects"]["columns"]) == ["region", "smokes"]
    assert "lookups" not in study and "regions: {source: regions.csv, key: region}" in text


def test_ambiguous_dates_ask_for_a_format(tmp_path):
    text, study = draft_of(tmp_path, t={"seen": [f"{1 + n % 12}/{1 + n % 11}/2020" for n in range(50)]})
    assert study["subjects"]["columns"] == {"seen": "date"} and "format:" in text


def test_dates_that_mean_none_are_missing(tmp_path):
    days = pd.date_range("2020-01-01", periods=50)
    _, study = draft_of(
        tmp_path, t={"a": [*days.strftime("%F"), "9999-12-31"], "b": [*days[::-1].strftime("%Y%m%d"), "0"]}
    )
    assert [column["missing"] for column in study["subjects"]["columns"].values()] == [["9999-12-31"], ["0"]]


def test_one_stray_value_does_not_make_numbers_a_category(tmp_path):
    text, study = draft_of(tmp_path, t={"weight": [*RNG.normal(70, 9, 400).round(1), "about 70"]})
    assert study["subjects"]["columns"] == {"weight": "number"} and "not plain numbers" in text


def test_odd_names_stay_text(tmp_path):
    names = ["no", "a: b", "# x", "2020", "né le", "two\nlines", "it's"]
    _, study = draft_of(tmp_path, t={name: RNG.choice(["a", "b"], 50) for name in names})
    assert list(study["subjects"]["columns"]) == names


def test_a_file_without_a_header_or_in_another_encoding(tmp_path, capsys):
    (tmp_path / "t.csv").write_bytes("39,é\n50,b\n".encode("cp1252") * 20)
    with pytest.raises(CohortsmithError, match="no table"):
        init(tmp_path)
    assert "Pass --encoding" in capsys.readouterr().err
    _, study = drafted(tmp_path, encoding="cp1252", header=["age", "letter"])
    assert study["subjects"]["source"] == {"path": "t.csv", "encoding": "cp1252", "header": ["age", "letter"]}
