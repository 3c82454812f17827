"""The time of the next occasion, as a class: a window of gaps on one grid, or one of three exact times."""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from pydantic import BaseModel

from cohortsmith.columns.arrays import Array, Floats, Ints
from cohortsmith.columns.encodings import Encodings
from cohortsmith.columns.histograms import Histogram, Tally
from cohortsmith.model.calendar import Calendar
from cohortsmith.model.counts import banned_traits
from cohortsmith.model.histories import Histories, person_weights

WINDOWS, ATOMS = 24, 3
WIDEST = 1.3  # About the largest ratio of a window's ends.
SURELY_GAPS = 20  # More than for a code, since a false ban can leave a history no time to go to.
CLOSED = -1e4  # The log mass of a class with no time in it.


class TimeWindow(NamedTuple):
    """For each subject, the time that is open to their next occasion."""

    now: Floats
    last: Floats
    landmark: Floats
    """Time 0, or the next of the subject's baseline dates."""
    due: Floats
    """Like `landmark`, infinite when nothing is."""
    visit_end: Floats
    occasions: Ints
    """How many more the plan asks for."""
    spent: np.ndarray
    """Whether only the ending is left."""
    traits: Ints

    @property
    def atoms(self) -> Floats:
        """[subjects, ATOMS]: the landmark, what is due, and the last time. None lies beyond the last."""
        return np.minimum(np.column_stack([self.landmark, self.due, self.last]), self.last[:, None])

    def take(self, rows: np.ndarray | tuple[slice, None]) -> TimeWindow:
        return TimeWindow._make(each[rows] for each in self)


class Timing(NamedTuple):
    """What is known before each choice of a time."""

    log_masses: Array
    paces: Array
    """[rows, classes]: how many of the occasions that are left a usual subject would have had by then."""
    gaps: Array
    """[rows, 5]: the mean gap that the plan asks for, then the time until each atom and the visit's end."""


