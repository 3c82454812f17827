"""One column's classes given the columns before it: trees, then what corrects them."""

import math
from collections.abc import Mapping
from typing import Self

import numpy as np
from pydantic import BaseModel

from cohortsmith.columns.arrays import Array, Floats, Ints
from cohortsmith.model.trees.exclusions import excluding, normalized, possible_pairs
from cohortsmith.model.trees.growing import LEAST_LEAF_ROWS, Tree, grow
from cohortsmith.model.trees.predictors import MOST_CELLS, Observed, by_relevance
from cohortsmith.model.trees.raking import rake
from cohortsmith.model.trees.slopes import Slopes

RAKE_ON, RAKE_ROWS = 24, 150  # At most so many columns, and one for so many rows: more would memorize.


class Forest(BaseModel, frozen=True):
    prior: Array
    """Class shares; with trees, the factors that restore those shares."""
    trees: list[Tree] = []
    levels: Ints = np.empty(0, dtype=np.int64)
    pairs: dict[str, Array] = {}
    """By column: which of its classes can go with which of the target's."""
    slopes: Slopes | None = None
    raking: dict[str, Array] = {}
    """By column, most relevant first: [its levels, the target's] factors that restore each pair's counts."""

    @classmethod
    def fit(
        cls,
        columns: Mapping[str, Observed],
        target: Observed,
        levels: Ints,
        rng: np.random.Generator,
        shares: Floats | None = None,
    ) -> tuple[Self, Floats]:
        """The forest, and the factor by which each row's class would be less likely without that row.

        `shares` are the weights to give the classes, if not their own counts.
        """
        counts = np.bincount(target.classes, minlength=target.size).astype(np.float32)
        wanted = (counts if shares is None else shares * (counts > 0)).astype(np.float32)
        without = 1 - 1 / (counts[target.classes] + 1)
        if not columns or np.count_nonzero(counts) < 2 or len(target.classes) < 2 * LEAST_LEAF_ROWS:
            return cls(prior=wanted / max(wanted.sum(), 1e-30)), without
        columns = {name: columns[name] for name in by_relevance(columns, target)}
        trees, leaves = grow(columns, target, counts, rng)
        by_leaf = np.concatenate([tree.shares for tree in trees])
        # Corrections go by each row's chances under the tree that never saw it, as a new subject's are.
        rows = rng.permutation(len(target.classes))[: 4 * MOST_CELLS // target.size]
        pairs = possible_pairs(columns, target)
        sample = {name: column[rows] for name, column in columns.items()}
        fine = excluding(by_leaf[leaves[rows, 0]], pairs, sample)
        slopes, without_one = Slopes.fit(sample, target[rows], fine)
        without[rows] *= without_one
        fine = normalized(fine * slopes.factors(sample)) if slopes else fine
        coarse = fine @ np.eye(levels.max() + 1, dtype=np.float32)[levels]
        against = dict(list(sample.items())[: min(RAKE_ON, len(rows) // RAKE_ROWS)])
        raked = rake(against, target.levels[rows], coarse)
        fine *= (raked.chances / np.maximum(coarse, 1e-30))[:, levels]
        prior = _restoring(wanted * len(rows) / wanted.sum(), fine)
        own = by_leaf[leaves, target.classes[:, None]] + 1e-9
        without *= own[:, 0] / own.mean(axis=1)
        for name, table in raked.without_one.items():
            without *= table[columns[name].levels, target.levels]
        forest = cls(
            prior=prior, trees=trees, levels=levels, pairs=pairs, slopes=slopes, raking=raked.factors
        )
        return forest, without

    @property
    def relevant(self) -> list[str]:
        """The columns that say most about the target, first."""
        return list(self.trees[0].features.means) if self.trees else []

    def probabilities(self, columns: Mapping[str, Observed], rows: int, turn: int) -> Array:
        """[rows, classes], by the tree whose turn it is."""
        if not self.trees:
            return np.tile(self.prior, (rows, 1))
        tree = self.trees[turn % len(self.trees)]
        shares = tree.shares.take(tree.splits.leaves(tree.features.of(columns)), axis=0)
        weights = self.prior * excluding(shares, self.pairs, columns)
        if self.slopes:
            weights *= self.slopes.factors(columns)
        if self.raking:
            factors = (table.take(columns[name].levels, axis=0) for name, table in self.raking.items())
            weights *= np.take(math.prod(factors), self.levels, axis=1)
        return normalized(weights)


def _restoring(counts: Array, weights: Array) -> Array:
    """Factors by class, under which rows with these weights [rows, classes] expect these counts."""
    factors = np.ones_like(counts)
    for _ in range(3):
        expected = factors * ((1 / (weights @ factors)) @ weights)
        factors *= (counts + 0.5) / (expected + 0.5)
    return factors * (counts > 0)
