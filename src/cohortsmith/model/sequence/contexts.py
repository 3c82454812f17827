"""What the network reads of the plan, the clocks and the latest event."""

from typing import Literal, NamedTuple

import numpy as np
from pydantic import BaseModel

from cohortsmith.columns.arrays import Array, Floats, Ints
from cohortsmith.columns.grid import CYCLES, phases
from cohortsmith.model.plan.plans import AFTER, BEFORE, FIRST_LABEL, planned_labels
from cohortsmith.model.sequence.clocks import Availability, Clocks
from cohortsmith.model.sequence.outline import Outline, Outliner, quarters
from cohortsmith.model.sequence.tokens import Tokens


class Factor(NamedTuple):
    """A choice of one context among several."""

    classes: Ints
    size: int
    role: Literal["plain", "levels", "bands", "availability", "ending", "budget"] = "plain"
    """A token that never goes with a level, or with a run of bands at one end, is ruled out there."""


class Contexts(BaseModel, frozen=True):
    outliner: Outliner
    clocks: Clocks
    availability: Availability
    calendar: bool

    def sided(self, tokens: Tokens) -> np.ndarray:
        """Which tokens are planned on each side of time 0."""
        return np.isin(
            tokens.label, [each.label for each in planned_labels(self.outliner.given) if each.side]
        )

    def factors(self, tokens: Tokens, subjects: Array, outline: Outline, bands: list[Ints]) -> list[Factor]:
        now, token, later = subjects["now"], subjects["token"], subjects["together"] > 0
        given = zip(outline.levels.T, self.outliner.given.values(), strict=True)
        factors = [Factor(levels, own.size, "bands" if own.moments else "levels") for levels, own in given]
        factors += [
            Factor(own, len(edges) + 2, "bands") for own, edges in zip(bands, self.clocks.edges, strict=True)
        ]
        # Fine bands hold too few people for most pairs.
        factors += [
            Factor(quarters(own, size), 5) for own, size, role in factors if role == "bands" and size > 8
        ]
        for slot, (levels, size, _) in zip(self.outliner.given, factors.copy(), strict=False):
            if slot == FIRST_LABEL:
                factors.append(Factor((levels + 1) * (subjects["occasions"] == 0), size + 1, "levels"))
            elif slot.startswith((BEFORE, AFTER)):
                factors.append(Factor(2 * levels + (now > 0), 2 * size, "levels"))
        if self.calendar:
            factors += [Factor(own, size, "levels") for own, size in zip(phases(now), CYCLES, strict=True)]
        available = zip(self.availability.classes(now), self.availability.closed, strict=True)
        return [
            *factors,
            *(Factor(own, len(closed), "availability") for own, closed in available),
            Factor((tokens.family.take(token, mode="clip") + 1) * later, tokens.families + 1, "levels"),
            Factor((token + 1) * later, len(tokens) + 1),
            Factor(np.clip(outline.events - subjects["events"] + 1, 0, 9), 10),
            Factor(np.clip(outline.occasions - subjects["occasions"] + 1, 0, 7), 8),
            Factor(1 + np.sign(subjects["visit_end"] - now).astype(np.int64), 3, "levels"),
            Factor(_owed(tokens, subjects, outline), 2 * tokens.closing + 1, "ending"),
            Factor(is_spent(subjects, outline) * 1, 2, "budget"),
        ]


def progress(subjects: Array, outline: Outline, elapsed: Floats) -> list[Floats]:
    """How far along its plan a history is. `elapsed` is operational time at its start, now and its end."""
    events, occasions, together = subjects["events"], subjects["occasions"], subjects["together"]
    left = outline.events - events, outline.occasions - occasions
    counts = events, occasions, together, *left, (left[0] + together) / np.maximum(left[1], 1)
    share = (elapsed[1] - elapsed[0]) / (elapsed[2] - elapsed[0] + 1e-6)
    ahead = np.log((events + 1) / (share * outline.events + 1)) / 2
    return [
        *(np.arcsinh(count) / 3 for count in counts),
        share,
        ahead,
        subjects["now"] == outline.last,
        together == 0,
    ]


def urgency(now: Floats, outline: Outline, elapsed: Floats) -> Floats:
    """The log chance that something due once on this side of time 0 comes now, if any occasion will do."""
    first, reached, last, index = elapsed
    left = np.where(now > 0, last, np.minimum(index, last)) - reached
    return 1 - np.log(left / (last - first + 1e-6) * (outline.occasions - 1).clip(0) + 0.5)


def is_spent(subjects: Array, outline: Outline) -> np.ndarray:
    """Whether the budget has room only for the ending."""
    first, last = outline.endings.T
    return subjects["events"] - subjects["closed"] >= outline.budget - (last >= 0) - (first != last)


def _owed(tokens: Tokens, subjects: Array, outline: Outline) -> Ints:
    """At the last time: from 1, the first closing label; beyond those, the last of several. Otherwise 0."""
    first, last = outline.endings.T
    second = (first != last) & (subjects["token"] != len(tokens) - tokens.closing + last)
    owed = np.select([subjects["closed"] == 0, second], [first + 1, tokens.closing + last + 1], 0)
    return owed * ((subjects["now"] == outline.last) & (last >= 0))
