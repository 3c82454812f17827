"""A ruler measures a time from one reference point, in bins."""

from typing import Self

import numpy as np
from pydantic import BaseModel

from cohortsmith.columns.arrays import Floats, Ints
from cohortsmith.columns.histograms import Histogram, Tally


class Ruler(BaseModel, frozen=True):
    """The smoothed distribution of the distances, as a line through knots."""

    distances: Floats
    quantiles: Floats
    edges: Floats
    """The quantiles at which bins start and end."""

    @classmethod
    def fit(cls, distances: Floats, subjects: Ints, bins: int, min_subjects: int) -> Self:
        known = np.isfinite(distances)
        tally = known.any() and Tally.of(np.round(distances[known], 9), subjects[known], min_subjects)
        pieces = Histogram.fit(tally, min_subjects, calendar=False) if isinstance(tally, Tally) else None
        if not pieces:  # One bin, which is never open.
            return cls(distances=np.zeros(1), quantiles=np.zeros(1), edges=np.array([0.0, 1.0]))
        reached = np.cumsum(pieces.share)
        return cls(
            distances=pieces.grid.at(np.column_stack([pieces.first - 0.5, pieces.last + 0.5]).ravel()),
            quantiles=np.column_stack([np.append(0, reached[:-1]), reached]).ravel(),
            edges=np.cumsum(np.bincount(pieces.bins(bins), pieces.share)),
        )

    @property
    def size(self) -> int:
        return len(self.edges) - 1

    @property
    def reach(self) -> Floats:
        """[2, bins]: the distances at which each starts and ends."""
        return self.distance(np.array([self.edges[:-1] + 1e-12, self.edges[1:] - 1e-12]))

    def quantile(self, distances: Floats) -> Floats:
        """0 where there is nothing to measure from."""
        return np.interp(np.fmax(distances, -np.inf), self.distances, self.quantiles)

    def distance(self, quantiles: Floats) -> Floats:
        return np.interp(quantiles, self.quantiles, self.distances)

    def bin(self, distances: Floats) -> Ints:
        return np.searchsorted(self.edges[1:-1], self.quantile(distances))
