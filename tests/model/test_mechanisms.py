"""Each mechanism holds a figure. benchmarks/ablation.py shows that the figure is lost without it."""

from functools import cache

import pytest
from support.planted import MECHANISMS


@pytest.fixture(scope="module")
def tables_of(tmp_path_factory):
    return cache(lambda cohort: cohort(tmp_path_factory.mktemp(cohort.__name__)))


@pytest.mark.parametrize("name", MECHANISMS)
def test_planted_structure_is_kept(tables_of, name):
    mechanism = MECHANISMS[name]
    low, high = mechanism.bounds
    assert low <= mechanism.measure(**tables_of(mechanism.cohort)) <= high, mechanism.figure
