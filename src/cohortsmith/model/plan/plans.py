"""A subject's plan: the baseline, and the ends and size of the history."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from cohortsmith.columns.arrays import Floats, Ints, at

# Steps of a plan that are not columns. No slot has these names.
ENDING = "the ending"
"""0 with no events, 1 with no closing label, and from 2 the last closing label."""
FIRST_ENDING = "the first ending"
"""The first of several closing labels, such as a death before the end of observation; 0 otherwise."""
FIRST_LABEL = "the first label"
SHARE, MOST_SHARES = "share of ", 12
"""With a label's number: 0 if the history has none of it, then 1 for less than usual and 2 for more."""
BEFORE, AFTER, MOST_SIDED = "by time 0, any of ", "after time 0, any of ", 20
"""With a label's number: whether the history has it on that side."""
FIRST, LAST, OCCASIONS, DENSITY = "first time", "last time", "the occasions", "events an occasion"


class PlannedLabel(NamedTuple):
    """A step that says whether a history has a label: in any class but 0, it does."""

    slot: str
    label: int
    side: int
    """-1 by time 0, 1 after it, and 0 for any time."""


def planned_labels(slots: Iterable[str]) -> list[PlannedLabel]:
    sides = {BEFORE: -1, SHARE: 0, AFTER: 1}
    return [
        PlannedLabel(slot, int(slot.removeprefix(kind)), side)
        for slot in slots
        for kind, side in sides.items()
        if slot.startswith(kind)
    ]


@dataclass(frozen=True)
class Plans:
    """Arrays with one entry a subject, by slot."""

    count: int
    classes: dict[str, Ints]
    modelled: dict[str, Floats]
    """Numbers as their scales hold them: gaps, where there is an offset."""
    values: dict[str, Floats]

    @classmethod
    def joined(cls, parts: Sequence[Plans]) -> Plans:
        def together(name: str) -> dict[str, Any]:
            return {
                slot: np.concatenate([getattr(part, name)[slot] for part in parts])
                for slot in getattr(parts[0], name)
            }

        return cls(sum(part.count for part in parts), *map(together, ("classes", "modelled", "values")))

    def __getitem__(self, rows: np.ndarray) -> Plans:
        parts = at(self.classes, rows), at(self.modelled, rows), at(self.values, rows)
        return Plans(len(np.arange(self.count)[rows]), *parts)

    def only(self, slots: Sequence[str]) -> Plans:
        def own[Array](part: dict[str, Array]) -> dict[str, Array]:
            return {slot: part[slot] for slot in slots if slot in part}

        return Plans(self.count, own(self.classes), own(self.modelled), own(self.values))

    def put(self, rows: Ints, others: Plans) -> None:
        for name in ("classes", "modelled", "values"):
            for slot, array in getattr(others, name).items():
                getattr(self, name)[slot][rows] = array

    def strata(self, slot: str) -> Ints:
        """Which subjects' dates share a calendar: deaths fall on any day, and last visits may not."""
        return self.classes[ENDING] if slot == LAST else np.zeros(self.count, dtype=np.int64)

    @property
    def occasions(self) -> Floats:
        """The number of distinct times."""
        if LAST not in self.values:
            return np.zeros(self.count)
        several = self.values[FIRST] < self.values[LAST]
        return np.where(several, np.fmax(self.values[OCCASIONS], 2), np.isfinite(self.values[LAST]))

    @property
    def length(self) -> Ints:
        """The number of events. A drawn history comes near it."""
        return np.rint(self.occasions * np.fmax(self.values.get(DENSITY, 1), 1)).astype(np.int64)

    @property
    def budget(self) -> Ints:
        """The most events that a drawn history can have."""
        length = self.length
        return (length * 3 // 2 + 2) * (length > 0)
