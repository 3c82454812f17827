"""Ties timed rows to a visit of the same subject, at a time that fits it."""

from dataclasses import dataclass

import numpy as np

from cohortsmith.columns.arrays import Floats, Ints
from cohortsmith.rules.scope import NO_ROW


@dataclass(frozen=True)
class Visits:
    """Sorted by subject and start."""

    subject: Ints
    start: Floats
    end: Floats
    """NaN when it is open."""


@dataclass(frozen=True)
class Attached:
    visit: Ints
    time: Floats
    kept: np.ndarray


def attach(
    visits: Visits, subject: Ints, time: Floats, wants_visit: np.ndarray, *, optional: bool
) -> Attached:
    """A row that falls in no visit goes without if real rows may; otherwise it moves into the nearest."""
    if not len(visits.subject):
        return Attached(np.full(len(subject), NO_ROW), time, np.full(len(subject), optional))
    following = np.searchsorted(visits.subject + 1j * visits.start, subject + 1j * time, side="right")
    before, after = np.maximum(following - 1, 0), np.minimum(following, len(visits.subject) - 1)
    has_before = (following > 0) & (visits.subject[before] == subject)
    before = np.where(time > visits.end[before], _longest_so_far(visits)[before], before)
    overshoot = np.where(has_before, np.fmax(time - visits.end[before], 0), np.inf)
    if optional:
        return Attached(
            np.where(wants_visit & (overshoot == 0), before, NO_ROW), time, np.ones(len(time), dtype=bool)
        )
    wait = np.where(
        (following == after) & (visits.subject[after] == subject), visits.start[after] - time, np.inf
    )
    visit = np.where(overshoot <= wait, before, after)
    moved = np.fmin(np.maximum(time, visits.start[visit]), visits.end[visit])
    return Attached(visit, moved, np.isfinite(np.minimum(overshoot, wait)))


def _longest_so_far(visits: Visits) -> Ints:
    """Of the subject's visits up to each, the one that ends last: a stay outlasts the visits within it."""
    order = np.lexsort((np.fmax(visits.end, visits.start), visits.subject))
    return order[np.maximum.accumulate(np.argsort(order))]
