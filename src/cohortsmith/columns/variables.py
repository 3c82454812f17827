"""A modelled column: how its rows are grouped, and how they become classes."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Annotated, Literal, Protocol, TypeVar

import numpy as np
import pyarrow as pa
from pydantic import BaseModel, Field

from cohortsmith.columns.arrays import Floats, Ints
from cohortsmith.columns.grid import DAY
from cohortsmith.columns.scales import Scales
from cohortsmith.columns.vocabulary import Vocabulary

BY_CLASSES = 1 << 24  # Room for any vocabulary inside a group's number.


def group_of(label: Ints | int, by_class: Ints | int) -> Ints:
    return np.asarray(label, dtype=np.int64) * BY_CLASSES + by_class


class _Variable(BaseModel, frozen=True):
    table: str
    slot: str
    by: str | None = None
    """The slot of the column whose class, with the label, makes a row's group."""

    @property
    def needs(self) -> tuple[str | None, ...]:
        return (self.by,)

    def groups(self, labels: Ints, classes: Mapping[str, Ints]) -> Ints:
        return group_of(labels, classes[self.by] if self.by else 0)


class Categorical(_Variable, frozen=True):
    kind: Literal["categorical"] = "categorical"
    vocabulary: Vocabulary

    @property
    def size(self) -> int:
        return self.vocabulary.size

    def encode(self, rows: pa.Table, groups: Ints) -> Ints:
        return self.vocabulary.encode(rows[self.slot], rows[self.by] if self.by else None)


class Offset(BaseModel, frozen=True):
    """Says that a number is modelled as its distance from another column, or from 0 where that is missing."""

    base: str
    """That column's slot, or `time`."""
    never_before: bool
    whole_days: bool
    bounded: bool = True
    """False for a row's own time, which must be free to follow its parent's anywhere."""

    def origin(self, base: Floats) -> Floats:
        return base // DAY * DAY if self.whole_days else base


class Numeric(_Variable, frozen=True):
    kind: Literal["numeric"] = "numeric"
    scales: Scales
    """Of the values, or of the gaps when there is an offset."""
    offset: Offset | None = None
    limits: Scales | None = None
    """With an offset, the range and rounding of the values themselves."""

    @property
    def size(self) -> int:
        return self.scales.size

    @property
    def needs(self) -> tuple[str | None, ...]:
        return self.by, self.offset.base if self.offset else None

    def modelled(self, rows: pa.Table) -> Floats:
        values = rows[self.slot].to_numpy()
        if not self.offset:
            return values
        origin = self.offset.origin(rows[self.offset.base].to_numpy())
        gaps = np.maximum(values - origin, 0) if self.offset.never_before else values - origin
        return np.where(np.isnan(origin), values, gaps)

    def encode(self, rows: pa.Table, groups: Ints) -> Ints:
        return self.scales.encode(self.modelled(rows), groups)

    def restore(self, modelled: Floats, groups: Ints, others: Mapping[str, Floats]) -> Floats:
        """Undo `modelled`, given the columns already restored."""
        if not (self.offset and self.limits):
            return modelled
        origin = self.offset.origin(others[self.offset.base])
        values = np.full(len(modelled), np.nan)
        known = np.flatnonzero(np.isfinite(modelled) & self.limits.has(groups))
        if len(known):
            grid, (low, high) = self.limits.grid(groups[known]), self.limits.bounds(groups[known])
            low, high = (
                (low, high)
                if self.offset.bounded
                else (np.full_like(low, -np.inf), np.full_like(low, np.inf))
            )
            origin, drawn = origin[known], np.nan_to_num(origin[known]) + modelled[known]
            ticks = grid.nearest(np.clip(drawn, low, high))
            if self.offset.never_before:
                ticks = np.fmax(ticks, grid.ceil(origin))
            # A gap may be drawn where there is no start, or a whole value where there is one.
            far_past = (high > 0) & (drawn - high > np.maximum(high / 4, high - low))
            mismatched = np.where(np.isnan(origin), drawn < low, far_past & self.offset.never_before)
            # That leaves the end unknown, as does a start later than any safe end.
            unknown = mismatched | (grid.at(ticks) > high)
            values[known] = np.where(unknown, np.nan, grid.at(ticks))
        return values


Variable = Annotated[Categorical | Numeric, Field(discriminator="kind")]


def encode(variables: list[Variable], rows: pa.Table, labels: Ints) -> dict[str, Ints]:
    """Each variable's classes, by slot. A variable comes after the one that it is grouped by."""
    classes: dict[str, Ints] = {}
    for variable in variables:
        classes[variable.slot] = variable.encode(rows, variable.groups(labels, classes))
    return classes


class Leaning(Protocol):
    @property
    def slot(self) -> str: ...

    @property
    def needs(self) -> tuple[str | None, ...]:
        """The slots that it is drawn given."""


Leaner = TypeVar("Leaner", bound=Leaning)


def in_order[Leaner: Leaning](columns: Sequence[Leaner], first: Iterable[str] = ()) -> list[Leaner]:
    """Those named first, then the rest as they are, with each moved behind those that it needs."""
    by_slot, ordered = {column.slot: column for column in columns}, dict[str, Leaner]()

    def place(slot: str | None) -> None:
        if slot in by_slot and slot not in ordered:
            for need in by_slot[slot].needs:
                place(need)
            ordered[slot] = by_slot[slot]

    for slot in (*first, *by_slot):
        place(slot)
    return list(ordered.values())
