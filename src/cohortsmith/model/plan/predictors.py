"""Earlier columns, as the features on which a later column's trees split."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from pydantic import BaseModel

from cohortsmith.columns.arrays import Array, Floats, Ints
from cohortsmith.columns.variables import Numeric, Variable
from cohortsmith.model.counts import crossed

NUMBER_LEVELS, CATEGORY_LEVELS = 24, 40
SPLIT_ON, RIDGE_ON = 12, 48  # How many of the most relevant columns each uses.
MOST_CELLS = 4_000_000  # Of any array with a column for each class.
ENCODING_WEIGHT = 20
MISSING_SCORE = -1e6


@dataclass(frozen=True)
class Observed:
    """One column's values, real or drawn."""

    classes: Ints
    size: int
    pooling: Ints
    """Each class's level, of a few."""
    score: Floats | None = None
    """A number in standard units; NaN when missing."""
    anchor: bool = False
    """Whether these are another number's values, in the target's classes."""

    def __getitem__(self, rows: np.ndarray | slice) -> Observed:
        return replace(
            self, classes=self.classes[rows], score=None if self.score is None else self.score[rows]
        )

    @cached_property
    def levels(self) -> Ints:
        return self.pooling[self.classes]

    @property
    def cells(self) -> Ints:
        """What target encoding goes by."""
        return self.classes if self.score is None else self.levels

    @property
    def bins(self) -> Ints:
        """What calibration goes by."""
        return self.levels if self.score is None else self.classes

    @property
    def bin_count(self) -> int:
        return int(self.pooling.max()) + 1 if self.score is None else self.size

    def bins_of(self, classes: Ints) -> Ints:
        return self.pooling[classes] if self.score is None else classes


class Summary(BaseModel, frozen=True):
    """Turns a variable's classes and values into what trees and the LSTM see of it."""

    levels: Ints
    moments: tuple[float, float, float, float] | None
    """For a number: the lowest and highest value that may be drawn, then the mean and deviation."""

    @classmethod
    def fit(cls, variable: Variable, classes: Ints, modelled: Floats | None) -> Self:
        levels = pooled_levels(np.bincount(classes, minlength=variable.size), ordered=modelled is not None)
        if modelled is None or not isinstance(variable, Numeric):
            return cls(levels=levels, moments=None)
        if not classes.any():
            return cls(levels=levels, moments=(0, 0, 0, 1))
        low, high = variable.scales.bounds(variable.scales.groups)
        values = np.clip(modelled[classes > 0], low.min(), high.max())
        return cls(levels=levels, moments=(low.min(), high.max(), values.mean(), values.std() or 1))

    @property
    def size(self) -> int:
        """The number of levels."""
        return int(self.levels.max()) + 1

    def observe(self, classes: Ints, modelled: Floats | None) -> Observed:
        score = None
        if self.moments and modelled is not None:
            low, high, mean, deviation = self.moments
            score = np.where(classes > 0, (np.clip(modelled, low, high) - mean) / deviation, np.nan)
        return Observed(classes, len(self.levels), self.levels, score)


class Interval(BaseModel, frozen=True):
    """The time from one date to a later one, such as an age or a length of follow-up, as a predictor."""

    start: str
    end: str
    edges: Floats
    longest: float

    @classmethod
    def fit(cls, start: str, end: str, values: Mapping[str, Floats]) -> Self:
        lengths = np.nan_to_num(values[end] - values[start])
        edges = np.unique(np.quantile(lengths, np.arange(NUMBER_LEVELS) / NUMBER_LEVELS))
        return cls(start=start, end=end, edges=edges, longest=lengths.max())

    def observe(self, values: Mapping[str, Floats]) -> Observed:
        bands = 1 + np.searchsorted(self.edges, np.nan_to_num(values[self.end] - values[self.start]))
        size = len(self.edges) + 2
        return Observed(bands, size, np.arange(size), (bands / size - 0.5) * 12**0.5)


def pooled_levels(counts: Array, *, ordered: bool) -> Ints:
    """Each class's level: missing and even runs of bins, or the commonest categories and the rest."""
    if not ordered:
        return np.minimum(np.argsort(np.argsort(-counts, kind="stable")), CATEGORY_LEVELS - 1)
    present = counts[1:]
    middle = (np.cumsum(present) - present / 2) / max(present.sum(), 1)
    runs = np.unique(np.floor(middle * NUMBER_LEVELS), return_inverse=True)[1]
    return np.append(0, 1 + (runs if len(present) > NUMBER_LEVELS else np.arange(len(present))))


def by_relevance(columns: Mapping[str, Observed], target: Observed) -> list[str]:
    """The columns that say most about the target, first."""

    def evidence(name: str) -> float:
        counts = crossed(columns[name].levels, target.levels, (CATEGORY_LEVELS, CATEGORY_LEVELS))
        expected = np.outer(counts.sum(1), counts.sum(0)) / counts.sum()
        seen = counts > 0
        freedom = (counts.any(0).sum() - 1) * (counts.any(1).sum() - 1)
        deviance = 2 * (counts[seen] * np.log(counts[seen] / expected[seen])).sum()
        return (deviance - freedom) / np.sqrt(2 * freedom + 1)

    return sorted(columns, key=evidence, reverse=True)[:RIDGE_ON]


class Features(BaseModel, frozen=True):
    """Numbers as they are, categories by the target's mean in each, and a ridge prediction from all.

    The prediction lets one split follow a smooth relation of many columns, such as BMI's.
    """

    means: dict[str, Array]
    """By column, most relevant first: [summaries, cells]."""
    ridge: Array

    @classmethod
    def fit(cls, columns: Mapping[str, Observed], summaries: Array) -> Self:
        """`summaries` is [rows, few]: the target as centred numbers."""
        means = {}
        for name, column in columns.items():
            sums = [np.bincount(column.cells, summary, column.size) for summary in summaries.T]
            rows = np.bincount(column.cells, minlength=column.size)
            means[name] = (np.array(sums) / (rows + ENCODING_WEIGHT)).astype(np.float32)
        design = _design(means, columns).astype(float)
        gram = design @ design.T
        penalty = np.diag(np.diag(gram) * len(gram) / len(summaries) + 1e-6)
        return cls(means=means, ridge=np.linalg.solve(gram + penalty, design @ summaries).astype(np.float32))

    def of(self, columns: Mapping[str, Observed]) -> Array:
        """[features, rows]"""
        parts = []
        for name in list(self.means)[:SPLIT_ON]:
            column = columns[name]
            if column.score is None:
                parts.append(self.means[name].take(column.classes, axis=1))
            else:
                parts.append(np.fmax(column.score, MISSING_SCORE))
        if len(self.means) > 1:
            parts.append(self.ridge.T @ _design(self.means, columns))
        return np.vstack(parts, dtype=np.float32)


def _design(means: Mapping[str, Array], columns: Mapping[str, Observed]) -> Array:
    """[terms, rows]"""
    encoded = [table.take(columns[name].cells, axis=1) for name, table in means.items()]
    scores = [
        np.where(np.isnan(score), 0, score) for name in means if (score := columns[name].score) is not None
    ]
    return np.vstack([*encoded, *scores, np.ones(encoded[0].shape[1])], dtype=np.float32)
