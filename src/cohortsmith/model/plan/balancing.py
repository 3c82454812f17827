"""Takes most of the sampling noise out of one column's draws.

A few rows trade their draw for a spare one of their own, where that brings the column's counts, alone and
against one or two earlier columns, nearer to what the model expects. Every value is still its row's own draw.
"""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.sparse import csc_array

from cohortsmith.columns.arrays import Array, Ints
from cohortsmith.model.plan.predictors import Observed

SINGLY, IN_PAIRS = 24, 5  # How many of the most relevant columns are crossed with the drawn one.
ROWS_A_CELL = 2
ROUNDS, ROWS_A_ROUND = 150, 512


class _Table(NamedTuple):
    """A draw falls in the cell `corners[row] + places[class]`."""

    corners: Ints
    places: Ints
    expected: Array


def balanced(
    draws: Ints,
    target: Observed,
    expected: Array,
    pooled: Array,
    against: Sequence[Observed],
    rng: np.random.Generator,
) -> Ints:
    """Which of its draws [rows, spares] each row keeps.

    `target` has a row for each class, `expected` is the count of each, and `pooled` [rows, levels] is each
    row's chance of each level.
    """
    rows = len(draws)
    tables = [
        _Table(np.zeros(rows, dtype=np.int64), target.classes, expected),
        *_crossings(target, pooled, against),
    ]
    starts = np.cumsum([0, *(len(table.expected) for table in tables[:-1])])
    corners, places = np.array([t.corners for t in tables]).T, np.array([t.places for t in tables]).T + starts
    expected = np.concatenate([table.expected for table in tables])
    surplus = np.concatenate(
        [
            np.bincount(t.corners + t.places[draws[:, 0]], minlength=len(t.expected)) - t.expected
            for t in tables
        ]
    )
    weight, kept = 1 / np.sqrt(expected + 1), np.zeros(rows, dtype=np.int64)
    size = min(ROWS_A_ROUND, 1 + rows // 20)
    for left in np.linspace(1, 0, ROUNDS):
        which = np.unique(rng.integers(rows, size=size))
        spare = rng.integers(draws.shape[1], size=len(which))
        differs = draws[which, spare] != draws[which, kept[which]]
        which, spare = which[differs], spare[differs]
        own = corners[which]
        old, new = own + places[draws[which, kept[which]]], own + places[draws[which, spare]]
        change = (weight[new] * (1 + 2 * surplus[new]) + weight[old] * (1 - 2 * surplus[old])) * (old != new)
        change = change.sum(axis=1)
        # Trades made together must not overshoot, so only the best are, and ever fewer.
        best = np.argsort(change)[: max(2, pooled.shape[1] // 2, int(size * left / 8))]
        best = best[change[best] < 0]
        kept[which[best]] = spare[best]
        np.add.at(surplus, new[best], 1)
        np.add.at(surplus, old[best], -1)
    return kept


def _crossings(target: Observed, pooled: Array, against: Sequence[Observed]) -> Iterator[_Table]:
    rows = len(pooled)
    ones, pointers = np.ones(rows, dtype=np.float32), np.arange(rows + 1)
    for others, columns in enumerate([[], against[:SINGLY], against[:IN_PAIRS]]):
        most = max(2, round((rows / ROWS_A_CELL) ** (1 / (1 + others))))
        merged = _merging(target, most)
        width = merged[-1] + 1
        chances = pooled @ np.eye(width, dtype=np.float32)[merged]
        for crossed in itertools.combinations([_merging(c, most)[c.levels] for c in columns], others):
            context = np.zeros(rows, dtype=np.int64)
            for levels in crossed:
                context = context * (levels.max() + 1) + levels
            sums = csc_array((ones, context, pointers), shape=(context.max() + 1, rows)) @ chances
            yield _Table(context * width, merged[target.levels], sums.ravel())


def _merging(column: Observed, most: int) -> Ints:
    """What each level becomes when a number has at most so many, besides missing."""
    levels = np.arange(column.levels.max() + 1)
    return levels if column.score is None or levels[-1] <= most else -(-levels * most // levels[-1])
