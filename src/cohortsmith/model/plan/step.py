"""One variable of the plan: whether it is missing, then its class, then its value."""

from collections.abc import Mapping
from typing import Self

import numpy as np
from pydantic import BaseModel

from cohortsmith.columns.arrays import Array, Floats, Ints
from cohortsmith.columns.variables import Numeric, Variable
from cohortsmith.model.counts import crossed, normalized
from cohortsmith.model.plan.balancing import balanced
from cohortsmith.model.plan.draws import pick, stratified_uniforms
from cohortsmith.model.plan.forest import Forest
from cohortsmith.model.plan.growing import FOLDS
from cohortsmith.model.plan.predictors import CATEGORY_LEVELS, Observed, Summary

STRATIFY_ON = 6  # Of the most relevant columns.
SPARES = 3
SMALL_COUNT = 50
CACHED_CELLS = 400_000


class Step(BaseModel, frozen=True):
    variable: Variable
    summary: Summary
    missing: Forest | None
    forest: Forest
    groups: Ints
    possible: Array
    """[groups, classes]: whether any training subject has the class in the group."""

    @classmethod
    def fit(
        cls,
        variable: Variable,
        summary: Summary,
        target: Observed,
        groups: Ints,
        before: Mapping[str, Observed],
        blur: float,
        rng: np.random.Generator,
    ) -> Self:
        """The classes' shares get noise of `blur` times their sampling variance."""
        keys, group = np.unique(groups, return_inverse=True)
        possible, missing = crossed(group, target.classes, (len(keys), target.size)) > 0, None
        if target.score is not None and target.classes.any() and not target.classes.all():
            rows = target.classes > 0
            flag = Observed(rows.astype(np.int64), 2, np.arange(2))
            plain = {name: column for name, column in before.items() if not column.anchor}
            missing = Forest.fit(plain, flag, _noisy_counts(flag, rng), rng)
            target, before = target[rows], {name: column[rows] for name, column in before.items()}
        smooth = isinstance(variable, Numeric) and not variable.by and target.classes.any()
        shares = (
            variable.scales.shares if isinstance(variable, Numeric) and smooth else _noisy_counts(target, rng)
        )
        if blur and shares.any():
            shares = rng.gamma(normalized(shares) * len(target.classes) / blur) + 1e-9
        forest = Forest.fit(before, target, shares, rng)
        return cls(
            variable=variable, summary=summary, missing=missing, forest=forest, groups=keys, possible=possible
        )

    def draw(
        self, before: Mapping[str, Observed], groups: Ints, rng: np.random.Generator
    ) -> tuple[Ints, Floats]:
        """Each row's class, and a uniform that places its value within the class."""
        count, levels = len(groups), self.summary.levels
        if not (count and len(self.groups)):
            return np.zeros(count, dtype=np.int64), np.zeros(count)
        relevant = [
            before[name]
            for name in dict.fromkeys([*self.forest.relevant, *before])
            if not before[name].anchor
        ]
        stratum = np.zeros(count, dtype=np.int64)
        for column in relevant[:STRATIFY_ON]:
            stratum = stratum * CATEGORY_LEVELS + column.levels
        uniforms = np.column_stack([stratified_uniforms(stratum, rng), rng.random((count, SPARES))])
        draws, within = np.zeros(uniforms.shape, dtype=np.int64), np.zeros(uniforms.shape)
        pooling = np.eye(levels.max() + 1, dtype=np.float32)[levels]
        expected, pooled = np.zeros(len(levels)), np.zeros((count, pooling.shape[1]), dtype=np.float32)
        for turn, rows in enumerate(_stretches(count, len(levels)), int(rng.integers(FOLDS))):
            own = {name: column[rows] for name, column in before.items()}
            probabilities = self._probabilities(own, groups[rows], turn)
            draws[rows], within[rows] = pick(probabilities, uniforms[rows])
            expected, pooled[rows] = (
                expected + probabilities.sum(axis=0, dtype=float),
                probabilities @ pooling,
            )
        every_class = self.summary.observe(np.arange(len(levels)), np.zeros(len(levels)))
        kept = np.arange(count), balanced(draws, every_class, expected, pooled, relevant, rng)
        return draws[kept], within[kept]

    def _probabilities(self, before: Mapping[str, Observed], groups: Ints, turn: int) -> Array:
        weights = self.forest.probabilities(before, len(groups), turn)
        if self.missing:
            absent, present = self.missing.probabilities(before, len(groups), turn).T
            weights *= present[:, None]
            weights[:, 0] = absent
        possible = self.possible[np.minimum(np.searchsorted(self.groups, groups), len(self.groups) - 1)]
        return normalized((weights + np.float32(1e-12)) * possible)


def _noisy_counts(target: Observed, rng: np.random.Generator) -> Floats:
    """Draws are balanced, so a small count would otherwise come back exactly."""
    counts = np.bincount(target.classes, minlength=target.size).astype(float)
    return np.where(counts < SMALL_COUNT, rng.gamma(counts), counts)


def _stretches(rows: int, classes: int) -> list[slice]:
    """The trees take turns at these, each short enough to stay in the processor's cache."""
    count = min(rows, FOLDS * (1 + rows * classes // (FOLDS * CACHED_CELLS)))
    return [slice(rows * index // count, rows * (index + 1) // count) for index in range(count)]
