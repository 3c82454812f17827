"""A few trees for one column, each leaving out one fold of the rows."""

from collections.abc import Mapping

import numpy as np
from pydantic import BaseModel

from cohortsmith.columns.arrays import Array, Ints
from cohortsmith.model.counts import crossed
from cohortsmith.model.plan.predictors import MOST_CELLS, Features, Observed
from cohortsmith.model.plan.shrinking import Fold, shrunk_shares
from cohortsmith.model.plan.tree import Splits

FOLDS = 4
LEAST_LEAF_ROWS, MOST_LEAVES = 30, 512
LEAF_GROWTH = 0.35
MOST_SPLIT_ROWS = 60_000
SPLIT_QUANTILES = np.array([0.02, *np.arange(1, 10) / 10, 0.98])
MOST_INDICATORS = 24


class Tree(BaseModel, frozen=True):
    features: Features
    splits: Splits
    shares: Array
    """[nodes, classes]"""


def grow(
    columns: Mapping[str, Observed], target: Observed, counts: Array, rng: np.random.Generator
) -> tuple[list[Tree], Ints]:
    """The trees, and each row's leaf in the one that left it out, numbered across them."""
    ordered = target.score is not None
    indicators, summaries = _of_number(target, counts) if ordered else _of_category(target, counts, rng)
    limits = (
        _least_rows(counts, ordered=ordered),
        int(np.clip(MOST_CELLS // (4 * target.size), 2, MOST_LEAVES)),
    )
    fold_of = rng.permutation(len(target.classes)) % FOLDS
    features, folds, reached = list[Features](), list[Fold](), np.zeros_like(fold_of)
    for turn in range(FOLDS):
        inside = fold_of != turn
        rows = rng.permutation(np.flatnonzero(inside))[:MOST_SPLIT_ROWS]
        features.append(
            Features.fit({name: column[rows] for name, column in columns.items()}, summaries[rows])
        )
        matrix = features[-1].of(columns)
        seed = int(rng.integers(2**31))
        splits = Splits.fit(matrix[:, rows].T, indicators[target.classes[rows]], *limits, seed)
        leaves = splits.leaves(matrix)
        earlier_nodes = sum(len(fold.fitted) for fold in folds)
        reached[~inside] = earlier_nodes + leaves[~inside]
        fitted = splits.counts(leaves[inside], target.classes[inside], target.size)
        folds.append(Fold(splits, fitted, crossed(leaves[~inside], target.classes[~inside], fitted.shape)))
    parts = zip(features, folds, shrunk_shares(folds, counts, ordered=ordered), strict=True)
    return [Tree(features=own, splits=fold.splits, shares=shares) for own, fold, shares in parts], reached


def _least_rows(counts: Array, *, ordered: bool) -> int:
    """Leaves grow with the data and the classes, so that one subject's share of any count keeps falling."""
    share = counts[counts > 0] / counts.sum()
    variety = 1 if ordered else np.exp(-share @ np.log(share))
    return max(LEAST_LEAF_ROWS, int(LEAF_GROWTH * (counts.sum() * variety) ** 0.5))


def _of_number(target: Observed, counts: Array) -> tuple[Array, Array]:
    """What the splits predict, by class, and what the features predict, by row.

    Splits go by whether the number passes each of some quantiles, which sees its spread as well as its mean.
    """
    assert target.score is not None
    share = counts / counts.sum()
    middle = np.cumsum(share) - share / 2
    marks = middle[counts > 0][1:] if np.count_nonzero(counts) <= 16 else SPLIT_QUANTILES
    cuts = np.unique(middle[np.minimum(np.searchsorted(middle, marks), len(middle) - 1)])
    rank = (middle[target.classes] - 0.5) * 12**0.5
    return (middle[:, None] >= cuts) * 1.0, np.column_stack([target.score - target.score.mean(), rank])


def _of_category(target: Observed, counts: Array, rng: np.random.Generator) -> tuple[Array, Array]:
    """The same, from an indicator for each class and their leading directions."""
    share, seen = counts / counts.sum(), np.flatnonzero(counts)
    indicators = np.zeros((target.size, min(len(seen) - (len(seen) == 2), MOST_INDICATORS)))
    shape = len(seen), indicators.shape[1]
    # Random directions keep many classes about as far apart as an indicator each would.
    indicators[seen] = np.eye(*shape) if len(seen) <= MOST_INDICATORS else rng.normal(size=shape)
    centred = indicators - share @ indicators
    *_, directions = np.linalg.svd(centred * np.sqrt(share)[:, None], full_matrices=False)
    return indicators, (centred @ directions[: min(3, len(seen) - 1)].T)[target.classes]
