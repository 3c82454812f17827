"""Takes the sampling noise out of a histogram. That noise is what tells who was in the sample."""

import numpy as np
from numpy.polynomial.hermite_e import hermevander
from scipy.special import ndtri

from cohortsmith.columns.arrays import Floats

DEGREES = range(2, 9)
VOID = 0.25  # Of the whole range.
SPIKE = 4  # Standard errors. A piece this far from the curve, such as a heap at 0, keeps its own count.


def smoothed(counts: Floats, widths: Floats) -> Floats:
    """Shares of adjoining pieces. Clusters on each side of a void are smoothed apart."""
    voids = np.flatnonzero(widths > VOID * widths.sum())
    runs = filter(len, np.split(np.arange(len(counts)), np.union1d(voids, voids + 1)))
    return (
        np.concatenate([counts[run].sum() * _shares(counts[run], widths[run]) for run in runs]) / counts.sum()
    )


def _shares(counts: Floats, widths: Floats) -> Floats:
    """From a density whose log is a polynomial in the normal score.

    This is Lindsey's method (Efron and Tibshirani 1996), with the degree chosen by BIC. Each count is then
    shrunk toward the curve by empirical Bayes, so detail that chance cannot explain stays.
    """
    if len(counts) < 2 * DEGREES[0] + 4:
        return counts / counts.sum()
    scores = ndtri((np.cumsum(counts) - counts / 2) / counts.sum())
    around = np.lib.stride_tricks.sliding_window_view(np.pad(counts / widths, 3, "reflect"), 7)
    usual = ~_stray(counts, np.median(around, axis=1) * widths)
    degrees = [degree for degree in DEGREES if 2 * degree + 4 <= usual.sum()]
    if not degrees:
        return counts / counts.sum()
    fits = (_fit(hermevander(scores, degree), counts, widths, usual) for degree in degrees)
    expected = min(fits, key=lambda fit: fit[0])[1]
    usual &= ~_stray(counts, expected)
    # The variance of the true ratios to the curve, beyond two standard errors of what chance gives.
    excess = ((counts - expected) ** 2 / np.maximum(counts, expected))[usual].sum() - usual.sum()
    variance = max(excess - 2 * np.sqrt(2 * usual.sum()), 0) / max(expected[usual].sum(), 1)
    shrunk = np.where(usual, expected * (1 + variance * counts) / (1 + variance * expected), counts)
    return shrunk / shrunk.sum()


def _stray(counts: Floats, expected: Floats) -> np.ndarray:
    return 2 * np.abs(np.sqrt(counts) - np.sqrt(expected)) > SPIKE


def _fit(design: Floats, counts: Floats, widths: Floats, rows: np.ndarray) -> tuple[float, Floats]:
    """A Poisson regression on some rows: its BIC, and what it expects of all."""
    own, seen, offset = design[rows], counts[rows], np.log(widths[rows])
    expected = seen
    for _ in range(8):
        working, root = np.log(expected) - offset + seen / expected - 1, np.sqrt(expected)
        weights = np.linalg.lstsq(own * root[:, None], working * root)[0]
        expected = np.exp(np.clip(own @ weights + offset, -10, 30))
    deviance = 2 * (seen * np.log(seen / expected) - seen + expected).sum()
    return deviance + len(weights) * np.log(len(seen)), np.exp(
        np.clip(design @ weights + np.log(widths), -10, 30)
    )
