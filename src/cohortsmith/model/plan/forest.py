"""One column's classes given the columns before it: trees, their calibration, and what never happens."""

from collections.abc import Mapping
from typing import Self

import numpy as np
from pydantic import BaseModel

from cohortsmith.columns.arrays import Array, Floats
from cohortsmith.model.counts import SURELY_SEEN, crossed, normalized, structural_zeros
from cohortsmith.model.plan.calibration import FEW_CANDIDATES, calibration, tilted
from cohortsmith.model.plan.growing import LEAST_LEAF_ROWS, Tree, grow
from cohortsmith.model.plan.predictors import MOST_CELLS, Observed, by_relevance


class Forest(BaseModel, frozen=True):
    prior: Array
    """Class shares; with trees, the factors that give those shares."""
    trees: list[Tree] = []
    possible: dict[str, Array] = {}
    """By column: which of its classes can go with which of the target's."""
    logits: dict[str, Array] = {}
    """By column: [its bins, the target's classes]."""

    @classmethod
    def fit(
        cls, columns: Mapping[str, Observed], target: Observed, shares: Floats, rng: np.random.Generator
    ) -> Self:
        """`shares` are the weights to give the classes."""
        counts = np.bincount(target.classes, minlength=target.size).astype(np.float32)
        wanted = normalized((shares * (counts > 0)).astype(np.float32))
        anchors = {name: column for name, column in columns.items() if column.anchor}
        columns = {name: column for name, column in columns.items() if not column.anchor}
        if not columns or np.count_nonzero(counts) < 2 or len(target.classes) < 2 * LEAST_LEAF_ROWS:
            return cls(prior=wanted)
        candidates, columns = len(columns), {name: columns[name] for name in by_relevance(columns, target)}
        trees, leaves = grow(columns, target, counts, rng)
        possible = _possible_pairs(columns, target)
        # Each row goes by the tree that never saw it, as a new subject will.
        rows = rng.permutation(len(target.classes))[: MOST_CELLS // target.bin_count]
        sample = {name: column[rows] for name, column in (anchors | columns).items()}
        offset = _excluding(np.concatenate([tree.shares for tree in trees])[leaves[rows]], possible, sample)
        bins = target.bins_of(np.arange(target.size))
        binned = (
            offset if target.score is not None else offset @ np.eye(target.bin_count, dtype=np.float32)[bins]
        )
        tables = calibration(sample, target[rows], binned + np.float32(1e-6), candidates)
        logits = {name: table[:, bins] for name, table in tables.items()}
        calibrated = _calibrated(offset, logits, sample)
        prior = np.ones_like(wanted)
        for _ in range(3):
            expected = prior * ((1 / (calibrated @ prior)) @ calibrated)
            prior *= (wanted * len(rows) + 0.5) / (expected + 0.5)
        return cls(prior=prior * (counts > 0), trees=trees, possible=possible, logits=logits)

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
        return normalized(
            self.prior * _calibrated(_excluding(shares, self.possible, columns), self.logits, columns)
        )


def _calibrated(offset: Array, logits: Mapping[str, Array], columns: Mapping[str, Observed]) -> Array:
    if not logits:
        return offset
    return tilted(
        offset, np.sum([table.take(columns[name].bins, axis=0) for name, table in logits.items()], axis=0)
    )


def _possible_pairs(columns: Mapping[str, Observed], target: Observed) -> dict[str, Array]:
    """[its classes, the target's], for each column that plainly rules some out, as a man does a pregnancy."""
    pairs, rows = {}, len(target.classes)
    least = SURELY_SEEN + 2 * np.log(max(len(columns) / FEW_CANDIDATES, 1))
    for name, column in columns.items():
        if column.size * target.size <= MOST_CELLS:
            counts = crossed(column.classes, target.classes, (column.size, target.size))
            # Where a column fixes the target, as a town does its county, even a rare value's pairs are clear.
            fixes = counts.max(axis=1).sum() >= 0.995 * rows and counts.sum(axis=0).max() < 0.9 * rows
            expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) * (rows if fixes else 1 / rows)
            if (
                zeros := structural_zeros(counts, expected, ordered=column.score is not None, least=least)
            ).any():
                pairs[name] = ~zeros
    return pairs


def _excluding(shares: Array, possible: Mapping[str, Array], columns: Mapping[str, Observed]) -> Array:
    """The shares [rows, classes] without what is ruled out, unless that leaves a row nothing."""
    allowed = np.ones(shares.shape, dtype=bool)
    for name, pairs in possible.items():
        allowed &= pairs.take(columns[name].classes, axis=0)
    allowed[~allowed.any(axis=1)] = True
    return normalized((shares + np.float32(1e-12)) * allowed)
