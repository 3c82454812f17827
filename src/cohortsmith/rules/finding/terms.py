"""The columns that a table's rules can speak of, and the evidence that a rule needs."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cohortsmith.columns import names
from cohortsmith.columns.arrays import Floats, Ints
from cohortsmith.columns.grid import DAY, Grid
from cohortsmith.columns.typed import is_clock, is_date, is_number, is_text, to_doubles
from cohortsmith.columns.vocabulary import NOISE
from cohortsmith.rules.rulebook import Rule
from cohortsmith.rules.scope import NO_ROW, Scope
from cohortsmith.storage import sql
from cohortsmith.study import SUBJECTS, Role

DIRT = 0.01  # The share of real rows that may break a rule.
OF_CHANCE = 0.05  # And their share of those that would break it by chance.
ENOUGH_PEOPLE = 20
NEIGHBOURS, MOST_ABOVE = (
    40,
    60,
)  # In a wide table a column meets only so many before it, and of its ancestors'.
SHOWN_VALUES = 4


@dataclass(frozen=True, eq=False)
class Term:
    """A column of the row, or of an ancestor."""

    table: str
    column: str
    role: Role
    values: pa.Array
    qualifier: str = ""

    @property
    def words(self) -> str:
        return f"{self.qualifier}.{self.column}" if self.qualifier else self.column

    @property
    def sql(self) -> str:
        return ".".join(sql.name(part) for part in (self.qualifier, self.column) if part)

    @property
    def number_sql(self) -> str:
        return self.sql + "::INTEGER" * pa.types.is_boolean(self.values.type)

    @property
    def is_date(self) -> bool:
        return is_date(self.values.type)

    @property
    def is_day(self) -> bool:
        return pa.types.is_date(self.values.type)

    @property
    def is_category(self) -> bool:
        numeric = is_number(self.values.type) and self.role in ("number", "time", "derive", "order")
        return not (numeric or self.is_date)

    @cached_property
    def is_quantity(self) -> bool:
        """Flags and small counts are, though they are modelled as categories."""
        numeric = is_number(self.values.type) or pa.types.is_boolean(self.values.type)
        return numeric and not (
            self.is_category and (self.role == "code" or names.CODE(self.column) or names.ID(self.column))
        )

    @cached_property
    def numbers(self) -> Floats:
        numbers = to_doubles(self.values)
        return np.where(np.isfinite(numbers), numbers, np.nan)

    @cached_property
    def step(self) -> float:
        """Its rounding."""
        known = self.numbers[np.isfinite(self.numbers)][:5_000]
        return float(1 / Grid.fit(known, np.ones(len(known)), calendar=False).terms[2]) if len(known) else 1

    @cached_property
    def _coded(self) -> pa.DictionaryArray:
        return self.values.dictionary_encode()

    @cached_property
    def classes(self) -> Ints:
        """Each value as a number from 1, or 0 for none."""
        return self._coded.indices.fill_null(-1).to_numpy().astype(np.int64) + 1

    @property
    def size(self) -> int:
        return len(self._coded.dictionary) + 1

    def value_of(self, level: int) -> Any:
        return self._coded.dictionary[level - 1].as_py() if level else None

    def at(self, rows: Ints, qualifier: str) -> Term:
        return replace(
            self, values=self.values.take(pa.array(rows, mask=rows == NO_ROW)), qualifier=qualifier
        )

    def beside(self, other: Term) -> tuple[Floats, str]:
        """Its numbers and SQL, by the day if the other has no more than that."""
        by_day = other.is_day and not self.is_day
        return (self.numbers // DAY * DAY, f"{self.sql}::DATE") if by_day else (self.numbers, self.sql)


@dataclass(frozen=True, eq=False)
class View:
    """One table's real rows."""

    scope: Scope
    name: str
    person: Ints
    """By row. Sorted."""
    own: list[Term]
    above: list[Term]
    """Its ancestors' columns, at its own rows."""

    @classmethod
    def of(cls, scope: Scope, name: str, subject_bits: int) -> View:
        above = []
        for table in scope.study.ancestors(name):
            rows = scope.rows_above(name, table)
            above += [term.at(rows, table) for term in terms_of(scope, table)[:MOST_ABOVE]]
        return cls(scope, name, scope.tables[name].subject >> subject_bits, terms_of(scope, name), above)

    def only(self, wanted: Callable[[Term], bool]) -> View:
        return replace(self, own=list(filter(wanted, self.own)), above=list(filter(wanted, self.above)))

    @cached_property
    def time(self) -> Term | None:
        return next((term for term in self.own if term.role == "time" and self.name != SUBJECTS), None)

    @property
    def subject(self) -> Ints:
        return self.scope.tables[self.name].subject

    @cached_property
    def windows(self) -> dict[str, Ints]:
        """The named windows that suit this table, with each row's partition."""
        visit = self.scope.tables[self.name].visit
        found = {"history": self.subject} if self.name != SUBJECTS else {}
        return found | ({"siblings": visit} if len(visit) and (visit != NO_ROW).all() else {})

    @cached_property
    def is_ordered(self) -> bool:
        """Whether a row's place in its history means anything: not where many rows tie."""
        structure = self.scope.study.structure(self.name)
        if not self.time:
            return "order" in structure and "parent" not in structure
        later = self.scope.tables[self.name].previous != NO_ROW
        return (
            "order" in structure
            or (np.diff(self.time.numbers, prepend=0) == 0)[later].sum() <= 0.05 * later.sum()
        )

    def by(self, term: Term) -> tuple[Ints, str]:
        """The partitions and window of a subject's rows that share a category, such as a drug."""
        assert self.time
        ids = sql.name(self.scope.study.structure(self.name)["id"])
        return joint(self.subject, term.classes), f"(PARTITION BY {ids}, {term.sql} ORDER BY {self.time.sql})"

    def pairs(self) -> Iterator[tuple[Term, Term]]:
        """Each own column with those before it, and with its ancestors'."""
        for place, term in enumerate(self.own):
            yield from itertools.product([term], [*self.own[max(place - NEIGHBOURS, 0) : place], *self.above])

    @property
    def enough(self) -> int:
        """The people behind a rule, or behind any value that it names."""
        return max(ENOUGH_PEOPLE, NOISE * self.scope.study.privacy.min_subjects)

    def people(self, rows: np.ndarray) -> int:
        own = self.person[rows]
        return int(np.count_nonzero(own[1:] != own[:-1])) + bool(len(own))

    @cached_property
    def _ranks(self) -> Ints:
        return np.unique(self.person, return_inverse=True)[1]

    @cached_property
    def weights(self) -> Floats:
        """Of rows, such that every person has an equal part of 1."""
        return 1 / np.bincount(self._ranks)[self._ranks] / (self._ranks[-1] + 1)

    def holders(self, classes: Ints, size: int) -> Ints:
        return np.bincount(np.unique(self._ranks * size + classes) % size, minlength=size)

    @cached_property
    def shuffle(self) -> Ints:
        return np.random.default_rng(0).permutation(len(self.person))

    def bears_out(
        self, broken: np.ndarray, by_chance: np.ndarray, known: np.ndarray, of_chance: float = OF_CHANCE
    ) -> bool:
        """Whether hardly any rows break a rule, where many people's would if it were none."""
        allowed = min(DIRT * np.count_nonzero(known), of_chance * np.count_nonzero(by_chance))
        return bool(np.count_nonzero(broken) <= allowed) and self.people(by_chance) >= self.enough

    def rule(self, name: str, condition: str, words: str) -> Rule:
        return Rule(self.name, "_".join(names.words_of(name)) or name, condition, words)


