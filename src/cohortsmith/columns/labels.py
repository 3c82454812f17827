"""The event types that the model knows."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa
from pydantic import BaseModel

from cohortsmith.columns.arrays import Ints
from cohortsmith.columns.vocabulary import OTHER, Holding, distinct
from cohortsmith.study import END, SUBJECTS

LEFT_OUT = -1


def table_of(label: str) -> str:
    table = label.partition(":")[0]
    return SUBJECTS if table == END else table


def value_of(label: str) -> str | None:
    _, colon, value = label.partition(":")
    return value if colon else None


def _pooled(label: str) -> str:
    return f"{label.partition(':')[0]}:{OTHER}"


class Labels(BaseModel, frozen=True):
    """Rare labels of a table are pooled, and their events left out if even the pool is rare."""

    names: list[str]
    usual_ending: str | None = None
    """Stands in for a rare declared ending, since leaving it out would leave follow-up open."""

    @classmethod
    def fit(cls, holdings: Iterable[Holding], min_subjects: int) -> Self:
        holders: dict[str, set[int]] = defaultdict(set)
        rows: dict[str, int] = defaultdict(int)
        for holding in holdings:
            label = holding.value or ""
            name = label if len(holding.subjects) >= min_subjects else _pooled(label)
            holders[name] |= holding.subjects
            rows[name] += holding.rows
        names = sorted(
            (name for name in rows if len(holders[name]) >= min_subjects), key=lambda n: (-rows[n], n)
        )
        return cls(
            names=names, usual_ending=next((name for name in names if table_of(name) == SUBJECTS), None)
        )

    def __len__(self) -> int:
        return len(self.names)

    def index(self, label: str) -> int:
        stand_ins = (label, _pooled(label), self.usual_ending if table_of(label) == SUBJECTS else None)
        return next((self._indices[name] for name in stand_ins if name in self._indices), LEFT_OUT)

    def encode(self, labels: pa.ChunkedArray) -> Ints:
        names, places = distinct(labels)
        return np.array([self.index(name or "") for name in names], dtype=np.int64)[places]

    def of_table(self, table: str) -> np.ndarray:
        """Which labels are a table's."""
        return self._tables == table

    @cached_property
    def _tables(self) -> np.ndarray:
        return np.array([table_of(name) for name in self.names], dtype=str)

    @cached_property
    def _indices(self) -> dict[str | None, int]:
        return {name: index for index, name in enumerate(self.names)}
