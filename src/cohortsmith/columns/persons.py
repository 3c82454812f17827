"""Which columns show that several rows are one person.

Rows of one person agree on sex and birth. So columns identify a person when rows that share their
values also share those, far more often than chance allows (after Fellegi and Sunter 1969).
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cohortsmith.columns import names
from cohortsmith.columns.arrays import Ints
from cohortsmith.columns.typed import is_date, is_text

PLAINLY = 0.9  # The share of linked pairs that must be beyond chance.
LEAST_PAIRS = 10  # As many as five rows of one person make.
LEAST_PEOPLE, MOST_ROWS_EACH = 20, 200  # A column with fewer values is a category.
CROWD = 30  # Rows that share a value.
CLEAR = 6  # Standard errors, since many columns are tried.
MOST_COLUMNS, MOST_STEPS = 40, 5
SEXES = ({"f", "m"}, {"female", "male"})


def may_name_person(name: str) -> bool:
    return (names.ID(name) or _is_personal(name)) and not names.SEQUENCE(name)


def person_columns(columns: Mapping[str, pa.Array]) -> list[str]:
    """From a table with a row for each subject. Empty unless its rows plainly repeat people."""
    # The rows of a matched set, or of one survey weight, agree on age and sex by design.
    columns = {name: values for name, values in columns.items() if not _is_by_design(name)}
    codes = {name: _codes(values) for name, values in columns.items()}
    sex = next((name for name in columns if _is_sex(name, columns[name])), None)
    ids = [
        name
        for name in codes
        if may_name_person(name) and _links_people(name, codes[name], codes.get(sex or ""))
    ]
    if ids:
        return [min(ids, key=lambda name: codes[name].max())]
    ages = [name for name in columns if _is_age(name, columns[name])]
    born = max(ages, key=lambda name: codes[name].max(initial=0), default=None)
    if born is None or not (sex or is_date(columns[born].type)):
        return []
    sexes = codes[sex] if sex else np.zeros_like(codes[born])
    years = _codes(pc.year(columns[born])) if is_date(columns[born].type) else codes[born]
    others = {name: values for name, values in codes.items() if name != sex and name not in ages}
    others = {name: own for name, own in others.items() if not (_tells(own, sexes) or _tells(own, years))}
    found = _linking(others, codes[born], sexes)
    return [*filter(None, (born, sex)), *found] if found else []


def _is_personal(name: str) -> bool:
    return names.PERSON_ID(name) or names.IDENTIFIERS["a personal number"](name)


def _is_by_design(name: str) -> bool:
    return names.SURVEY_WEIGHT(name) or (names.MATCHED(name) and names.ID(name) and not _is_personal(name))


def _is_sex(name: str, values: pa.Array) -> bool:
    seen = values.drop_null().unique()
    spelt = {str(value).lower() for value in seen[:5].to_pylist()} if is_text(values.type) else set()
    return 2 <= len(seen) <= 5 and (names.SEX(name) or any(sexes <= spelt for sexes in SEXES))


def _is_age(name: str, values: pa.Array) -> bool:
    return names.AGE(name) or (names.BIRTH(name) and (is_date(values.type) or "year" in name.lower()))


def _codes(values: pa.Array) -> Ints:
    """Values as numbers from 0, and -1 where missing."""
    return pc.dictionary_encode(values).indices.fill_null(-1).to_numpy().astype(np.int64)


def _crossed(one: Ints, other: Ints) -> Ints:
    return _codes(pa.array(one * (other.max(initial=0) + 1) + other, mask=(one < 0) | (other < 0)))


def _pairs(codes: Ints) -> int:
    sizes = np.bincount(codes + 1)[1:]
    return int(sizes @ (sizes - 1)) // 2


def _agreement(groups: Ints, values: Ints) -> tuple[int, int, float]:
    """The pairs of rows in one group, those that agree on a value, and the chance that any two rows do."""
    known = (groups >= 0) & (values >= 0)
    chance = _pairs(values[known]) / max(_pairs(np.zeros(known.sum(), dtype=np.int64)), 1)
    return _pairs(groups[known]), _pairs(_crossed(groups, values)), chance


def _tells(column: Ints, trait: Ints) -> bool:
    """Whether a column that crowds share, such as a title or an age band, says much of sex or age."""
    pairs, alike, chance = _agreement(column, trait)
    return pairs > CROWD * len(column) / 2 and alike > 1.5 * chance * pairs


def _are_many(people: Ints) -> bool:
    return bool(
        people.max(initial=-1) + 1 >= max(LEAST_PEOPLE, np.count_nonzero(people >= 0) / MOST_ROWS_EACH)
    )


def _links_people(name: str, ids: Ints, sex: Ints | None) -> bool:
    """An id that repeats is a person's if its name says so, or if its rows agree on sex."""
    if not (_pairs(ids) and _are_many(ids)):
        return False
    if _is_personal(name):
        return True
    if sex is None or names.CODE(name) or "concept" in name.lower():
        return False
    pairs, alike, chance = _agreement(ids, sex)
    links = np.count_nonzero(ids >= 0) - ids.max() - 1
    return bool(alike - chance * pairs >= PLAINLY * (1 - chance) * pairs and chance**links < 1e-6)


@dataclass(frozen=True)
class _Linkage:
    """Rows grouped by some columns, and how far the groups agree on birth and sex."""

    groups: Ints
    pairs: int
    expected: float
    """By chance."""
    sex_agrees: bool

    @classmethod
    def of(cls, groups: Ints, born: Ints, sex: Ints) -> _Linkage:
        candidates, pairs, chance = _agreement(groups, _crossed(born, sex))
        same_birth, _, same_sex = _agreement(_crossed(groups, born), sex)
        # Birth alone can agree for other reasons, such as a school year.
        sex_agrees = pairs - same_sex * same_birth >= (PLAINLY * (1 - same_sex) - 1e-9) * same_birth
        return cls(groups, pairs, candidates * chance, sex_agrees)

    @property
    def is_clear(self) -> bool:
        return self.pairs >= LEAST_PAIRS and self.pairs - self.expected > CLEAR * self.expected**0.5

    @property
    def merit(self) -> float:
        """The pairs beyond chance, times their share of all."""
        return (self.pairs - self.expected) ** 2 / self.pairs

    @property
    def is_plain(self) -> bool:
        return self.sex_agrees and self.expected <= (1 - PLAINLY) * self.pairs


def _linking(columns: Mapping[str, Ints], born: Ints, sex: Ints) -> list[str]:
    """Add the column that best brings rows of one birth and sex together, until that is plain."""
    chosen, groups = list[str](), np.zeros_like(born)
    varied = sorted(columns, key=lambda name: -columns[name].max(initial=0))[:MOST_COLUMNS]
    for _ in range(MOST_STEPS):
        tried = {n: _Linkage.of(_crossed(groups, columns[n]), born, sex) for n in varied if n not in chosen}
        clear = {name: linkage for name, linkage in tried.items() if linkage.is_clear}
        if not clear:
            break
        chosen.append(best := max(clear, key=lambda name: (clear[name].is_plain, clear[name].merit)))
        groups = clear[best].groups
        if clear[best].is_plain and _are_few_each(_crossed(groups, _crossed(born, sex))):
            return chosen
    return []


def _are_few_each(people: Ints) -> bool:
    """Coarse columns that depend on age and sex make crowds, not people."""
    sizes = np.bincount(people + 1)[1:]
    return _are_many(people) and int(sizes.max()) <= min(MOST_ROWS_EACH, len(people) / 10)