class TimeBins(BaseModel, frozen=True):
    calendar: Calendar
    # One entry a window:
    shortest: Floats
    longest: Floats
    bans: Ints
    """The bits of the traits that never have such a gap, as where an arm fixes a schedule."""

    @classmethod
    def fit(cls, encodings: Encodings, sample: Histories, traits: Ints) -> Self:
        least, calendar = encodings.min_subjects, encodings.layout.clock == "calendar"
        occasions = sample[sample.opens]
        people, later = (
            encodings.layout.person_of(occasions.subject),
            np.diff(occasions.owner, prepend=-1) == 0,
        )
        inner = later & np.append(later[1:], False)
        fitted = Calendar.fit(
            encodings.times.grids, occasions.time[inner], people[inner], least, calendar=calendar
        )
        entries, exits = sample.time[sample.starts], sample.time[sample.ends]
        fitted = Calendar(intensities=[each.per_subject(entries, exits) for each in fitted.intensities])
        gaps = np.round(np.diff(occasions.time, prepend=0)[later], 9)
        if not (len(gaps) and (histogram := Histogram.fit(Tally.of(gaps, people[later], least), least))):
            return cls(calendar=Calendar(intensities=[]), shortest=np.empty(0), longest=np.empty(0), bans=[])
        scale = np.floor(np.log(np.maximum(histogram.grid.at(histogram.first), 1e-9)) / np.log(WIDEST))
        starts = np.flatnonzero(
            (np.diff(histogram.bins(WINDOWS), prepend=0) != 0) | (np.diff(scale, prepend=0) != 0)
        )
        ticks = histogram.first[starts], np.maximum.reduceat(histogram.last, starts)
        shortest, longest = map(histogram.grid.at, ticks)
        bans = _bans(_window_of(shortest, gaps), traits[occasions.owner[later]], people[later], len(shortest))
        return cls(calendar=fitted, shortest=shortest, longest=longest, bans=bans)

    @property
    def size(self) -> int:
        return len(self.calendar.intensities) * len(self.shortest) + ATOMS

    @cached_property
    def middles(self) -> Floats:
        """Each window's typical gap, on every grid."""
        return np.tile((self.shortest + self.longest) / 2, len(self.calendar.intensities))

    def encode(self, window: TimeWindow, time: Floats) -> Ints:
        gap = _window_of(self.shortest, time - window.now)
        classes = np.minimum(self.calendar.grid_of(time) * len(self.shortest) + gap, self.size - 1)
        hit = time[:, None] == window.atoms
        return np.select([hit[:, 2], hit[:, 0], hit[:, 1]], self.size - np.array([1, 3, 2]), classes)

    def decode(self, window: TimeWindow, classes: Ints, uniforms: Floats) -> Floats:
        time = window.atoms[np.arange(len(classes)), np.maximum(classes - self.size, -ATOMS)]
        grids, gaps = np.divmod(
            np.where(classes < self.size - ATOMS, classes, -1), max(len(self.shortest), 1)
        )
        for place, intensity in enumerate(self.calendar.intensities):
            rows = np.flatnonzero(grids == place)
            first, last = self._ticks(place, window.take(rows[:, None]), gaps[rows, None])
            time[rows] = intensity.draw(first[:, 0], last[:, 0], uniforms[rows])
        return time

    def describe(self, window: TimeWindow, squash: Callable[[Floats], Floats]) -> Timing:
        now, last, count = window.now[:, None], window.last[:, None], len(self.shortest)
        until = np.maximum(np.column_stack([window.atoms, window.visit_end]) - now, 0)
        gaps = squash(np.column_stack([until[:, ATOMS - 1] / window.occasions, until]))
        elapsed = self.calendar.elapsed(
            np.clip(np.hstack([now, now + self.middles[:count], window.atoms]), now, last)
        )
        elapsed = elapsed[:, 1:] - elapsed[:, :1] + 1e-6
        paces = (elapsed / elapsed[:, -1:] * window.occasions[:, None]).astype(np.float32)
        columns = np.append(np.arange(len(self.middles)) % max(count, 1), np.arange(-ATOMS, 0))
        return Timing(self._log_masses(window), paces[:, columns], gaps.astype(np.float32))

    def _log_masses(self, window: TimeWindow) -> Array:
        """[subjects, classes]: how busy the open part of each class is, against a whole and usual one."""
        masses, exists = np.zeros((2, len(window.now), self.size), dtype=np.float32)
        gaps, intensities = np.arange(len(self.shortest)), self.calendar.intensities
        atoms = window.atoms[:, :-1]
        grids = self.calendar.grid_of(atoms.ravel()).reshape(atoms.shape)
        ahead = (atoms > window.now[:, None]) & (atoms < window.last[:, None])
        for place, intensity in enumerate(intensities):
            grid, usual, own = intensity.grid, intensity.rate.mean() or 1, gaps + place * len(gaps)
            whole = np.maximum((self.longest - self.shortest) / grid.spacing + 1, 1) * usual
            first, last = self._ticks(place, window.take(np.s_[:, None]), gaps)
            masses[:, own], exists[:, own] = intensity.mass(first, last) / whole, first <= last
            ticks = grid.nearest(atoms)
            masses[:, -ATOMS:-1] += (
                (intensity.mass(ticks, ticks) > 0) & ahead & (grids == place) & grid.holds(atoms)
            )
        masses[:, -1] = np.round(window.last - window.now, 9) <= self.longest.max(initial=0)
        allowed = ~window.spent[:, None] & self._allowed(window)
        masses *= allowed
        # A schedule goes on through a day on which no real subject came. Failing that, the history ends.
        masses += exists * allowed * ~(masses > 1e-9).any(axis=1, keepdims=True)
        masses[:, -1] += ~(masses > 1e-9).any(axis=1)
        return np.where(masses > 1e-9, np.log(np.maximum(masses, 1e-9)), np.float32(CLOSED))

    def _allowed(self, window: TimeWindow) -> np.ndarray | bool:
        if not self.bans.any():
            return True
        windows = np.tile(self.bans, (len(window.now), len(self.calendar.intensities)))
        atoms = self.bans[_window_of(self.shortest, window.atoms - window.now[:, None])]
        return np.hstack([windows, atoms]) & window.traits[:, None] == 0

    def _ticks(self, place: int, window: TimeWindow, gaps: Ints) -> tuple[Floats, Floats]:
        """The first and last tick of some windows on one grid."""
        grid = self.calendar.intensities[place].grid
        last = np.minimum(grid.floor(window.now + self.longest[gaps]), grid.ceil(window.last) - 1)
        return np.maximum(grid.ceil(window.now + self.shortest[gaps]), grid.floor(window.now) + 1), last


def _window_of(shortest: Floats, gaps: Floats) -> Ints:
    return np.maximum(np.searchsorted(shortest, np.round(gaps, 9), "right") - 1, 0)


def _bans(windows: Ints, traits: Ints, people: Ints, size: int) -> Ints:
    seen = np.zeros(size, dtype=np.int64)
    np.bitwise_or.at(seen, windows, traits)
    shares = (traits[np.unique(people, return_index=True)[1], None] >> np.arange(63) & 1).mean(axis=0)
    return banned_traits(
        seen, np.bincount(windows, person_weights(people, windows), size), shares, SURELY_GAPS
    )
