"""Puts back what a tree misses: its steps and its shrinking both weaken relations.

One log-linear model has the tree's log probabilities as its offset. Its terms come in blocks, each with a
normal prior whose variance is estimated. A block that chance explains is left out, and remembers nobody.
"""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.optimize import minimize
from scipy.special import ndtri

from cohortsmith.columns.arrays import Array, Floats, Ints
from cohortsmith.model.counts import crossed, normalized
from cohortsmith.model.plan.predictors import Observed

CLEAR = 2.5  # Standard errors by which a block's chi-squared must pass its degrees of freedom.
FEW_TERMS, MOST_FEW, FEW_CANDIDATES = 20, 16, 12
ROWS_A_TERM, SMALL_ROOM = 15, 6
MOST_VARIANCE = 25
LEAST_ITERATIONS, MOST_ITERATIONS, ITERATION_CELLS = 25, 120, 20_000_000
NEARNESS = np.array([1, 2, 3, 5, 9, 17])  # Edges between distances, in classes.


class _Block(NamedTuple):
    column: str
    terms: sparse.csr_array
    """[terms, the column's bins * the target's]"""


def calibration(
    columns: Mapping[str, Observed], target: Observed, offset: Array, candidates: int
) -> dict[str, Array]:
    """For some of the columns, logits [its bins, the target's] to add to the log of `offset` [rows, bins].

    The columns are the best of so many candidates. The more those are, the clearer a block must be.
    """
    clear = CLEAR * (1 + np.log(max(candidates / FEW_CANDIDATES, 1)))
    # A large cohort can afford each column's main effect, clear or not. Many weak ones add up.
    room = len(offset) / (ROWS_A_TERM * max(candidates, FEW_CANDIDATES)) - SMALL_ROOM
    shares = np.bincount(target.bins, minlength=offset.shape[1]) / len(offset)
    blocks, variances, information, few = list[_Block](), list[Floats](), list[Floats](), 0
    for name, column in columns.items():
        seen = crossed(column.bins, target.bins, (column.bin_count, len(shares))).ravel()
        expected = (_indicators([column]).T @ offset).ravel()
        independent = np.outer(np.bincount(column.bins, minlength=column.bin_count), shares).ravel()
        for place, terms in enumerate(_terms(column, target)):
            # A few terms cost little to fit in full, so a clear relation gets them however near the tree is.
            variance = (
                _variance(terms, seen, independent, clear)
                if terms.shape[0] <= FEW_TERMS and few < MOST_FEW
                else 0
            )
            few += variance > 0
            if not (variance or place) and (freedom := _freedom(column) * _freedom(target)) <= room:
                variance, room = MOST_VARIANCE, room - freedom
            if variance := MOST_VARIANCE if variance else _variance(terms, seen, expected, clear):
                blocks.append(_Block(name, terms))
                variances.append(np.full(terms.shape[0], variance))
                information.append(terms.power(2) @ expected)
    if not blocks:
        return {}
    names = list(dict.fromkeys(block.column for block in blocks))
    # The intercept is a column of one class.
    used = [
        *(columns[name] for name in names),
        Observed(np.zeros(len(offset), dtype=np.int64), 1, np.zeros(1, dtype=np.int64)),
    ]
    by_column = [sparse.vstack([block.terms for block in blocks if block.column == name]) for name in names]
    terms = sparse.block_diag([*by_column, sparse.eye_array(len(shares))], format="csr")
    precisions = np.append(1 / np.concatenate(variances), np.ones(len(shares)))
    scales = (np.append(np.concatenate(information), shares * len(offset)) + precisions) ** -0.5
    table = _fit(_indicators(used), terms, precisions, scales, target.bins, offset)
    *tables, intercept = np.split(table, np.cumsum([column.bin_count for column in used])[:-1])
    return dict(zip(names, [tables[0] + intercept, *tables[1:]], strict=True))


def _freedom(column: Observed) -> int:
    """Of its smoothest basis."""
    return column.bin_count - 1 if column.score is None else 1


