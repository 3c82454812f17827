"""When an event may happen, and the ways in which its time can be told."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from pydantic import BaseModel

from cohortsmith.columns.arrays import Array, Floats, Ints
from cohortsmith.columns.encodings import Encodings
from cohortsmith.columns.grid import Grid
from cohortsmith.columns.histograms import Tally
from cohortsmith.model.histories import Histories
from cohortsmith.model.lstm.rulers import Ruler
from cohortsmith.model.milestones import index_time

# A time is told from the previous event, from time 0, from the plan's last time, or from the label's
# previous event. So a visit can fall soon after another, on admission, just before death, or on a refill day.
RULER_BINS = 32, 24, 16, 20


@dataclass(frozen=True)
class Span:
    """The time that is open to some events."""

    label: Ints
    earliest: Floats
    latest: Floats
    pace: Floats
    origins: Floats
    """[events, rulers]: what each ruler measures from; NaN where there is nothing."""

    def __getitem__(self, events: np.ndarray) -> "Span":
        return Span(
            self.label[events],
            self.earliest[events],
            self.latest[events],
            self.pace[events],
            self.origins[events],
        )


class Timing(BaseModel, frozen=True):
    """An event comes at once, or later in a bin of some ruler.

    "At once" is the label's next tick, so hourly labs stay hourly among events at any minute.
    """

    # One entry a label:
    grids: Floats
    low: Floats
    high: Floats
    instant: Array
    """Whether it has no time of its own, but its visit's."""

    indexed: bool
    """Whether time 0 is an index date."""
    longest: float
    """The longest sojourn that enough subjects have."""
    rulers: list[Ruler] = []

    @classmethod
    def fit(cls, encodings: Encodings, samples: Sequence[Histories]) -> Self:
        times, labels, least = encodings.times, np.arange(len(encodings.labels)), encodings.min_subjects
        instant = encodings.instant_labels
        # A label too rare for a range of its own has the range of all labels.
        own = times.has(labels) & ~instant
        stand_in = np.where(times.has(labels), labels, times.groups[0])
        grid, (low, high) = times.grid(stand_in), times.bounds(stand_in)
        low = np.where(own, low, grid.at(grid.ceil(np.full(len(labels), low.min()))))
        high = np.where(own, high, grid.at(grid.floor(np.full(len(labels), high.max()))))
        sample = Histories.joined(samples)
        sojourns, people = sample.time - sample.now, encodings.layout.person_of(sample.subject)
        longest = np.nan_to_num(Tally.of(sojourns, people, least).ceiling)
        timing = cls(
            grids=grid.terms,
            low=low,
            high=high,
            instant=instant,
            longest=longest,
            indexed=np.isfinite(index_time(encodings)),
        )
        span = timing.span_of(sample)
        later = sample.inner & (sample.time > span.earliest)
        distances = (sample.time[:, None] - span.origins)[later].T
        rulers = [
            Ruler.fit(own, people[later], bins, least)
            for own, bins in zip(distances, RULER_BINS, strict=True)
        ]
        return timing.model_copy(update={"rulers": rulers})

    @property
    def sojourns(self) -> int:
        """The classes of `sojourn`."""
        return 1 + self.rulers[0].size

    @cached_property
    def first_bins(self) -> Ints:
        """Where each ruler starts among the bins of all, and how many those are."""
        return np.cumsum([0, *(ruler.size for ruler in self.rulers)])

    def earliest(self, label: Ints, now: Floats) -> Floats:
        grid = Grid(self.grids)[label]
        return np.where(self.instant[label], now, np.maximum(grid.at(grid.ceil(now)), self.low[label]))

    def span(
        self, label: Ints, start: Floats, end: Floats, last: Floats, left: Ints, same_label: Floats
    ) -> Span:
        """The label's ticks from `start` to `end`."""
        grid, earliest = Grid(self.grids)[label], self.earliest(label, start)
        bound = np.minimum(grid.at(grid.floor(end)), self.high[label])
        latest = np.where(self.instant[label], earliest, np.maximum(bound, earliest))
        origins = np.column_stack([earliest, np.zeros(len(label)), last, same_label])
        return Span(label, earliest, latest, (last - earliest) / left, origins)

    def span_of(self, histories: Histories) -> Span:
        """With no regard to milestones, which is near enough for priors."""
        last = histories.time[histories.ends][histories.owner]
        left = histories.lengths[histories.owner] - histories.position
        return self.span(histories.label, histories.now, last, last, left, histories.time_of_same_label())

    def next_ticks(self, now: Floats) -> Floats:
        """[subjects, labels]: `earliest` of every label."""
        grids, grid_of = self._distinct_grids
        ticks = np.column_stack([grid.at(grid.ceil(now)) for grid in grids])[:, grid_of]
        return np.where(self.instant, now[:, None], np.maximum(ticks, self.low))

    @property
    def index(self) -> float:
        return 0.0 if self.indexed else -np.inf

    @cached_property
    def tick(self) -> Floats:
        """By label: about the time from one tick to the next."""
        grid = Grid(self.grids)
        return (grid.at(np.ones(len(self.low))) - grid.at(np.zeros(len(self.low)))) * ~self.instant

    @cached_property
    def past_index(self) -> Floats:
        """Each label's first tick after the index."""
        grid = Grid(self.grids)
        return (
            np.maximum(grid.at(grid.floor(np.zeros(len(self.low))) + 1), self.low)
            if self.indexed
            else self.low
        )

    def sojourn(self, span: Span, time: Floats) -> Ints:
        """0 for at once, else the bin of the gap, from 1."""
        return np.where(time > span.earliest, 1 + self.rulers[0].bin(time - span.earliest), 0)

    def bins(self, span: Span, time: Floats) -> Ints:
        """[events, rulers]: the time's bin on each ruler, among the bins of all."""
        own = [ruler.bin(time - origin) for ruler, origin in zip(self.rulers, span.origins.T, strict=True)]
        return np.column_stack(own) + self.first_bins[:-1]

    def opening(self, span: Span) -> tuple[Floats, Floats]:
        """[events, rulers]: the quantiles between which the ticks after `earliest` lie."""
        return self._half_past(span, span.earliest, 1), self._half_past(span, span.latest, 1)

    def shares(self, span: Span, time: Floats) -> Floats:
        """[events, rulers]: the time's share of what is open of its bin."""
        start, end = self._within(self.bins(span, time), *self.opening(span))
        below, above = (np.clip(self._half_past(span, time, side), start, end) for side in (-1, 1))
        return (above - below) / np.maximum(end - start, 1e-300)

    def place(self, span: Span, opening: tuple[Floats, Floats], bins: Ints, uniforms: Floats) -> Floats:
        """A time in what is open of each bin."""
        rows, which = np.arange(len(bins)), self.ruler_of[bins]
        start, end = self._within(bins, *(side[rows, which] for side in opening))
        distances = np.choose(
            which, [ruler.distance(start + uniforms * (end - start)) for ruler in self.rulers]
        )
        grid = Grid(self.grids)[span.label]
        times = grid.at(grid.nearest(span.origins[rows, which] + distances))
        return np.fmin(np.fmax(times, span.earliest), span.latest)

    def squash(self, span: Floats) -> Array:
        """Lengths of time on a log scale, from 0 to about 3."""
        return np.log1p(np.abs(span, dtype=np.float32) / self.unit) * self.log_scale

    @cached_property
    def unit(self) -> float:
        return float(self.rulers[0].reach[:, 0].mean()) or 1.0

    @cached_property
    def log_scale(self) -> float:
        return 3 / max(1.0, float(np.log1p(self.longest / self.unit)))

    @cached_property
    def ruler_of(self) -> Ints:
        return np.repeat(np.arange(len(self.rulers)), np.diff(self.first_bins))

    @cached_property
    def bin_edges(self) -> Floats:
        """[2, bins]: the quantiles at which each starts and ends."""
        return np.hstack([[ruler.edges[:-1], ruler.edges[1:]] for ruler in self.rulers])

    def _within(self, bins: Ints, low: Floats, high: Floats) -> tuple[Floats, Floats]:
        start, end = self.bin_edges[:, bins]
        return np.clip(low, start, end), np.clip(high, start, end)

    def _half_past(self, span: Span, time: Floats, side: int) -> Floats:
        """[events, rulers]: the quantile halfway to the label's next tick, or to its previous one."""
        grid = Grid(self.grids)[span.label]
        halfway = (time + grid.at(grid.nearest(time) + side)) / 2
        return np.column_stack(
            [
                ruler.quantile(halfway - origin)
                for ruler, origin in zip(self.rulers, span.origins.T, strict=True)
            ]
        )

    @cached_property
    def _distinct_grids(self) -> tuple[list[Grid], Ints]:
        terms, grid_of = np.unique(self.grids, axis=0, return_inverse=True)
        return [Grid(row) for row in terms], grid_of
