"""Better estimates from noisy counts. All of it is post-processing, and costs no privacy."""

import numpy as np

from cohortsmith.columns.arrays import Floats, Ints

CLEAR = 2.5  # Deviations by which a count must pass 0 to be believed.


def pooled(counts: Floats, deviation: float) -> tuple[Ints, Ints, Floats]:
    """Runs of bins that together are clear, from the highest bin outward: their first, last and count."""
    mode, runs = int(counts.argmax()), list[tuple[int, int, float]]()
    for places in (range(mode, len(counts)), range(mode - 1, -1, -1)):
        run: list[int] = []
        for place in places:
            run.append(place)
            if (total := counts[run].sum()) > CLEAR * deviation * len(run) ** 0.5:
                runs.append((min(run), max(run), total))
                run = []
    first, last, total = np.array(sorted(runs or [(0, len(counts) - 1, max(counts.sum(), deviation))])).T
    return first.astype(np.int64), last.astype(np.int64), total


def shrunk(counts: Floats, expected: Floats, deviation: float) -> Floats:
    """Toward what is expected, by empirical Bayes. A cell that is plainly far from it stays far."""
    residuals, noise = counts - expected, deviation**2
    spread = max((np.square(residuals) - noise).sum() / np.maximum(expected, 1e-9).sum(), 0) * expected
    kept = np.maximum(spread / (spread + noise), 1 - CLEAR**2 * noise / (np.square(residuals) + 1e-9))
    return np.maximum(expected + kept * residuals, 0)
