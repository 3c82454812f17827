"""One table's synthetic rows as the model draws them, before they have the source's types."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from cohortsmith.columns.arrays import Floats, Ints, at
from cohortsmith.columns.encodings import Encodings
from cohortsmith.columns.variables import Numeric, Variable
from cohortsmith.model.plan.plans import ENDING, LAST, Plans
from cohortsmith.rules.scope import NO_ROW
from cohortsmith.study import SUBJECTS

TIME, OWN_TIME, CLOSES = "time", "own time", "closes"
"""Values that are not slots: where the model placed the row, when it happened, and the subject's ending."""
ALONE = "alone"
"""1 for a row with no other of its table and subject at that time."""


@dataclass(frozen=True)
class Rows:
    """In order of subject and time."""

    table: str
    subject: Ints
    label: Ints
    """For subjects, that of their ending, or -1."""
    classes: dict[str, Ints]
    modelled: dict[str, Floats]
    values: dict[str, Floats]
    event: Ints
    """Each row's place among the events drawn."""
    visit: Ints

    @classmethod
    def of_plans(cls, plans: Plans, encodings: Encodings) -> Self:
        time, ending = np.full(plans.count, np.nan), np.full(plans.count, -1)
        if LAST in plans.values:
            label = encodings.label_of_ending(plans.classes[ENDING])
            closed = (plans.length > 0) & np.append(encodings.labels.of_table(SUBJECTS), False)[label]
            time, ending = np.where(closed, plans.values[LAST], time), np.where(closed, label, ending)
        subject, values = np.arange(plans.count), plans.values | {TIME: time}
        return cls(
            SUBJECTS,
            subject,
            ending,
            plans.classes,
            plans.modelled,
            values,
            subject,
            np.full(plans.count, NO_ROW),
        )

    def __len__(self) -> int:
        return len(self.subject)

    def __getitem__(self, rows: Ints) -> Self:
        """A copy."""
        parts = at(self.classes, rows), at(self.modelled, rows), at(self.values, rows)
        return type(self)(
            self.table, self.subject[rows], self.label[rows], *parts, self.event[rows], self.visit[rows]
        )

    def put(self, rows: Ints, others: Rows) -> None:
        self.label[rows] = others.label
        for ours, theirs in (
            (self.classes, others.classes),
            (self.modelled, others.modelled),
            (self.values, others.values),
        ):
            for slot, array in theirs.items():
                ours[slot][rows] = array

    def groups(self, variable: Variable) -> Ints:
        return variable.groups(self.label * (self.table != SUBJECTS), self.classes)

    def restore(self, variable: Numeric, encodings: Encodings) -> None:
        """Set a number's values from those modelled."""
        groups = self.groups(variable)
        self.values[variable.slot] = variable.restore(self.modelled[variable.slot], groups, self.values)
        if variable.slot in encodings.within_endings:
            self.values[variable.slot] = _no_later(variable, groups, self.values)
        if (time := encodings.layout.tables[self.table].nested_time) and time.slot == variable.slot:
            self.values[OWN_TIME] = self.values[time.slot].copy()

    def in_time_order(self) -> Self:
        """Without any that are left with no time."""
        order = np.lexsort((self.values[OWN_TIME], self.subject))
        return self[order[np.isfinite(self.values[OWN_TIME][order])]]


def _no_later(variable: Numeric, groups: Ints, values: dict[str, Floats]) -> Floats:
    """A column's values, with those past the ending moved back to it, or missing where that is too early."""
    assert variable.limits and variable.offset
    own, ending = values[variable.slot].copy(), values[CLOSES]
    if len(late := np.flatnonzero(own > ending)):
        grid, (earliest, _) = variable.limits.grid(groups[late]), variable.limits.bounds(groups[late])
        if variable.offset.never_before:
            earliest = np.fmax(earliest, variable.offset.origin(values[variable.offset.base][late]))
        moved = grid.at(grid.floor(ending[late]))
        own[late] = np.where(moved >= earliest, moved, np.nan)
    return own
