"""Ties rows to a visit of the same subject, at a time that fits it."""

from dataclasses import dataclass

import numpy as np

from cohortsmith.columns.arrays import Floats, Ints
from cohortsmith.columns.encodings import Link

NO_VISIT = -1


@dataclass(frozen=True)
class Visits:
    """Sorted by subject and start."""

    subject: Ints
    event: Ints
    """Each one's place among the shard's events."""
    start: Floats
    end: Floats
    """NaN when it is open."""


@dataclass(frozen=True)
class Attached:
    visit: Ints
    time: Floats
    kept: np.ndarray


def attach(
    link: Link, visits: Visits, subject: Ints, event: Ints, time: Floats, wants_visit: np.ndarray
) -> Attached:
    """A row that falls in no visit goes without if real rows may; otherwise it moves into the nearest."""
    if not len(visits.subject):
        return Attached(
            np.full(len(subject), NO_VISIT), time, np.full(len(subject), link.timed and link.optional)
        )
    if link.timed:
        following = np.searchsorted(visits.subject + 1j * visits.start, subject + 1j * time, side="right")
    else:
        following = np.searchsorted(np.maximum.accumulate(visits.event), event)
    before, after = np.maximum(following - 1, 0), np.minimum(following, len(visits.subject) - 1)
    has_before = (following > 0) & (visits.subject[before] == subject)
    if not link.timed:
        return Attached(before, visits.start[before], has_before)
    overshoot = np.where(has_before, np.fmax(time - visits.end[before], 0), np.inf)
    if link.optional:
        return Attached(
            np.where(wants_visit & (overshoot == 0), before, NO_VISIT), time, np.ones(len(time), dtype=bool)
        )
    wait = np.where(
        (following == after) & (visits.subject[after] == subject), visits.start[after] - time, np.inf
    )
    visit = np.where(overshoot <= wait, before, after)
    moved = np.fmin(np.maximum(time, visits.start[visit]), visits.end[visit])
    return Attached(visit, moved, np.isfinite(np.minimum(overshoot, wait)))
