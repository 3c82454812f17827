"""Ways to score how likely each target is to be a member.

The reference is the real subjects other than the target, members or not, so no score knows the answer.
"""

import numpy as np
from numpy.typing import NDArray
from xgboost import DMatrix, train

from cohortsmith.evaluation.privacy.excess import unexplained
from cohortsmith.evaluation.privacy.spaces import MISSING_CLASS
from cohortsmith.evaluation.privacy.trial import Trial

MOST_PAIRS, PAIRED_BINS = 300, 3  # In a two-way table, so many of a number's 20 bins make one.
PAIRED_CODES = 400
TREES, CLASSIFIED_CELLS = 60, 600_000

Scores = NDArray[np.float64]


def by_nearness(trial: Trial) -> Scores:
    """The distance to the release, for how isolated the target is."""
    isolation = np.nan_to_num(trial.to_real[0][:, 0], posinf=0)
    # Among subjects who are matched exactly, this ranks the most isolated first.
    offset = 0.01 * isolation.mean() or 1
    return -np.log((trial.to_release + offset) / (isolation + offset))


def by_tables(trial: Trial) -> Scores:
    """The log likelihood ratio of release to reference, summed over one- and two-way tables."""
    real, release = (np.ascontiguousarray(side.classes.T) for side in (trial.real, trial.release))
    steps = np.where(trial.setting.ordered, PAIRED_BINS, 1).astype(np.uint8)[:, None]
    coarse = [np.where(side == MISSING_CLASS, side, side // steps) for side in (real, release)]
    pairs = trial.random().permutation(np.transpose(np.triu_indices(len(real), 1)))
    # Pairs of baseline columns first: outsiders know those best.
    pairs = pairs[np.argsort(pairs[:, 1] >= trial.setting.baseline_features, kind="stable")[:MOST_PAIRS]]
    score, rarity, size = np.zeros(len(trial.targets)), np.zeros(len(trial.targets)), _size(trial)
    singles = zip(real, release, strict=True)
    crossed = ([side[one].astype(np.uint16) << 8 | side[other] for side in coarse] for one, other in pairs)
    for tables in (singles, crossed):
        for ours, theirs in tables:
            cells = ours[trial.targets]
            others = np.bincount(ours)[cells] - 1
            score += _log_ratio(np.bincount(theirs, minlength=int(cells.max()) + 1)[cells], others, size)
            rarity += 1 / (others + 1)
    return unexplained(score, rarity[:, None])


def by_code_pairs(trial: Trial) -> Scores | None:
    """The same over the pairs of codes that a target has, scaled so that long histories count no more."""
    real, release = (side.codes[:, :PAIRED_CODES].astype(np.float32) for side in (trial.real, trial.release))
    if not real.nnz:
        return None
    others, released = np.maximum((real.T @ real).toarray() - 1, 0), (release.T @ release).toarray()
    own = real[trial.targets].toarray()
    score, rarity = (
        ((own @ table) * own).sum(axis=1)
        for table in (_log_ratio(released, others, _size(trial)), 1 / (others + 1))
    )
    spread = np.sqrt(rarity) + 1e-6
    return unexplained(score / spread, np.column_stack([spread, own.sum(axis=1)]))


def by_classifier(trial: Trial) -> Scores | None:
    """Boosted trees tell the release from half of the real people, and score the other half."""
    random, real, release = trial.random(), trial.real.classes, trial.release.classes
    people, person = np.unique(trial.real.person, return_inverse=True)
    fold, scores = (random.permutation(len(people)) % 2)[person], np.zeros(len(trial.targets))
    most = min(trial.searched, CLASSIFIED_CELLS // real.shape[1])
    settings = {"objective": "binary:logistic", "max_depth": 6, "nthread": 1, "seed": trial.setting.seed}
    for scored in (0, 1):
        theirs = release[random.permutation(len(release))[:most]]
        ours = real[random.permutation(np.flatnonzero(fold != scored))[:most]]
        labels, chosen = np.arange(len(theirs) + len(ours)) < len(theirs), fold[trial.targets] == scored
        if not (len(ours) and chosen.any()):
            return None
        trees = train(settings, DMatrix(np.vstack([theirs, ours]), labels, nthread=1), TREES)
        margins = trees.inplace_predict(real[trial.targets[chosen]], predict_type="margin")
        scores[chosen] = margins - margins.mean()
    return scores


def _size(trial: Trial) -> float:
    return len(trial.release) / len(trial.real)


def _log_ratio(released: np.ndarray, others: np.ndarray, size: float) -> np.ndarray:
    return np.log((released / size + 1) / (others + 1))


ATTACKS = by_nearness, by_tables, by_code_pairs, by_classifier
