"""Categories and codes as classes. It holds only values that enough subjects share; 0 is missing."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from hashlib import blake2b
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BaseModel

from cohortsmith.columns.arrays import Ints
from cohortsmith.columns.hierarchies import Hierarchy, ancestors

OTHER = "(other)"
NOISE = 3


@dataclass(frozen=True)
class Holding:
    """How often a value occurs, and some of the subjects who hold it: all of them, or enough."""

    value: str | None
    by: str | None
    rows: int
    subjects: frozenset[int]


class Vocabulary(BaseModel, frozen=True):
    values: list[str | None] = [None]
    hierarchy: Hierarchy | dict[str, Hierarchy] = []
    """Or one for each value of the column that tells the systems apart."""
    text: bool = True
    """Whether the column's type has room for a placeholder or a chapter's name."""

    def fitted(self, holdings: Iterable[Holding], min_subjects: int) -> Self:
        """Each value has a threshold of its own, from `min_subjects` up to `NOISE` times that.

        Were it fixed, a value would appear exactly when its last holder was in the data.
        """
        holdings = [holding for holding in holdings if holding.value is not None]
        # A digest of the data, so that runs repeat and no outsider can work the thresholds out.
        secret = sum(sum(holding.subjects) + holding.rows for holding in holdings)
        own: dict[str | None, set[int]] = defaultdict(set)
        under: dict[str | None, set[int]] = defaultdict(set)
        for holding in holdings:
            own[holding.value] |= holding.subjects
            for code in (holding.value, *self._ancestors(holding.value, holding.by)):
                if len(under[code]) < NOISE * min_subjects:
                    under[code] |= holding.subjects

        def is_common(value: str | None, holders: set[int]) -> bool:
            lot = int.from_bytes(blake2b(f"{secret} {value}".encode(), digest_size=8).digest())
            return len(holders) >= min_subjects + lot % ((NOISE - 1) * min_subjects + 1)

        kept = set()
        for holding in holdings:
            if is_common(holding.value, own[holding.value]):
                kept.add(holding.value)
            else:
                line = self._ancestors(holding.value, holding.by)
                common = (code for code in line if is_common(code, under[code]))
                kept.add(next(common, OTHER if self.text else None))
        return type(self)(
            values=[None, *sorted(value for value in kept if value is not None)],
            hierarchy=self.hierarchy,
            text=self.text,
        )

    @property
    def size(self) -> int:
        return len(self.values)

    def class_of(self, value: str | None, by: str | None = None) -> int:
        line = (value, *self._ancestors(value, by), OTHER)
        return next((self._classes[code] for code in line if code in self._classes), 0)

    def encode(self, values: pa.ChunkedArray, by: pa.ChunkedArray | None = None) -> Ints:
        names, keys = distinct(values)
        systems: list[str | None] = [None]
        if by is not None and isinstance(self.hierarchy, dict):
            systems, system = distinct(by)
            keys = keys + system * len(names)
        return np.array([self.class_of(name, by) for by in systems for name in names], dtype=np.int64)[keys]

    def decode(self, classes: Ints) -> pa.Array:
        return pa.array(self.values, pa.string()).take(classes)

    def _ancestors(self, value: str | None, by: str | None) -> Iterator[str]:
        hierarchy = self.hierarchy.get(by or "", []) if isinstance(self.hierarchy, dict) else self.hierarchy
        return (code for code in ancestors(value or "", hierarchy) if self.text or code.isdigit())

    @cached_property
    def _classes(self) -> dict[str | None, int]:
        return {value: index for index, value in enumerate(self.values)}


def distinct(values: pa.ChunkedArray) -> tuple[list[str | None], Ints]:
    """A text column's distinct values, and each row's place among them."""
    encoded = pc.dictionary_encode(values.combine_chunks(), null_encoding="encode")
    return encoded.dictionary.to_pylist(), encoded.indices.to_numpy().astype(np.int64)
