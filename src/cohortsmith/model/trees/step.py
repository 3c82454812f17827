"""One variable of the plan: whether it is missing, then its class, then its value."""

from collections.abc import Mapping
from typing import Self

import numpy as np
from pydantic import BaseModel

from cohortsmith.columns.arrays import Array, Floats, Ints
from cohortsmith.columns.variables import Numeric, Variable
from cohortsmith.model.draws import pick, stratified_uniforms
from cohortsmith.model.trees.balancing import balanced
from cohortsmith.model.trees.exclusions import normalized
from cohortsmith.model.trees.forest import Forest
from cohortsmith.model.trees.growing import FOLDS
from cohortsmith.model.trees.loners import Loners
from cohortsmith.model.trees.predictors import CATEGORY_LEVELS, Observed, crossed, pooled_levels

STRATIFY_ON = 6  # Of the most relevant columns.
SPARES = 3
SMALL_COUNT = 50
CACHED_CELLS = 400_000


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

    def observe(self, classes: Ints, modelled: Floats | None) -> Observed:
        score = None
        if self.moments and modelled is not None:
            low, high, mean, deviation = self.moments
            score = np.where(classes > 0, (np.clip(modelled, low, high) - mean) / deviation, np.nan)
        return Observed(classes, len(self.levels), self.levels[classes], score)


class Step(BaseModel, frozen=True):
    variable: Variable
    summary: Summary
    missing: Forest | None
    forest: Forest
    groups: Ints
    possible: Array
    """[groups, classes]: whether any training subject has the class in the group."""
    loners: Loners | None = None

    @classmethod
    def fit(
        cls,
        variable: Variable,
        summary: Summary,
        target: Observed,
        groups: Ints,
        before: Mapping[str, Observed],
        rng: np.random.Generator,
    ) -> tuple[Self, Floats]:
        """The step, and the factor by which each row's class would be less likely without that row."""
        keys, group = np.unique(groups, return_inverse=True)
        possible = crossed(group, target.classes, (len(keys), target.size)) > 0
        missing, without, rows = None, np.ones(len(groups)), np.ones(len(groups), dtype=bool)
        if target.score is not None and target.classes.any() and not target.classes.all():
            rows = target.classes > 0
            flag = rows.astype(np.int64)
            missing, without = Forest.fit(before, Observed(flag, 2, flag), np.arange(2), rng)
            target, before = target[rows], {name: column[rows] for name, column in before.items()}
        shares = _shares(variable, target, rng)
        forest, factors = Forest.fit(before, target, summary.levels, rng, shares)
        without[rows] *= factors
        step = cls(
            variable=variable, summary=summary, missing=missing, forest=forest, groups=keys, possible=possible
        )
        return step, without

    def draw(
        self, before: Mapping[str, Observed], digests: Ints, groups: Ints, rng: np.random.Generator
    ) -> tuple[Ints, Floats]:
        """Each row's class, and a uniform that places its value within the class."""
        count, levels = len(groups), self.summary.levels
        if not (count and len(self.groups)):
            return np.zeros(count, dtype=np.int64), np.zeros(count)
        relevant = [before[name] for name in dict.fromkeys([*self.forest.relevant, *before])]
        stratum = np.zeros(count, dtype=np.int64)
        for column in relevant[:STRATIFY_ON]:
            stratum = stratum * CATEGORY_LEVELS + column.levels
        uniforms = np.column_stack([stratified_uniforms(stratum, rng), rng.random((count, SPARES))])
        draws, within = np.zeros(uniforms.shape, dtype=np.int64), np.zeros(uniforms.shape)
        pooling = np.eye(levels.max() + 1, dtype=np.float32)[levels]
        expected, pooled = np.zeros(len(levels)), np.zeros((count, pooling.shape[1]), dtype=np.float32)
        for turn, rows in enumerate(_stretches(count, len(levels)), int(rng.integers(FOLDS))):
            own = {name: column[rows] for name, column in before.items()}
            chances = self._chances(own, digests[rows], groups[rows], turn)
            draws[rows], within[rows] = pick(chances, uniforms[rows])
            expected, pooled[rows] = expected + chances.sum(axis=0, dtype=float), chances @ pooling
        every_class = self.summary.observe(np.arange(len(levels)), np.zeros(len(levels)))
        kept = np.arange(count), balanced(draws, every_class, expected, pooled, relevant, rng)
        return draws[kept], within[kept]

    def _chances(self, before: Mapping[str, Observed], digests: Ints, groups: Ints, turn: int) -> Array:
        weights = self.forest.probabilities(before, len(groups), turn)
        if self.missing:
            absent, present = self.missing.probabilities(before, len(groups), turn).T
            weights *= present[:, None]
            weights[:, 0] = absent
        if self.loners:
            self.loners.discount(weights, digests)
        possible = self.possible[np.minimum(np.searchsorted(self.groups, groups), len(self.groups) - 1)]
        return normalized((weights + np.float32(1e-12)) * possible)


def _shares(variable: Variable, target: Observed, rng: np.random.Generator) -> Floats:
    """The classes' shares, less the detail that would tell who was trained on."""
    counts = np.bincount(target.classes, minlength=target.size).astype(float)
    if isinstance(variable, Numeric) and not variable.by and counts[1:].any():
        return variable.scales.shares
    # Draws are balanced, so a small count would otherwise come back exactly.
    return np.where(counts < SMALL_COUNT, rng.gamma(counts), counts)


def _stretches(rows: int, classes: int) -> list[slice]:
    """The trees take turns at these, each short enough for its chances to stay in the processor's cache."""
    count = min(rows, FOLDS * (1 + rows * classes // (FOLDS * CACHED_CELLS)))
    return [slice(rows * index // count, rows * (index + 1) // count) for index in range(count)]
