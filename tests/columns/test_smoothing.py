import numpy as np
import pytest
from scipy.stats import norm

from cohortsmith.columns.smoothing import smoothed

TRUE = np.diff(norm.cdf(np.linspace(-2, 2, 41)))
TRUE /= TRUE.sum()
WIDTHS = np.ones(len(TRUE))


def sample(seed):
    return np.random.default_rng(seed).multinomial(1000, TRUE).clip(1).astype(float)


@pytest.mark.parametrize("seed", range(5))
def test_most_of_the_sampling_noise_goes(seed):
    counts = sample(seed)
    before, after = (
        ((shares - TRUE) ** 2).sum() for shares in (counts / counts.sum(), smoothed(counts, WIDTHS))
    )
    assert after < before / 2


def test_a_heap_stays():
    counts = sample(0)
    counts[10] = 300
    assert smoothed(counts, WIDTHS)[10] == pytest.approx(300 / counts.sum(), rel=0.05)


def test_clusters_on_each_side_of_a_void_keep_their_sizes():
    counts, widths = np.r_[sample(0), 5, 2 * sample(1)], np.r_[WIDTHS, 5000, 7 * WIDTHS]
    assert smoothed(counts, widths)[:40].sum() == pytest.approx(counts[:40].sum() / counts.sum())
