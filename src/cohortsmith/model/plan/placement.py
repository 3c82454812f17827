"""What a number needs besides its class: the earlier numbers that it stays near, and its place in it."""

from collections.abc import Mapping
from typing import Self

import numpy as np
from pydantic import BaseModel

from cohortsmith.columns.arrays import Floats, Ints
from cohortsmith.columns.variables import Numeric
from cohortsmith.model.calendar import Calendar
from cohortsmith.model.plan.predictors import Observed

MOST_ANCHORS, CANDIDATES, NEAR = 2, 24, 2


class Placement(BaseModel, frozen=True):
    anchors: dict[str, float]
    """By slot: how often the number equals that one, when they are in one class."""
    calendars: dict[int, Calendar]
    """For a date, by stratum."""

    @classmethod
    def fit(
        cls,
        variable: Numeric,
        values: Mapping[str, Floats],
        classes: Ints,
        groups: Ints,
        calendars: dict[int, Calendar],
    ) -> Self:
        """`values` holds the earlier numbers, then this one."""
        found, own = {}, values[variable.slot]
        for slot in [slot for slot in values if slot != variable.slot and len(own)][-CANDIDATES:]:
            anchor = _classes(variable, slot, values, groups)
            shuffled = _classes(
                variable, "shuffled", {**values, "shuffled": np.roll(values[slot], 1)}, groups
            )
            near, by_chance = (
                ((np.abs(each - classes) <= NEAR) & (each > 0)).mean() for each in (anchor, shuffled)
            )
            if near - by_chance > max(0.02, 3 / np.sqrt(len(own))):
                alike = (anchor == classes) & (classes > 0)
                found[slot] = (
                    near - by_chance,
                    np.count_nonzero(alike & (values[slot] == own)) / (alike.sum() + 1),
                )
        best = sorted(found, key=found.__getitem__, reverse=True)[:MOST_ANCHORS]
        return cls(anchors={slot: found[slot][1] for slot in best}, calendars=calendars)

    def observe(self, variable: Numeric, values: Mapping[str, Floats], groups: Ints) -> dict[str, Observed]:
        """The class that each anchor's value would have."""
        every = np.arange(variable.size)
        return {
            f"near {slot}": Observed(
                _classes(variable, slot, values, groups), variable.size, every, anchor=True
            )
            for slot in self.anchors
        }

    def place(
        self,
        variable: Numeric,
        classes: Ints,
        within: Floats,
        groups: Ints,
        strata: Ints,
        values: Mapping[str, Floats],
        rng: np.random.Generator,
    ) -> Floats:
        """Numbers as the variable's scales hold them."""
        low, modelled, high = variable.scales.pieces(classes, groups, within)
        origin = _origin(variable, values)
        for stratum, calendar in self.calendars.items():
            rows = np.flatnonzero((strata == stratum) & (high > low))
            start = np.broadcast_to(origin, len(low))[rows]
            modelled[rows] = (
                calendar.placed(start + modelled[rows], start + low[rows], start + high[rows], rng) - start
            )
        for slot, share in reversed(self.anchors.items()):
            same = (
                (_classes(variable, slot, values, groups) == classes)
                & (classes > 0)
                & (rng.random(len(classes)) < share)
            )
            same[same] = variable.scales.contains((values[slot] - origin)[same], groups[same])
            modelled[same] = (values[slot] - origin)[same]
        return modelled


def _origin(variable: Numeric, values: Mapping[str, Floats]) -> Floats:
    return (
        np.nan_to_num(variable.offset.origin(values[variable.offset.base]))
        if variable.offset
        else np.zeros(1)
    )


def _classes(variable: Numeric, slot: str, values: Mapping[str, Floats], groups: Ints) -> Ints:
    return variable.scales.encode(values[slot] - _origin(variable, values), groups)
