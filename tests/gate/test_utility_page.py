import pytest

from cohortsmith.evaluation.findings.results import Rate
from cohortsmith.gate.utility_page import rounded


@pytest.mark.parametrize("total", [40, 77, 200, 1000, 5000])
def test_a_few_real_subjects_read_the_same_as_none(total):
    assert len({rounded(Rate(hits, total), 5) for hits in range(10)}) == 1
    assert len({rounded(Rate(total - misses, total), 5) for misses in range(10)}) == 1


def test_steps_widen_as_groups_shrink_until_they_are_left_out():
    shown = [rounded(Rate(round(0.33 * total), total), 5) for total in (3000, 300, 100, 30)]
    assert shown == ["about 33%", "about 35%", "about 30%", None]
    assert rounded(Rate(0, 1000), 50) == "under 5%"