def terms_of(scope: Scope, name: str) -> list[Term]:
    rows, roles, terms = scope.tables[name].rows, scope.study.roles(name), []
    for column in rows.column_names:
        values, role = rows[column].combine_chunks(), roles.get(column, "id")
        values = values.dictionary_decode() if pa.types.is_dictionary(values.type) else values
        tests = is_text, is_date, is_number, pa.types.is_boolean
        usable = any(test(values.type) for test in tests) and not is_clock(values.type)
        if (
            usable
            and role not in ("id", "key", "parent", "order", "blank")
            and pc.count_distinct(values, "all").as_py() > 1
        ):
            terms.append(Term(name, column, role, values))
    return terms


def joint(*columns: np.ndarray) -> Ints:
    """A number for each combination of values."""
    found = np.zeros(len(columns[0]), dtype=np.int64)
    for column in columns:
        found = found * len(column) + np.unique(column, return_inverse=True)[1]
    return found


def neighbours(partitions: Ints) -> tuple[Ints, Ints]:
    """Each row that has a next one in its partition, and that next one."""
    order = np.argsort(partitions, kind="stable")
    same = np.flatnonzero(np.diff(partitions[order]) == 0)
    return order[same], order[same + 1]


def literal(value: Any) -> str:
    return sql.literal(value) if isinstance(value, str) else "NULL" if value is None else str(value)


def listed(values: Sequence[Any]) -> str:
    """In words."""
    texts = ["missing" if value is None else str(value) for value in values]
    if len(texts) > SHOWN_VALUES + 1:
        texts[SHOWN_VALUES:] = [f"{len(texts) - SHOWN_VALUES} others"]
    return " or ".join(filter(None, [", ".join(texts[:-1]), texts[-1]]))
