"""Copies of real subjects, or of parts of them, beyond the rate at which real people match each other.

That yardstick needs no holdout, so it also catches a tool that was trained on everyone.
"""

from dataclasses import replace

import numpy as np
from scipy import stats
from scipy.special import expit

from cohortsmith.columns.arrays import Floats
from cohortsmith.evaluation.privacy.excess import Flags, Z, census_excess, rate_excess, wilson, worst_of
from cohortsmith.evaluation.privacy.neighbours import occurrences
from cohortsmith.evaluation.privacy.records import Digests, Records, once_a_person
from cohortsmith.evaluation.privacy.results import Figure
from cohortsmith.evaluation.privacy.spaces import as_bits
from cohortsmith.evaluation.privacy.trial import Trial

MARGIN = 0.005  # At most. Copying may only double what chance gives, so that a match stays deniable.
RULED_OUT = 0.03  # A pass must rule out this share of copies, beyond as many again as chance gives.
NEAR, LEAST_NEAR_MARGIN = 1 / 3, 0.01
CROWDING_COLUMNS = 24
FITTED_CHANCE, ENOUGH_PAIRED = 0.3, 40
BITS_AN_EVENT, SPARE_BITS = 2, 16


def exact_copies(trial: Trial) -> Figure | None:
    """One match is proof enough, of a record with twice the information that chance could match."""
    real, release = trial.real, trial.release
    bits, crowding = _rarity(trial, real.digest)
    bits += BITS_AN_EVENT * real.events
    figure = _beyond_chance(real, real.digest, [bits, crowding], release.digest)
    shared = bits[occurrences(real.digest, real.digest) > 1].max(initial=0)
    too_long = bits > max(2 * shared, 2 * np.log2(len(real) * len(release)) + SPARE_BITS)
    if copied := np.count_nonzero(occurrences(real.digest[too_long], release.digest)):
        share = copied / min(len(real), len(release))
        figure = figure if figure and figure.value > share else Figure(share, share, share, 0, 0, share, 0)
        return replace(figure, p_value=0, margin=0)
    return figure


def baseline_copies(trial: Trial) -> Figure | None:
    real = trial.real
    if not (real.events.any() and trial.setting.compared):
        return None
    return _beyond_chance(real, real.baseline, _rarity(trial, real.baseline), trial.release.baseline)


def code_set_copies(trial: Trial) -> Figure | None:
    real, release = trial.real.codes, trial.release.codes
    if not real.nnz:
        return None
    weights = trial.random().integers(2**63, size=real.shape[1], dtype=np.uint64)
    digests, (rows, codes) = real @ weights, real.nonzero()
    others = real.sum(axis=0)[codes] - occurrences(digests, digests)[rows]
    bits = np.bincount(rows, -np.log2((others + 0.5) / len(digests)), len(digests))
    return _beyond_chance(trial.real, digests, [bits, np.log1p(bits)], release @ weights)


def history_copies(trial: Trial) -> Figure | None:
    """Whole histories whatever their measured values, and runs of events with theirs."""
    real, release = trial.real, trial.release
    if not real.events.any():
        return None
    whole = _beyond_chance(real, real.history, [np.log(real.events + 1.0)], release.history)
    return worst_of([whole, _copied_runs(real, release)])


def near_copies(trial: Trial) -> Figure | None:
    """Near is judged by the ratio of the distances to the two nearest real subjects.

    A noisy copy of a rich record has a ratio well over a third, yet one that real subjects hardly
    reach. So for isolated subjects the limit widens until it takes in 1 real subject in 200.
    """
    real, release = trial.to_real
    isolated = np.median(real[:, 1])
    apart = real[real[:, 1] > isolated]
    wider = np.quantile(apart[:, 0] / apart[:, 1], 0.005, method="lower") if len(apart) else NEAR
    ours, theirs = (
        first < np.where(second > isolated, max(wider, NEAR), NEAR) * second
        for first, second in (real.T, release.T)
    )
    chance = wilson(ours, z=2.3263)[1]
    figure = rate_excess(theirs, ours, float(np.clip(chance, LEAST_NEAR_MARGIN, RULED_OUT)))
    return figure and replace(figure, ruled_out=RULED_OUT + chance)


def rare_values(trial: Trial) -> Figure | None:
    """Of subjects who hold a rare value, the share who find it in the release."""
    holders = np.flatnonzero(trial.real.rare.sum(axis=1))
    found = trial.real.rare[holders] @ (trial.release.rare.sum(axis=0) > 0)
    return census_excess(*trial.sides(found, holders), margin=0) if found.any() else Figure(0, 0, 0, 1, 0)


def _rarity(trial: Trial, digests: Digests) -> list[Floats]:
    """Each real baseline's information were its columns independent, and how crowded its surroundings are.

    Neither counts the subjects with the same digest, or records would seem common for being paired.
    """
    columns, same = as_bits(trial.real.columns[:, trial.setting.compared]).T, occurrences(digests, digests)
    parts = columns * (trial.random().integers(2**63, size=(len(columns), 1), dtype=np.uint64) | np.uint64(1))
    bits, nearby, whole = np.zeros(len(same)), np.zeros(len(same)), parts.sum(axis=0)
    for place, column in enumerate(parts):
        share = (occurrences(column, column) - same + 0.5) / len(same)
        bits -= np.log2(share)
        if place < CROWDING_COLUMNS:  # Those who differ in this column alone might have had its value.
            others = whole - column
            nearby += (occurrences(others, others) - same) * share
    return [bits, np.log(nearby + 0.01)]


