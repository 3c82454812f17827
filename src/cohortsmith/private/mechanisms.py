"""Noise and accounting, all from OpenDP. Its randomness is the system's, and no seed reaches it."""

from functools import cache
from math import ceil, sqrt
from typing import Any

import numpy as np

from cohortsmith.columns.arrays import Ints

UNIT = 1024  # One person, in the integers that noise is added to.
MOST_KEYS = 128  # Of one person, in one measurement.


@cache
def _opendp() -> Any:
    import opendp.prelude as dp

    dp.enable_features("contrib")
    return dp


def rho_of(epsilon: float, delta: float) -> float:
    """The largest zCDP budget that gives (epsilon, delta)."""
    low, high = 0.0, epsilon
    for _ in range(40):
        middle = (low + high) / 2
        profile = _opendp().c.make_zCDP_to_approxDP(_gaussian(middle)).map(UNIT)
        low, high = (middle, high) if profile.epsilon(delta) <= epsilon else (low, middle)
    return low


def deviation(rho: float) -> float:
    """Of the noise on a count, in people."""
    return sqrt(1 / (2 * rho)) * (1 + 1e-9)


@cache
def threshold(rho: float, delta: float, least: int) -> int:
    """The lowest that a noisy count must pass for its key to be released, in `UNIT`."""
    low, high = UNIT, ceil(UNIT * (1 + 40 * deviation(rho)))
    while high - low > 1:
        middle = (low + high) // 2
        spent = _thresholded(rho, middle).map((MOST_KEYS, UNIT, UNIT))[1]
        low, high = (low, middle) if spent <= delta else (middle, high)
    return max(high, ceil(UNIT * (least + 4 * deviation(rho))))


class Mechanisms:
    """Each takes statistics that one person changes by at most `UNIT`, in the norm that it names."""

    def counts(self, name: str, true: Ints, rho: float) -> Ints:
        """L2."""
        measurement = _gaussian(rho)
        assert measurement.map(UNIT) <= rho
        return np.array(measurement(true), dtype=np.int64)

    def keys(self, name: str, true: dict[str, int], rho: float, delta: float, least: int) -> dict[str, int]:
        """L2, over at most `MOST_KEYS` keys."""
        measurement = _thresholded(rho, threshold(rho, delta, least))
        spent = measurement.map((MOST_KEYS, UNIT, UNIT))
        assert spent[0] <= rho and spent[1] <= delta
        return dict(sorted(measurement(true).items())) if true else {}

    def best(self, name: str, true: Ints, rho: float, count: int) -> Ints:
        """The largest change in any score. Returns the places of about the highest."""
        dp = _opendp()
        space = dp.vector_domain(dp.atom_domain(T="i64")), dp.linf_distance(T="i64")
        scale = UNIT * deviation(rho / count)
        measurement = dp.m.make_noisy_top_k(*space, dp.zero_concentrated_divergence(), count, scale)
        assert measurement.map(UNIT) <= rho
        return np.array(measurement(true), dtype=np.int64)


def _gaussian(rho: float) -> Any:
    dp = _opendp()
    space = dp.vector_domain(dp.atom_domain(T="i64")), dp.l2_distance(T="i64")
    return dp.m.make_gaussian(*space, UNIT * deviation(rho))


def _thresholded(rho: float, threshold: int) -> Any:
    dp = _opendp()
    domain = dp.map_domain(dp.atom_domain(T=str), dp.atom_domain(T="i64"))
    metric = dp.l02inf_distance(dp.absolute_distance(T="i64"))
    return dp.m.make_gaussian_threshold(domain, metric, UNIT * deviation(rho), threshold)
