"""Random draws that come out closer to their probabilities than independent ones do."""

import numpy as np

from cohortsmith.columns.arrays import Array, Floats, Ints
from cohortsmith.model.counts import SURELY_SEEN

LONE = 2


def stratified_uniforms(strata: Ints, rng: np.random.Generator) -> Floats:
    """Latin hypercube sampling (McKay et al. 1979): a stratum's n rows get one uniform from each nth of 0..1.

    Which row gets which is shuffled at every call, so a row's draws are independent of each other.
    """
    shuffled = rng.permutation(len(strata))
    order = shuffled[np.argsort(strata[shuffled], kind="stable")]
    starts = np.flatnonzero(np.diff(strata[order], prepend=-1))
    sizes = np.diff(starts, append=len(strata))
    ranks = np.arange(len(strata)) - np.repeat(starts, sizes)
    uniforms = np.empty(len(strata))
    uniforms[order] = (ranks + rng.random(len(strata))) / np.repeat(sizes, sizes)
    return uniforms


def pick(chances: Array, uniforms: Floats) -> tuple[Ints, Floats]:
    """Classes [rows, draws] from chances [rows, classes], and how far into its class each uniform fell."""
    rows, size = np.arange(len(chances))[:, None], chances.shape[1]
    reached = np.cumsum(chances, dtype=np.float64)  # Through all rows, so that one search serves them all.
    ends = reached[size - 1 :: size, None]
    totals = np.diff(ends, axis=0, prepend=0)
    targets = ends - totals * np.clip(1 - uniforms, 1e-8, 1 - 1e-8)
    places = np.searchsorted(reached, targets)
    classes = places - rows * size
    return classes, np.clip(1 - (reached[places] - targets) / chances[rows, classes], 0, 1 - 1e-9)


def shrunk(counts: Array, toward: Array, weight: float | Array) -> Array:
    """Shares along the last axis, pulled toward others as if by `weight` more rows.

    A class that should have shown up, and did not, stays impossible, unless the pull outweighs the rows. One
    that hardly did loses a row to the pull, so that no single subject leaves a mark.
    """
    rows = counts.sum(axis=-1, keepdims=True)
    lone = (counts > 0) & (counts <= LONE)
    possible = (counts > 0) | (rows * toward < SURELY_SEEN) | (rows < weight)
    weight = weight + lone.sum(axis=-1, keepdims=True, dtype=np.float32)
    blend = counts - lone + weight * toward * possible
    return blend / np.maximum(blend.sum(axis=-1, keepdims=True), 1e-30)
