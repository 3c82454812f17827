"""How busy each moment is: a trend over time, and on a calendar the weekday, hour and month."""

from functools import cached_property
from typing import Self

import numpy as np
from pydantic import BaseModel

from cohortsmith.columns.arrays import Floats, Ints
from cohortsmith.columns.grid import CYCLES, DAY, HOUR, Grid, phases
from cohortsmith.columns.histograms import Histogram, Tally
from cohortsmith.model.counts import shrunk_ratios

MOST_CELLS = 1_000_000
MOST_GRIDS = 4


class Intensity(BaseModel, frozen=True):
    """A rate for each tick of a grid: its histogram piece's, times a factor for each phase."""

    terms: Floats
    """The grid's."""
    first: Floats
    last: Floats
    rate: Floats
    factors: list[Floats] = []

    @classmethod
    def fit(cls, grid: Grid, times: Floats, people: Ints, least: int, *, calendar: bool) -> Self | None:
        """None when too few people have such times."""
        tally = Tally.of(grid.nearest(times), people, least)
        if not (histogram := Histogram.fit(tally, least, grid=Grid.whole())):
            return None
        first, last = histogram.first, histogram.last
        rate = histogram.share * len(times) / (last - first + 1)
        fitted = cls(
            terms=grid.terms, first=first, last=last, rate=rate, factors=[*map(np.ones, CYCLES)] * calendar
        )
        knots, masses = fitted._cells()
        cycles = (
            zip(fitted.factors, phases(times), phases(grid.at(knots[:-1])), strict=True) if calendar else ()
        )
        for factors, seen, cells in cycles:
            factors[:] = shrunk_ratios(
                np.bincount(seen, None, len(factors)), np.bincount(cells, masses, len(factors))
            )
            masses *= factors[cells]
        return fitted

    @cached_property
    def grid(self) -> Grid:
        return Grid(self.terms)

    def per_subject(self, entries: Floats, exits: Floats) -> Self:
        """The rate for each subject who is followed at the time."""
        middle = self.grid.at(np.round((self.first + self.last) / 2))
        followed = np.searchsorted(np.sort(entries), middle, "right") - np.searchsorted(
            np.sort(exits), middle
        )
        return type(self)(**self.model_dump(exclude={"rate"}), rate=self.rate / np.maximum(followed, 1))

    def mass(self, first: Floats, last: Floats) -> Floats:
        """Of the ticks from `first` to `last`."""
        return np.maximum(np.interp(last + 1, *self._cumulative) - np.interp(first, *self._cumulative), 0)

    def draw(self, first: Floats, last: Floats, uniforms: Floats) -> Floats:
        """A time among those ticks, by their rates."""
        knots, cumulative = self._cumulative
        target = np.interp(first, knots, cumulative) + uniforms * self.mass(first, last)
        return self.grid.at(np.clip(np.floor(np.interp(target, cumulative, knots)), first, last))

    @cached_property
    def _cumulative(self) -> tuple[Floats, Floats]:
        knots, masses = self._cells()
        return knots, np.append(0, np.cumsum(masses))

    def _cells(self) -> tuple[Floats, Floats]:
        """Ticks between which the rate is constant, and the mass between them."""
        knots, grid = np.union1d(self.first, self.last + 1), self.grid
        if self.factors:
            start, end = grid.at(knots[[0, -1]])
            period = (
                HOUR
                if (end - start) / max(knots[-1] - knots[0], 1) < DAY and end - start < MOST_CELLS * HOUR
                else DAY
            )
            knots = np.union1d(knots, grid.ceil(np.arange(-(-start // period) * period, end, period)))
        piece = np.searchsorted(self.first, knots[:-1], "right") - 1
        masses = self.rate[piece] * (knots[:-1] <= self.last[piece]) * np.diff(knots)
        if self.factors:
            for factors, phase in zip(self.factors, phases(grid.at(knots[:-1])), strict=True):
                masses *= factors[phase]
        return knots, masses


class Calendar(BaseModel, frozen=True):
    """An intensity for each spacing of times, such as dates among timestamps. The coarsest is first."""

    intensities: list[Intensity]

    @classmethod
    def fit(cls, grids: Floats, times: Floats, people: Ints, least: int, *, calendar: bool) -> Self:
        """`grids` are the terms of those to consider, the commonest first."""
        distinct = [Grid(np.array(terms)) for terms in dict.fromkeys(map(tuple, grids))]
        finest = min(distinct, key=lambda grid: grid.spacing)
        coarser = [grid for grid in distinct if grid is not finest][: MOST_GRIDS - 1]
        intensities = []
        for grid in [*sorted(coarser, key=lambda grid: -grid.spacing), finest]:
            on = grid.holds(times) | (grid is finest)
            if on.any() and (fitted := Intensity.fit(grid, times[on], people[on], least, calendar=calendar)):
                intensities.append(fitted)
                times, people = times[~on], people[~on]
        return cls(intensities=intensities)

    def grid_of(self, times: Floats) -> Ints:
        """The first grid that holds each time, or else the last."""
        held = [each.grid.holds(times) for each in self.intensities[:-1]]
        return np.argmax([*held, np.ones(len(times), dtype=bool)], axis=0)

    def elapsed(self, times: Floats) -> Floats:
        """Operational time: how many occasions a usual subject has had by then."""
        return sum(
            (each.mass(each.first[:1], each.grid.floor(times)) for each in self.intensities),
            np.zeros(times.shape),
        )

    def placed(self, times: Floats, low: Floats, high: Floats, rng: np.random.Generator) -> Floats:
        """The times drawn again between bounds, by the intensities. They stay where those have no mass."""
        times, total = times.copy(), np.zeros(len(times))
        for intensity in self.intensities:
            first, last = intensity.grid.ceil(low), intensity.grid.floor(high)
            total += (mass := intensity.mass(first, last))
            rows = np.flatnonzero(rng.random(len(times)) * total < mass)
            times[rows] = intensity.draw(first[rows], last[rows], rng.random(len(rows)))
        return times
