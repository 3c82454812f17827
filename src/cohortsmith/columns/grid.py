"""The values that a column can take: its rounding, or its spacing in time."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from cohortsmith.columns.arrays import Floats, Ints

HOUR, DAY, WEEK = 3_600, 86_400, 604_800
CYCLES = 7, 24, 12
MOST_DIGITS = 250  # Leaves room for the largest numbers.
SLACK = 1e-13  # Relative: absorbs floating-point error.


@dataclass(frozen=True)
class Grid:
    """Evenly spaced ticks, at `(origin + tick * step) / zoom`.

    On a monthly grid those count months since 1970, and `shift` adds seconds into the month.
    Each row of `terms` is one grid, so that many can be applied at once.
    """

    terms: Floats
    """[..., 5]: step, origin, zoom, monthly, shift."""

    @classmethod
    def fit(cls, values: Floats, weights: Floats, *, calendar: bool) -> Self:
        """The coarsest grid that holds nearly all the values. Calendar values are seconds since 1970."""
        if calendar:
            for shift in (values[0] - _start_of(_month(values[:1]))[0], -DAY):
                months = _month(values - shift)
                if np.ptp(months) and (_start_of(months) + shift == values).all():
                    step = np.gcd.reduce((months - months[0]).astype(np.int64), initial=12)
                    return cls(np.array([step, months[0] % step, 1, 1, shift], dtype=float))
            for period in (WEEK, DAY, HOUR):
                if np.ptp(values) and not np.ptp(values % period):
                    return cls(np.array([period, values[0] % period, 1, 0, 0], dtype=float))
        sizes = np.log10(np.abs(values[values != 0])) if values.any() else np.zeros(1)
        # Twelve digits of the largest value, or more if the smallest would be left with under six.
        finest = int(np.clip(max(11 - int(sizes.max()), 5 - sizes.min()), 0, MOST_DIGITS))
        for digits in range(finest + 1):
            zoomed = values * 10.0**digits
            exact = np.abs(zoomed - np.rint(zoomed)) <= SLACK * np.abs(zoomed)
            if weights[exact].sum() >= 0.99 * weights.sum():
                break
        whole = np.rint(zoomed[exact & (np.abs(zoomed) < 2**53)]).astype(np.int64)
        # Only round steps count: any other common factor is an accident of a few values.
        step = np.gcd.reduce(whole, initial=DAY if calendar else 18_000_000) if whole.any() else 1
        return cls(np.array([step, 0, 10.0**digits, 0, 0], dtype=float))

    @classmethod
    def whole(cls) -> Self:
        return cls(np.array([1.0, 0, 1, 0, 0]))

    @property
    def spacing(self) -> float:
        """About the distance from one tick to the next."""
        return float(np.ptp(self.at(np.array([0.0, 12])))) / 12

    def holds(self, values: Floats) -> np.ndarray:
        return np.abs(self.at(self.nearest(values)) - values) <= SLACK * np.abs(values)

    def __getitem__(self, rows: np.ndarray) -> Grid:
        return Grid(self.terms[rows])

    def floor(self, values: Floats) -> Floats:
        """The last tick at or before each value."""
        ticks = self._ticks(values)
        return np.floor(ticks + SLACK * np.abs(ticks))

    def ceil(self, values: Floats) -> Floats:
        """The first tick at or after each value."""
        ticks = self.floor(values)
        return ticks + (self.at(ticks) < values - SLACK * np.abs(values))

    def nearest(self, values: Floats) -> Floats:
        return np.rint(self._ticks(values))

    def at(self, ticks: Floats) -> Floats:
        step, origin, zoom, monthly, shift = self.terms.T
        values = (origin + ticks * step) / zoom + 0.0  # Adding zero turns -0.0 into 0.0.
        return np.where(monthly, _start_of(values * monthly) + shift, values) if monthly.any() else values

    def _ticks(self, values: Floats) -> Floats:
        step, origin, zoom, monthly, shift = self.terms.T
        if monthly.any():
            values = np.where(monthly, _month(values - shift), values)
        return (values * zoom - origin) / step


def phases(seconds: Floats) -> list[Ints]:
    """The weekday, hour and month of each time."""
    whole = np.floor(seconds).astype(np.int64)
    months = whole.astype("datetime64[s]").astype("datetime64[M]").astype(np.int64)
    return [whole // DAY % 7, whole // HOUR % 24, months % 12]


def _month(seconds: Floats) -> Floats:
    months = np.nan_to_num(seconds).astype("datetime64[s]").astype("datetime64[M]").astype(float)
    return np.where(np.isnan(seconds), np.nan, months)


def _start_of(months: Floats) -> Floats:
    seconds = np.nan_to_num(months).astype("datetime64[M]").astype("datetime64[s]").astype(float)
    return np.where(np.isnan(months), np.nan, seconds)
