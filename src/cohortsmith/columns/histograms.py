"""From a tally of real numbers to a smoothed, trimmed distribution that no one subject shows through."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from cohortsmith.columns.arrays import Array, Floats, Ints
from cohortsmith.columns.grid import Grid
from cohortsmith.columns.smoothing import smoothed

MOST_PIECES = 256
LEAST_EXACT_SHARE = 1 / 1024


@dataclass(frozen=True)
class Tally:
    """Sorted cells of values, each a range or a single value."""

    low: Floats
    high: Floats
    rows: Floats
    subjects: Floats
    """Distinct subjects, summed over the cell's distinct values."""
    floor: float
    ceiling: float
    """With `floor`, the range that enough subjects reach. Crossed or NaN when they are too few."""

    @classmethod
    def of(cls, values: Floats, subjects: Ints, min_subjects: int) -> Self:
        order = np.lexsort((subjects, values))
        values, subjects = values[order], subjects[order]
        distinct, cell, rows = np.unique(values, return_inverse=True, return_counts=True)
        new_holder = (np.diff(cell, prepend=-1) != 0) | (np.diff(subjects, prepend=0) != 0)

        return cls(
            distinct,
            distinct,
            rows.astype(float),
            np.bincount(cell, new_holder).astype(float),
            -reached(-values, subjects, min_subjects),
            reached(values, subjects, min_subjects),
        )

    @property
    def share_trimmed(self) -> float:
        if not self.floor <= self.ceiling:
            return 1.0
        return self.rows[(self.high < self.floor) | (self.low > self.ceiling)].sum() / self.rows.sum()


@dataclass(frozen=True)
class Histogram:
    """Sorted ranges of ticks, each drawn from evenly. A value that many hold is a piece of its own."""

    grid: Grid
    first: Floats
    last: Floats
    share: Floats

    @classmethod
    def fit(
        cls, tally: Tally, min_subjects: int, *, calendar: bool = False, grid: Grid | None = None
    ) -> Self | None:
        """None when too few subjects hold values for any to be safe."""
        if not tally.floor <= tally.ceiling:
            return None
        grid = grid or Grid.fit(np.append(tally.low, tally.high), np.tile(tally.rows, 2), calendar=calendar)
        bottom, top = grid.ceil(np.array(tally.floor)), grid.floor(np.array(tally.ceiling))
        if bottom > top:
            return None
        first, last = (np.clip(grid.nearest(edge), bottom, top) for edge in (tally.low, tally.high))
        share = tally.rows / tally.rows.sum()
        exact = (tally.low == tally.high) & (tally.subjects >= min_subjects) & (share >= LEAST_EXACT_SHARE)
        inside = (tally.high >= tally.floor) & (tally.low <= tally.ceiling)
        # Trimmed rows count toward the nearest piece, but not as subjects, so they do not pile on its edge.
        subjects = tally.subjects * inside
        starts = _starts(share, subjects, exact & inside, 2 * min_subjects)
        starts &= first > np.append(-np.inf, last[:-1])
        at = np.flatnonzero(starts)
        first, last = first[at], np.maximum.reduceat(last, at)
        # A piece of few subjects would give their values away, so it spreads to its neighbours.
        thin = np.add.reduceat(subjects, at) < min_subjects
        first = np.where(thin, np.append(bottom, last[:-1] + 1), first)
        last = np.where(thin, np.append(first[1:] - 1, top), last)
        return cls(grid, first, last, np.add.reduceat(share, at))

    def smoothed(self, rows: float) -> Self:
        """For values that are each a subject's own, of which there are so many."""
        gaps = (self.first[1:] - self.last[:-1] - 1) / 2
        widths = self.last - self.first + 1 + np.append(0, gaps) + np.append(gaps, 0)
        return replace(self, share=smoothed(self.share * rows, np.maximum(widths, 1)))

    def bins(self, count: int) -> Ints:
        """Each piece's bin, from 1: about `count`, finer in the tails, with 0 and common values alone."""
        if len(self.share) <= count:
            return np.arange(len(self.share)) + 1
        middle = np.cumsum(self.share) - self.share / 2
        even = np.floor(count * (middle + stretch_tails(middle)) / 2)
        alone = (self.first == self.last) & ((self.share >= 0.5 / count) | (self.grid.at(self.first) == 0))
        return np.cumsum((np.diff(even, prepend=-1) != 0) | alone | np.append(False, alone[:-1]))


def reached(values: Array, subjects: Ints, min_subjects: int) -> float:
    """The highest value that so many subjects reach; NaN when they are too few."""
    order = np.argsort(-values, kind="stable")
    firsts = np.sort(np.unique(subjects[order], return_index=True)[1])
    return values[order[firsts[min_subjects - 1]]] if len(firsts) >= min_subjects else np.nan


def stretch_tails(quantiles: Floats) -> Floats:
    """Map 0..1 onto itself so that even steps in the result are fine steps in the tails."""
    return np.arcsin(np.sqrt(np.clip(quantiles, 0, 1))) * 2 / np.pi


def _starts(share: Floats, subjects: Floats, exact: np.ndarray, least_subjects: int) -> np.ndarray:
    before = np.cumsum(subjects) - subjects
    enough = (np.diff(before // least_subjects, prepend=-1) != 0) & (
        subjects.sum() - before >= least_subjects
    )
    enough[0] = True
    quantile = (np.cumsum(share) - share)[enough]
    starts = np.zeros(len(share), dtype=bool)
    starts[enough] = np.diff(np.floor(MOST_PIECES * stretch_tails(quantile)), prepend=-1) != 0
    return starts | exact | np.append(False, exact[:-1])
