"""Single measures, on records small enough to work out on paper."""

import numpy as np
import pytest
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist

from cohortsmith.evaluation.privacy import disclosure, membership, neighbours
from cohortsmith.evaluation.privacy.neighbours import Index, mismatches
from cohortsmith.evaluation.privacy.records import Records
from cohortsmith.evaluation.privacy.roles import Roles
from cohortsmith.evaluation.privacy.spaces import MAX_DIMENSIONS, as_classes, as_points
from cohortsmith.evaluation.privacy.trial import Setting, Trial
from cohortsmith.evaluation.summaries import Feature
from cohortsmith.parallel import Threads


def records(rows) -> Records:
    values = np.array(rows, dtype=np.float32)
    digest = np.array([hash(tuple(row)) % 2**63 for row in values.tolist()], dtype=np.uint64)
    zeros, nothing = np.zeros_like(digest), csr_array((len(rows), 0))
    digests, arrays = (digest, digest, zeros, zeros), (values, values, values.astype(np.uint8))
    return Records(np.arange(len(rows)), *digests, *arrays, nothing, nothing, nothing, zeros > 0)


def trial(members, others, release, population=None) -> Trial:
    """The first column is the quasi-identifier, and the second is sensitive."""
    count = len(members) + len(others)
    setting = Setting(
        Roles([0], [1]), [True] * 2, [0, 1], [False] * 2, 2, count, len(members), population, Threads(1), 0
    )
    return Trial(records(members + others), np.arange(count) < len(members), records(release), 100, setting)


@pytest.mark.parametrize("inside", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_blocked_search_agrees_with_all_pairs(monkeypatch, seed, inside):
    monkeypatch.setattr(neighbours, "REFERENCES_A_BLOCK", 16)
    monkeypatch.setattr(neighbours, "QUERIES_A_BLOCK", 7)
    random = np.random.default_rng(seed)
    indexed = records(random.integers(0, 5, (150, 3)))
    queries = indexed if inside else records(random.integers(0, 6, (60, 3)))
    pairs = cdist(queries.points, indexed.points)
    if inside:
        np.fill_diagonal(pairs, np.inf)
    for count in (1, 2):
        found = Index.of(indexed).nearest(
            queries, np.arange(len(queries)), Threads(2), count=count, inside=inside
        )
        np.testing.assert_allclose(found, np.sort(pairs)[:, :count], atol=1e-5)


def test_hamming_distances_do_not_overflow():
    assert mismatches(np.zeros((1, 300), np.uint8), np.ones((300, 1), np.uint8)).tolist() == [[300]]


def test_numbers_fall_in_twenty_bins_and_missing_in_its_own():
    real = np.append(np.arange(200), np.nan).astype(np.float32)[:, None]
    assert np.unique(as_classes(real, real, [False]), return_counts=True)[1].tolist() == [10] * 20 + [1]


def test_wide_data_is_folded_and_keeps_its_distances():
    features = [Feature("", "baseline", tuple("abcdefgh"))] * 200
    matrix = np.random.default_rng(0).integers(0, 8, (40, 200)).astype(np.float32)
    points = as_points(matrix, matrix, features)
    assert points.shape == (40, MAX_DIMENSIONS)
    differing = 200 * cdist(matrix, matrix, "hamming")
    assert cdist(points, points, "sqeuclidean").mean() == pytest.approx(differing.mean(), rel=0.05)


MEMBERS = [[1, 1], [1, 0], [2, 2], [3, 3], [4, 0], [5, 0], [6, 0], [7, 0]]


def test_published_risk_weighs_each_disclosure_by_its_group():
    # [1, 1] shares its group and [2, 2] is alone. [3, 9] teaches a wrong value, and [4, 0] the usual one.
    release = [[1, 1], [2, 5], [2, 2], [3, 9], [4, 0]]
    assert disclosure.published_risk(trial(MEMBERS, [], release)) == pytest.approx((1 / 2 + 1) / 8)


def test_a_larger_population_lowers_the_published_risk():
    risk = disclosure.published_risk(trial(MEMBERS, [], [[2, 2]], population=80))
    assert risk == pytest.approx(np.log(10) / 9 / 8)


def test_partition_takes_the_worst_distance():
    members, others = [[1, 1], [2, 2]], [[1, 9], [2, 9]]
    assert membership.by_partition(trial(members, others, members)).value == pytest.approx(1)
    assert membership.by_partition(trial(members, others, others)).value == pytest.approx(0)


def test_partition_weighs_members_by_their_share_of_the_population():
    members, others = [[1, 1], [2, 2]], [[8, 8], [9, 9]]
    f1, claim_all = 2 / 3, 2 * 0.1 / 1.1  # Half of the members are found, and nobody else.
    figure = membership.by_partition(trial(members, others, [[1, 1]], population=20))
    assert figure.value == pytest.approx((f1 - claim_all) / (1 - claim_all))


def test_smd_is_holdout_less_training_over_the_pooled_spread():
    figure = membership.by_distance(trial([[1, 0], [3, 0]] * 3, [[5, 0], [7, 0]] * 3, [[0, 0]]))
    assert (figure.observed, figure.expected, figure.value) == pytest.approx((2, 6, 4))
