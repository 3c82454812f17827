"""Whether the release tells who was in the training data."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr, ndtri
from scipy.stats import rankdata

from cohortsmith.evaluation.privacy.attacks import ATTACKS
from cohortsmith.evaluation.privacy.excess import Flags, mean_excess, rate_excess, unexplained, worst_of
from cohortsmith.evaluation.privacy.results import Figure
from cohortsmith.evaluation.privacy.trial import Trial

FALSE_POSITIVES, FOUND_MARGIN = 0.01, 0.03
ENOUGH_TO_COUNT = 1000  # Holdout subjects, of whom ten then set the threshold.
SMD_MARGIN = 0.1
PARTITION_MARGIN = 0.2
RESAMPLES = 1000


def by_distance(trial: Trial) -> Figure | None:
    """The standardized mean difference of distances to the release: holdout less training.

    Unusual subjects are far from any data set, so it is adjusted for distances to other real subjects.
    """
    distances, member = trial.to_release, trial.member[trial.targets]
    spread = np.sqrt((distances[member].var() + distances[~member].var()) / 2)
    if not spread:
        return None
    beyond = unexplained(distances, np.nan_to_num(trial.to_real[0], posinf=0))
    figure = mean_excess(-beyond / spread, member, SMD_MARGIN)
    return replace(
        figure, observed=float(distances[member].mean()), expected=float(distances[~member].mean())
    )


def members_found(trial: Trial) -> Figure | None:
    """The share of members found at 1% false positives, beyond that 1%, by the best of several attacks.

    Members may score high or low: a release that avoids them gives them away too.
    """
    member = trial.member[trial.targets]
    scores = [own for attack in ATTACKS if (own := attack(trial)) is not None and np.ptp(own)]
    figures: list[Figure | None] = [_binormal(own, member) for own in scores]
    if np.count_nonzero(~member) >= ENOUGH_TO_COUNT:  # This also sees a few members who stand far out.
        figures += [_counted(side * own, member) for own in scores for side in (1, -1)]
    return worst_of(figures)


def _binormal(scores: NDArray[np.float64], member: Flags) -> Figure:
    """From the shift d in normal scores, as `Phi(|d| - 2.326)`. Unlike a count, it needs no large holdout."""
    normal = ndtri(rankdata(scores) / (len(scores) + 1))
    within = np.sqrt(np.var(normal - np.where(member, normal[member].mean(), normal[~member].mean())))
    shift = mean_excess(
        normal * np.sign(normal[member].mean() - normal[~member].mean()), member, FOUND_MARGIN
    )
    found = ndtr(np.array([shift.value, shift.low, shift.high]) / max(within, 0.1) + ndtri(FALSE_POSITIVES))
    value, low, high = map(float, (found - FALSE_POSITIVES) / (1 - FALSE_POSITIVES))
    return Figure(value, low, high, min(2 * shift.p_value, 1), FOUND_MARGIN, float(found[0]), FALSE_POSITIVES)


def _counted(scores: NDArray[np.float64], member: Flags) -> Figure | None:
    claimed = scores > np.quantile(scores[~member], 1 - FALSE_POSITIVES, method="higher")
    return rate_excess(claimed[member], claimed[~member], FOUND_MARGIN)


def by_partition(trial: Trial) -> Figure:
    """The gain in F1 from claiming everyone within a Hamming distance, at the worst distance."""
    setting, distances, member = trial.setting, trial.hamming, trial.member[trial.attacked]
    share = min(setting.training_subjects / setting.population, 0.99) if setting.population else 0.5
    random = trial.random()
    counts = [np.bincount(distances[side], minlength=distances.max() + 1) for side in (member, ~member)]
    resampled = [random.multinomial(side.sum(), side / side.sum(), RESAMPLES) for side in counts]
    value = float(_worst_gain(counts[0], counts[1], share))
    low, high = np.quantile(_worst_gain(resampled[0], resampled[1], share), [0.05, 0.95])
    pooled = counts[0] + counts[1]
    relabelled = random.multivariate_hypergeometric(pooled, int(member.sum()), 10 * RESAMPLES - 1)
    as_large = (_worst_gain(relabelled, pooled - relabelled, share) >= value - 1e-12).sum()
    p_value = float(as_large + 1) / (10 * RESAMPLES)
    return Figure(value, min(float(low), value), max(float(high), value), p_value, PARTITION_MARGIN)


def _worst_gain(members: NDArray[np.intp], others: NDArray[np.intp], share: float) -> NDArray[np.float64]:
    """From counts by distance on the last axis, weighted so that members are `share` of those tried."""
    true, false = (side.cumsum(axis=-1) / side.sum(axis=-1, keepdims=True) for side in (members, others))
    f1 = 2 * share * true / (share * true + (1 - share) * false + share)
    claim_all = 2 * share / (1 + share)
    return (f1.max(axis=-1) - claim_all) / (1 - claim_all)
