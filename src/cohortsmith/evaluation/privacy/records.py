"""Subjects as arrays with one row each, so that no test has to read events."""

from dataclasses import dataclass, fields
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from cohortsmith.columns.layout import Field
from cohortsmith.evaluation.cohort import Cohort
from cohortsmith.evaluation.privacy.per_subject import per_subject
from cohortsmith.evaluation.privacy.roles import described
from cohortsmith.storage.sql import literal
from cohortsmith.study import SUBJECTS
from cohortsmith.study.study import END

Rows = NDArray[np.intp]
Digests = NDArray[np.uint64]


@dataclass(frozen=True)
class Records:
    person: NDArray[np.int64]
    """Equal for subjects who are one person."""
    digest: Digests
    """Equal for subjects whose baselines and histories are equal."""
    baseline: Digests
    history: Digests
    """Equal for histories with the same labels, sojourns and categories, whenever they start."""
    events: NDArray[np.uint64]
    """How many the subject has."""
    columns: NDArray[np.float32]
    """A value for each described column: an event column's first. Categories are hashed."""
    points: NDArray[np.float32]
    """Summaries, placed for Euclidean distances."""
    classes: NDArray[np.uint8]
    """Summaries, binned for Hamming distances."""
    rare: csr_array
    """True where a subject holds one of the real data's rare values."""
    codes: csr_array
    """True where a subject has a label or a category's value. The commonest come first."""
    runs: csr_array
    """True where a subject has a run of events that a searched real subject has."""
    searched: NDArray[np.bool_]

    def __len__(self) -> int:
        return len(self.digest)

    def __getitem__(self, rows: Rows) -> Self:
        return type(self)(*(getattr(self, field.name)[rows] for field in fields(self)))


def once_a_person(digests: Digests, people: NDArray[np.int64]) -> Rows:
    """The rows that are left when each person's equal digests count once."""
    return np.unique(digests + people.view(np.uint64), return_index=True)[1]


def read_digests(cohort: Cohort) -> tuple[Digests, Digests, Digests, NDArray[np.uint64]]:
    """`digest`, `baseline`, `history` and `events`. Sums of hashes do not depend on the order of rows."""
    layout = cohort.layout
    baseline = [f"min({hashed('0', *compared(layout.baseline))})"]
    [digest] = per_subject(cohort, "frame.baseline", baseline, np.uint64).T
    if not layout.clock:
        return digest, digest, np.zeros_like(digest), np.zeros_like(digest)
    categories = [field for field in layout.attributes if field.kind == "category"]
    aggregates = [
        f"hash(sum({hashed('label', 'time', *compared(layout.attributes))}))",
        f"hash(sum({hashed('position', 'label', 'sojourn')}), sum({hashed('label', *compared(categories))}))",
        "count(*)",
    ]
    events, history, count = per_subject(cohort, "frame.events", aggregates, np.uint64).T
    return digest + events, digest, history, count


def read_columns(cohort: Cohort) -> NDArray[np.float32]:
    layout = cohort.layout
    baseline = [_as_number(f"min({field.slot})", field) for field in layout.baseline]
    events = [_as_number(_first(field), field) for field in described(layout)[len(baseline) :]]
    return np.hstack(
        [
            per_subject(cohort, "frame.baseline", baseline, np.float32),
            per_subject(cohort, "frame.events", events, np.float32),
        ]
    )


def hashed(*values: str) -> str:
    return f"hash(hash({', '.join(values)}))"  # The outer one mixes bits that the inner one only combines.


def compared(columns: list[Field]) -> list[str]:
    """Numbers are rounded, since a copy that went through a text file may have lost their last digits."""
    own = [field for field in columns if field.role not in ("derive", "follows")]
    return [f"try_cast({field.slot} AS FLOAT)" if field.kind == "number" else field.slot for field in own]


def _first(field: Field) -> str:
    if field.role not in ("label", "time"):
        return f"arg_min({field.slot}, position)"
    table = END if field.table == SUBJECTS else field.table
    within = f"label = {literal(table)} OR starts_with(label, {literal(table + ':')})"
    return f"arg_min({field.role}, position) FILTER ({within})"


def _as_number(value: str, field: Field) -> str:
    if field.kind != "category":
        return value
    return f"CASE WHEN {value} IS NOT NULL THEN hash({value}) >> 40 END"  # 24 bits fit a float32.