def _beyond_chance(real: Records, digests: Digests, rarity: list[Floats], released: Digests) -> Figure | None:
    """Of the records that one person alone has, how many more recur in the release than in new people.

    By Good (1953), a new sample as large as the real one holds as many of them as there are real
    records held by exactly two people. The rarest are tested, since chance explains those least.
    """
    once = once_a_person(digests, real.person)
    holders, size = occurrences(digests[once], digests[once]), len(released) / len(once)
    rows, paired = once[holders <= 2], holders[holders <= 2] == 2
    if paired.all():
        return None
    telling, pairs, evidence = _telling(np.column_stack(rarity)[rows], paired, size)
    matched = occurrences(digests[rows[telling & ~paired]], released) > 0
    return _excess(matched, pairs, evidence, size)


def _telling(rarity: Floats, paired: Flags, size: float) -> tuple[Flags, float, float]:
    """The records to test, how many like them are paired, and how many pairs' worth of evidence says so.

    Pairs are few among the rarest, so their number is read from a logistic trend. The cut is where
    copies would stand out most against chance.
    """
    everyone = fitted = np.ones(len(paired), dtype=bool)
    if paired.sum() < ENOUGH_PAIRED:
        return everyone, float(paired.sum()), paired.sum() / 2
    design = np.column_stack([everyone, (rarity - rarity.mean(axis=0)) / (rarity.std(axis=0) + 1e-9)])
    for _ in range(2):  # The second time on the rarer records alone, since the trend may bend.
        weights, covariance = _logistic(design[fitted], paired[fitted])
        odds = np.exp(design @ weights)
        fitted = odds <= max(FITTED_CHANCE, np.sort(odds[paired])[ENOUGH_PAIRED - 1])
    order = np.flatnonzero(~paired)[np.argsort(odds[~paired])]
    expected, gradients = np.cumsum(odds[order]), np.cumsum(odds[order, None] * design[order], axis=0)
    variances = 2 * (gradients @ covariance * gradients).sum(axis=1) + 1e-12  # Twice, as records pair up.
    ends = np.flatnonzero(np.diff(odds[order], append=np.inf))
    cut = ends[np.argmax((ends + 1) ** 2 / (2 + size * expected[ends] + size**2 * variances[ends]))]
    telling = odds <= odds[order[cut]]
    return telling, max(expected[cut], paired[telling].sum() / 2), expected[cut] ** 2 / variances[cut]


def _logistic(design: Floats, outcome: Flags) -> tuple[Floats, Floats]:
    """Weights and their covariance, by Newton's method under a weak ridge."""
    weights, ridge = np.zeros(design.shape[1]), 0.1
    for _ in range(25):
        chance = expit(design @ weights)
        covariance = np.linalg.inv((design.T * chance * (1 - chance)) @ design + ridge * np.eye(len(weights)))
        weights += covariance @ ((outcome - chance) @ design - ridge * weights)
    return weights, covariance


def _copied_runs(real: Records, release: Records) -> Figure | None:
    """The same, with a subject matched when any run of theirs is."""
    rows, runs = real.runs.nonzero()
    held = np.unique(np.unique(real.person, return_inverse=True)[1][rows] << 32 | runs) % (1 << 32)
    holders, searched = (
        np.bincount(held, minlength=real.runs.shape[1]),
        real.runs[np.flatnonzero(real.searched)],
    )
    tested = searched @ (holders == 1)
    if not tested.any():
        return None
    matched = searched @ ((holders == 1) & (release.runs.sum(axis=0) > 0))
    paired = np.count_nonzero(searched @ (holders == 2))
    pairs = -tested.sum() * np.log1p(-min(paired / tested.sum(), 0.99))
    return _excess(matched[tested], pairs, paired / 2, release.events.sum() / real.events.sum())


def _excess(matched: Flags, pairs: float, evidence: float, size: float) -> Figure:
    """As a share of the smaller side. Chance is a negative binomial count, since its mean is estimated."""
    hits, tested = int(matched.sum()), len(matched)
    expected, shape = tested * -np.expm1(-size * (pairs + 1) / tested), evidence + 0.5
    chance, scale = stats.nbinom(shape, shape / (shape + expected)), max(tested * min(size, 1), 1e-9)
    spread = Z * expected / shape**0.5
    value = (hits - expected) / scale
    low = value - np.hypot(hits - (stats.gamma.ppf(0.05, hits) if hits else 0), spread) / scale
    high = min(value + np.hypot(stats.gamma.ppf(0.95, hits + 1) - hits, spread) / scale, (hits + 3) / scale)
    margin = min(chance.ppf(0.99) / scale, MARGIN)
    figures = value, low, high, chance.sf(hits - 1), margin, hits / tested, expected / tested
    return Figure(*map(float, (*figures, RULED_OUT + (expected + spread) / scale)))
