"""Where a subject stands in time, and which labels can occur then."""

from functools import cached_property
from typing import Self

import numpy as np
from pydantic import BaseModel

from cohortsmith.columns.arrays import Array, Floats, Ints
from cohortsmith.columns.encodings import Encodings
from cohortsmith.columns.grid import Grid
from cohortsmith.model.histories import Histories

BANDS = 24
MOST_LABELS = 64
FEWEST_MET, NEARLY_ALL = 20, 0.95


class Clocks(BaseModel, frozen=True):
    """The time since each origin, such as birth, and lastly since the previous occasion."""

    edges: list[Floats]
    means: Floats
    deviations: Floats
    unit: float
    """A short gap."""
    stops: Ints
    """The origins, such as the date of randomization, at which real histories have an occasion."""

    @classmethod
    def fit(cls, sample: Histories, origins: Floats) -> Self:
        occasions = sample[sample.opens]
        before = np.where(np.diff(occasions.owner, prepend=-1) == 0, np.roll(occasions.time, 1), np.nan)
        readings = np.nan_to_num(
            occasions.time[:, None] - np.column_stack([origins[occasions.owner], before])
        )
        quantiles = np.quantile(readings, np.arange(1, BANDS) / BANDS, axis=0, method="lower").T
        gaps = readings[readings[:, -1] > 0, -1]
        inside = (sample.time[sample.starts, None] < origins) & (origins < sample.time[sample.ends, None])
        met = (
            np.logical_or.reduceat(occasions.time[:, None] == origins[occasions.owner], occasions.starts)
            & inside
        ).sum(axis=0)
        return cls(
            stops=np.flatnonzero((met >= FEWEST_MET) & (met >= NEARLY_ALL * inside.sum(axis=0))),
            edges=[np.union1d(each, [0, 1e-9]) for each in quantiles],  # Much changes at 0, so it is a band.
            means=readings.mean(axis=0),
            deviations=readings.std(axis=0) + 1e-9,
            unit=np.quantile(gaps, 0.1) if len(gaps) else 1,
        )

    def read(self, origins: Floats, now: Floats, before: Floats) -> tuple[list[Ints], list[Floats]]:
        """Each clock's band, which is 0 if it has no origin, and numbers that describe the clocks."""
        readings = now[:, None] - np.column_stack([origins, before])
        clocks = zip(readings.T, self.edges, strict=True)
        bands = [(1 + np.searchsorted(edges, each, "right")) * np.isfinite(each) for each, edges in clocks]
        scores = np.arcsinh(np.nan_to_num((readings - self.means) / self.deviations))
        return bands, [*scores.T, *self.squash(np.nan_to_num(readings)).T]

    def next_stop(self, origins: Floats, now: Floats) -> Floats:
        own = origins[:, self.stops]
        return np.where(own > now[:, None], own, np.inf).min(axis=1, initial=np.inf)

    def squash(self, durations: Floats) -> Floats:
        return np.arcsinh(durations / self.unit) / 4


class Availability(BaseModel, frozen=True):
    """Each common label keeps to its own spacing, and to the range of times that enough subjects reach."""

    labels: Ints
    low: Floats
    high: Floats
    grids: Floats
    """Those that some real times are off."""
    grid: Ints
    """By label; -1 for any other."""

    @classmethod
    def fit(cls, encodings: Encodings, sample: Histories) -> Self:
        labels = np.intersect1d(encodings.times.groups, np.flatnonzero(~encodings.instant_labels))[
            :MOST_LABELS
        ]
        low, high = encodings.times.bounds(labels) if len(labels) else np.empty((2, 0))
        own = encodings.times.grid(labels).terms.tolist()
        grids = [
            terms
            for terms in dict.fromkeys(map(tuple, own))
            if not Grid(np.array(terms)).holds(sample.time).all()
        ]
        grid = [grids.index(tuple(terms)) if tuple(terms) in grids else -1 for terms in own]
        return cls(labels=labels, low=low, high=high, grids=grids, grid=grid)

    def classes(self, now: Floats) -> list[Ints]:
        """How many ends of ranges have passed, and then whether the time is off each grid."""
        passed = np.searchsorted(np.sort(self.low), now, "right") + np.searchsorted(np.sort(self.high), now)
        return [passed, *(1 - Grid(terms).holds(now) for terms in self.grids)]

    @cached_property
    def closed(self) -> list[Array]:
        """For each of those, [its classes, labels]."""
        count = len(self.labels)
        order = np.argsort(np.argsort(np.append(self.low, self.high), kind="stable"))
        passed = np.arange(2 * count + 1)[:, None]
        off = [np.outer([0, 1], self.grid == grid) > 0 for grid in range(len(self.grids))]
        return [(passed <= order[:count]) | (passed > order[count:]), *off]
