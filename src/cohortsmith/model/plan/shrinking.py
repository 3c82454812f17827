"""How far each node's shares are pulled toward its parent's: as far as the rows left out support."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from cohortsmith.columns.arrays import Array, Ints
from cohortsmith.model.plan.tree import Splits

WEIGHTS = (1e-3, 2, 6, 18, 54, 160, 500, 1500, 1e5)
TOLERANCE = 5  # In nats, over all rows: of fits this close, the smoothest is the safest.
BRANCHES = 4


@dataclass(frozen=True)
class Fold:
    splits: Splits
    fitted: Array
    left_out: Array
    """With `fitted`, [nodes, classes] counts. Only leaves count the rows left out."""


def shrunk_shares(folds: list[Fold], counts: Array, *, ordered: bool) -> list[Array]:
    """For each fold, [nodes, classes]."""
    shares = [np.ones_like(fold.fitted) for fold in folds]
    for cell, branches in _refinements(counts, ordered=ordered):
        for total, step in zip(shares, _best_shares(folds, counts, cell, branches), strict=True):
            total *= step
    return shares


def _refinements(counts: Array, *, ordered: bool) -> Iterator[tuple[Ints, int]]:
    """A number's bins from coarse to fine: each class's cell, and how many cells share a coarser one.

    Each step is shrunk by its own amount, so a leaf can say roughly where a number lies and not exactly.
    """
    classes = np.arange(len(counts))
    if not ordered:
        yield classes, len(counts)
        return
    rank = np.maximum(np.cumsum(counts > 0) - 1, 0)
    steps = max(1, int(np.ceil(np.log(rank[-1] + 1) / np.log(BRANCHES) - 1e-9)))
    place = rank * BRANCHES**steps // (rank[-1] + 1)
    for step in range(1, steps + 1):
        yield place // BRANCHES ** (steps - step), BRANCHES


def _best_shares(folds: list[Fold], counts: Array, cell: Ints, branches: int) -> list[Array]:
    """For each fold, [nodes, classes]: the share of a class's cell within the coarser one."""
    starts = np.flatnonzero(np.diff(cell, prepend=-1))

    def pooled(table: Array) -> Array:
        cells = np.zeros((len(table), (cell[-1] // branches + 1) * branches), dtype=np.float32)
        cells[:, cell[starts]] = np.add.reduceat(table, starts, axis=1)
        return cells.reshape(len(table), -1, branches)

    root = pooled(counts[None])[0]
    root /= np.maximum(root.sum(axis=-1, keepdims=True), 1)
    tables = [(fold.splits, pooled(fold.fitted), pooled(fold.left_out)) for fold in folds]
    best, best_fit = [], -np.inf
    for weight in WEIGHTS:
        shares = [splits.shares(fitted, root, weight) for splits, fitted, _ in tables]
        fit = sum(
            left[left > 0] @ np.log(own[left > 0] + 1e-6)
            for own, (*_, left) in zip(shares, tables, strict=True)
        )
        if fit < best_fit - TOLERANCE:
            break
        best, best_fit = shares, max(best_fit, float(fit))
    return [own.reshape(len(own), -1)[:, cell] * (counts > 0) for own in best]
