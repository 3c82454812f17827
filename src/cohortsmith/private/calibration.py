"""Fits weights by indirect inference (Gourieroux et al. 1993).

Clipping distorts a table. So histories are simulated and clipped in the same way, and the weights move until
their tables match the noisy ones.
"""

from collections.abc import Callable, Iterable, Mapping

import numpy as np

from cohortsmith.columns.arrays import Array, Floats
from cohortsmith.private.clipping import Cells, clipped
from cohortsmith.private.curator import Noisy
from cohortsmith.private.mechanisms import UNIT
from cohortsmith.private.shrinkage import CLEAR

# The variance of each table's normal prior.
PRIORS = {
    "times": 1,
    "gaps": 1,
    "tokens": 4,
    "chain": 4,
    "again": 9,
    "when": 1,
    "plan": 0.2,
    "attributes": 0.3,
}
PAIRS, PAIR_PRIOR = ("ever", "now", "succession"), 0.5
OVERLAPPING = {"when": 0.4, "plan": 0.35, "ever": 0.4, "now": 0.5, "succession": 0.4, "attributes": 0.5}
"""Steps are shorter where several weights act on one event."""


def calibrate(
    weights: dict[str, Array],
    noisy: Mapping[str, Noisy],
    simulate: Callable[[], Iterable[tuple[str, Cells]]],
    scale: float,
    rounds: int,
) -> None:
    """Changes the weights, which `simulate` draws with. Each of its subjects stands for `scale` people."""
    priors = {name: weights[name].copy() for name in noisy}
    for number in range(rounds):
        for name, cells in simulate():
            simulated = scale * clipped(cells) / UNIT
            if name != "again":
                simulated = _rescaled(simulated, noisy[name], None if name in PAIRS else 1)
            step = _step(
                noisy[name], simulated, scale, weights[name] - priors[name], PRIORS.get(name, PAIR_PRIOR)
            )
            if name in ("when", "plan"):  # How common a token is, is for the table "tokens" to say.
                step -= (step * simulated).sum(axis=0) / (simulated.sum(axis=0) + 1e-9)
            weights[name] += OVERLAPPING.get(name, 0.7) * min(1, 2.5 * (1 - number / rounds)) * step


def _rescaled(simulated: Floats, noisy: Noisy, axis: int | None) -> Floats:
    """To the noisy totals, where those are clear. The plan fixes them, so no weight could."""
    doubt = CLEAR * noisy.deviation * np.sqrt(simulated.size if axis is None else simulated.shape[axis])
    theirs, ours = (
        np.maximum(each.sum(axis, keepdims=True), 0) + doubt for each in (noisy.counts, simulated)
    )
    return simulated * theirs / ours


def _step(noisy: Noisy, simulated: Floats, scale: float, moved: Floats, variance: float) -> Floats:
    """Gauss-Newton for each weight alone. A cell that is plainly too low goes by its log ratio."""
    noise, floor = noisy.deviation**2 + (1 + scale) * simulated / 4, scale / 8
    plain = np.maximum(noisy.counts - CLEAR * noisy.deviation, simulated) + floor
    slope = np.sqrt(plain * (simulated + floor))
    variances = variance + moved**2 / 2  # Student's t, under which a weight that has gone far may go on.
    step = (slope * (noisy.counts - simulated) / noise - moved / variances) / (
        slope**2 / noise + 1 / variances
    )
    return np.clip(step, -1.5, 1.5)
