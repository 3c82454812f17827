"""What a table of counts can be trusted to say."""

import numpy as np

from cohortsmith.columns.arrays import Array, Ints

SURELY_SEEN = 6  # A cell expected this often is empty by chance once in 400 times.


def crossed(rows: Array, columns: Array, shape: tuple[int, int], weights: Array | None = None) -> Array:
    return np.bincount(rows * np.int64(shape[1]) + columns, weights, shape[0] * shape[1]).reshape(shape)


def normalized(weights: Array) -> Array:
    """Shares along the last axis."""
    totals = weights @ np.ones_like(
        weights, shape=(weights.shape[-1], 1)
    )  # Quicker than a sum of short rows.
    return weights / np.maximum(totals, np.float32(1e-30))


def structural_zeros(
    seen: Array, expected: Array, *, ordered: bool = False, least: float = SURELY_SEEN
) -> Array:
    """The empty cells that chance cannot explain.

    If the rows after the first are in order, as bands of age are, an empty run at either end is one cell.
    """
    empty = seen <= 1e-6
    zeros = empty & (expected >= least)
    for rows in (slice(1, None), slice(None, 0, -1)) if ordered else ():
        run = np.logical_and.accumulate(empty[rows])
        zeros[rows] |= run & ((expected[rows] * run).sum(axis=0) >= least)
    return zeros


def banned_traits(seen: Ints, holders: Array, shares: Array, least: float = SURELY_SEEN) -> Ints:
    """By class, as bits: the traits that none of its holders has, though their shares say that some would."""
    expected = holders[..., None] * shares >= least
    return (expected << np.arange(len(shares))).sum(axis=-1) & ~seen


def shrunk_ratios(seen: Array, expected: Array) -> Array:
    """Seen over expected, shrunk toward 1 by as much as chance explains their spread (empirical Bayes)."""
    excess = ((seen - expected) ** 2 / np.maximum(expected, 1)).sum() - np.count_nonzero(expected)
    variance = max(excess, 0) / max(expected.sum(), 1)
    return (1 + variance * seen) / (1 + variance * expected) * ~structural_zeros(seen, expected)