def _terms(column: Observed, target: Observed) -> Iterator[sparse.csr_array]:
    """Blocks, the smoothest first: a number's normal score and its square, each level, and nearness."""
    if column.anchor:
        apart = np.subtract.outer(*[np.arange(1, target.size)] * 2)
        bands = np.pad(
            1 + len(NEARNESS) + np.sign(apart) * np.searchsorted(NEARNESS, np.abs(apart), "right"), (1, 0)
        )
        yield sparse.eye_array(2 * len(NEARNESS) + 2, format="csr")[1:, bands.ravel()]
        return
    for left in _bases(column, powers=1):
        for right in _bases(target, powers=2):
            yield sparse.kron(sparse.csr_array(left), sparse.csr_array(right), format="csr")


def _bases(column: Observed, powers: int) -> list[Array]:
    """Each is [terms, bins]."""
    counts = np.bincount(column.bins, minlength=column.bin_count)
    if column.score is None:
        return [np.eye(len(counts))[counts > 0]]
    middle = (np.cumsum(counts[1:]) - counts[1:] / 2) / max(int(counts[1:].sum()), 1)
    normal = np.append(0, ndtri(np.clip(middle, 1e-3, 1 - 1e-3)))
    scores = [(normal**power - normal**power @ counts / counts.sum())[None] for power in range(1, powers + 1)]
    levels = np.eye(column.pooling.max() + 1)[:, column.pooling]
    return [*scores, levels[levels @ counts > 0]]


def _variance(terms: sparse.csr_array, seen: Array, expected: Array, clear: float) -> float:
    """Of a block's weights, by the method of moments (DerSimonian and Laird 1986). 0 unless it is clear."""
    information, residuals = terms.power(2) @ expected, terms @ (seen - expected)
    # By the larger of the two spreads, so that a few rare subjects who coincide are not enough.
    spread = np.maximum(information, terms.power(2) @ seen) + 1e-9
    freedom = np.minimum(information, 1).sum()
    excess = (residuals**2 / spread).sum() - freedom
    return (
        min(excess / (information.sum() + 1e-9) * 2, MOST_VARIANCE)
        if excess > clear * np.sqrt(2 * freedom + 1e-9)
        else 0
    )


def _indicators(columns: list[Observed]) -> sparse.csr_array:
    """[rows, the bins of all columns]"""
    starts = np.cumsum([0, *(column.bin_count for column in columns)])
    bins = np.column_stack([column.bins for column in columns]) + starts[:-1]
    ends = np.arange(0, bins.size + 1, len(columns))
    return sparse.csr_array(
        (np.ones(bins.size, dtype=np.float32), bins.ravel(), ends), (len(bins), starts[-1])
    )


def tilted(probabilities: Array, logits: Array) -> Array:
    return normalized(probabilities * np.exp(np.clip(logits, -30, 30)))


def _fit(
    rows: sparse.csr_array,
    terms: sparse.csr_array,
    precisions: Floats,
    scales: Floats,
    target: Ints,
    offset: Array,
) -> Array:
    """The posterior mode by L-BFGS, on weights in units of `scales`."""
    taken = np.arange(len(target)), target

    def table(weights: Floats) -> Array:
        return (weights @ terms).reshape(-1, offset.shape[1]).astype(np.float32)

    def loss(scaled: Floats) -> tuple[float, Floats]:
        weights = scaled * scales
        residuals = tilted(offset, rows @ table(weights))
        value = precisions @ weights**2 / 2 - np.log(residuals[taken] + 1e-30).sum(dtype=float)
        residuals[taken] -= 1
        return value, (terms @ (rows.T @ residuals).ravel() + precisions * weights) * scales

    # A fit that stops early leaves relations weak, so a cheap one goes on longer.
    options = {
        "maxfun": int(np.clip(ITERATION_CELLS // offset.size, LEAST_ITERATIONS, MOST_ITERATIONS)),
        "gtol": 0.1,
    }
    return table(
        minimize(loss, np.zeros(len(scales)), jac=True, method="L-BFGS-B", options=options).x * scales
    )
