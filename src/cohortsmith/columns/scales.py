"""Numbers and dates as classes: quantile bins within each group, and 0 for missing."""

from collections.abc import Mapping
from functools import cached_property
from typing import Self

import numpy as np
from pydantic import BaseModel

from cohortsmith.columns.arrays import Floats, Ints
from cohortsmith.columns.grid import Grid
from cohortsmith.columns.histograms import Histogram, Tally


class Scales(BaseModel, frozen=True):
    """One scale a group, laid end to end. A group with too few subjects has none, and is always missing."""

    groups: Ints
    grids: Floats
    # One entry a piece:
    scale: Ints
    bin: Ints
    first: Floats
    last: Floats
    share: Floats

    @classmethod
    def fit(
        cls,
        tallies: Mapping[int, Tally],
        bins: int,
        min_subjects: int,
        *,
        calendar: bool = False,
        smooth: bool = False,
    ) -> Self:
        fitted = {
            group: Histogram.fit(tallies[group], min_subjects, calendar=calendar) for group in sorted(tallies)
        }
        scales = {group: pieces for group, pieces in fitted.items() if pieces}
        if smooth:
            scales = {group: pieces.smoothed(tallies[group].rows.sum()) for group, pieces in scales.items()}
        return cls.joined(scales, bins)

    @classmethod
    def joined(cls, scales: Mapping[int, Histogram], bins: int) -> Self:
        """From histograms in order of group."""
        columns = [
            (np.full(len(pieces.share), index), pieces.bins(bins), pieces.first, pieces.last, pieces.share)
            for index, pieces in enumerate(scales.values())
        ]
        scale, bin_, first, last, share = np.hstack([np.empty((5, 0)), *columns])
        grids = np.array([pieces.grid.terms for pieces in scales.values()])
        return cls(
            groups=np.array(list(scales)),
            grids=grids,
            scale=scale,
            bin=bin_,
            first=first,
            last=last,
            share=share,
        )

    @classmethod
    def of(
        cls, values: Floats, subjects: Ints, bins: int, min_subjects: int, *, calendar: bool = False
    ) -> Self:
        """One scale, for group 0, from values in memory that are each a subject's own."""
        return cls.fit(
            {0: Tally.of(values, subjects, min_subjects)}, bins, min_subjects, calendar=calendar, smooth=True
        )

    @property
    def size(self) -> int:
        return int(self.bin.max(initial=0)) + 1

    @property
    def shares(self) -> Floats:
        """Of each class, in a single scale."""
        return np.bincount(self.bin, self.share, self.size).astype(np.float64)

    def has(self, groups: Ints) -> np.ndarray:
        return np.isin(groups, self.groups)

    def encode(self, values: Floats, groups: Ints) -> Ints:
        classes = np.zeros(len(values), dtype=np.int64)
        known = np.flatnonzero(np.isfinite(values) & self.has(groups))
        if len(known):
            classes[known] = self.bin[self._piece(values[known], groups[known])]
        return classes

    def decode(self, classes: Ints, groups: Ints, uniforms: Floats) -> Floats:
        """The value that lies `uniforms` of the way through each bin; NaN for class 0."""
        return self.pieces(classes, groups, uniforms)[1]

    def pieces(self, classes: Ints, groups: Ints, uniforms: Floats) -> Floats:
        """[3, rows]: that value, between the ends of the histogram's piece that it lies in."""
        values = np.full((3, len(classes)), np.nan)
        known = np.flatnonzero(classes)
        if len(known):
            scale = np.searchsorted(self.groups, groups[known])
            place = scale * self.size + classes[known] + 1j * uniforms[known]
            piece = np.searchsorted(self._within_bins, place, side="right") - 1
            within = (uniforms[known] - self._within_bins[piece].imag) / self._share_of_bin[piece]
            width = self.last[piece] - self.first[piece]
            ticks = self.first[piece] + np.minimum(np.floor(within * (width + 1)), width)
            values[:, known] = Grid(self.grids)[scale].at(
                np.array([self.first[piece], ticks, self.last[piece]])
            )
        return values

    def contains(self, values: Floats, groups: Ints) -> np.ndarray:
        """Whether each could be drawn. The groups must have scales."""
        if not len(values):
            return np.zeros(0, dtype=bool)
        (low, high), grid = self.bounds(groups), self.grid(groups)
        return grid.holds(values) & (low <= values) & (values <= high)

    def grid(self, groups: Ints) -> Grid:
        return Grid(self.grids)[np.searchsorted(self.groups, groups)]

    def bounds(self, groups: Ints) -> tuple[Floats, Floats]:
        """The lowest and highest value of each group, which must have a scale."""
        scale, grid = np.searchsorted(self.groups, groups), self.grid(groups)
        bottom, top = np.searchsorted(self.scale, scale), np.searchsorted(self.scale, scale, side="right") - 1
        return grid.at(self.first[bottom]), grid.at(self.last[top])

    def bits(self) -> float:
        """The information in one value of a single scale: fewer means that it is more predictable."""
        return float(self.share @ np.log2((self.last - self.first + 1) / self.share))

    def _piece(self, values: Floats, groups: Ints) -> Ints:
        scale = np.searchsorted(self.groups, groups)
        # NumPy orders complex numbers as pairs, so one search covers every scale.
        place = scale + 1j * Grid(self.grids)[scale].nearest(values)
        piece = np.searchsorted(self.scale + 1j * self.first, place, side="right") - 1
        return np.maximum(piece, np.searchsorted(self.scale, scale))

    @cached_property
    def _share_of_bin(self) -> Floats:
        key = np.unique(self.scale * self.size + self.bin, return_inverse=True)[1]
        return self.share / np.bincount(key, self.share)[key]

    @cached_property
    def _within_bins(self) -> np.ndarray:
        """For each piece, its scale and bin, paired with the share of that bin before it."""
        key = self.scale * self.size + self.bin
        before = np.cumsum(self._share_of_bin) - self._share_of_bin
        return key + 1j * (before - before[np.searchsorted(key, key)])
