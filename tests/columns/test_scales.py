import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cohortsmith.columns.grid import DAY, Grid
from cohortsmith.columns.histograms import Tally
from cohortsmith.columns.scales import Scales

seeded = settings(derandomize=True, deadline=None, max_examples=60, database=None)


def redrawn(values, subjects=None, times=20):
    values = np.asarray(values, dtype=float)
    scales = Scales.of(values, np.arange(len(values)) if subjects is None else subjects, 32, 5)
    groups = np.zeros(len(values) * times, dtype=np.int64)
    classes = scales.encode(np.tile(values, times), groups)
    return scales.decode(classes, groups, np.random.default_rng(0).random(len(groups)))


@seeded
@given(st.lists(st.integers(-(10**6), 10**6), min_size=10, max_size=300), st.sampled_from([1, 10, 100]))
def test_draws_keep_the_rounding_and_the_range_that_five_subjects_reach(whole, zoom):
    values = np.sort(whole) / zoom
    drawn = redrawn(values)
    assert values[4] <= drawn.min() and drawn.max() <= values[-5]
    assert np.allclose(drawn * zoom, np.rint(drawn * zoom), rtol=0, atol=1e-6)


def test_one_subject_with_many_rows_counts_once():
    values = np.append(np.arange(20), np.full(50, 1000))
    subjects = np.append(np.arange(20), np.full(50, 99))
    tally = Tally.of(values.astype(float), subjects, 5)
    assert (tally.floor, tally.ceiling) == (4, 16)
    assert redrawn(values, subjects).max() <= 16


def test_no_donors_number_is_drawn():
    values = np.random.default_rng(1).lognormal(size=500).round(8)
    assert not np.isin(redrawn(values), values).any()


def test_common_values_stay_exact_and_the_mean_holds():
    rng = np.random.default_rng(2)
    values = np.concatenate([np.zeros(3000), np.full(1000, 30), rng.lognormal(6, 1, 6000).round(2)])
    drawn = redrawn(values)
    assert (drawn == 0).mean() == 0.3 and (drawn == 30).mean() == pytest.approx(0.1, abs=1e-3)
    assert drawn.mean() == pytest.approx(values.mean(), rel=0.02)


def test_too_few_subjects_give_only_missing_values():
    assert np.isnan(redrawn([1, 2, 3, 4, 5, 6])).all()


def test_each_group_has_its_own_scale():
    tallies = {group: Tally.of(np.arange(50.0) + 1000 * group, np.arange(50), 5) for group in (3, 7)}
    scales, groups = Scales.fit(tallies, 8, 5), np.array([3, 7, 5])
    classes = scales.encode(np.array([3020.0, 7020.0, 5020.0]), groups)
    assert classes[0] == classes[1] and classes[2] == 0
    assert scales.decode(classes, groups, np.full(3, 0.5))[:2] == pytest.approx([3020, 7020], abs=10)


@pytest.mark.parametrize(
    ("days", "following"),
    [
        (["1950-01-01", "1950-03-01", "2020-02-01"], "2021-03-01"),
        (["1950-01-31", "1950-02-28", "2020-04-30"], "2021-02-28"),
        (["1950-07-01", "1961-07-01", "2020-07-01"], "2021-07-01"),
        (["2020-01-06", "2020-01-13", "2020-02-03"], "2021-02-15"),
        (["2020-01-06", "2020-01-07", "2020-02-03"], "2021-02-10"),
    ],
)
def test_a_calendar_grid_keeps_months_years_weeks_and_days(days, following):
    def seconds(dates):
        return np.array(dates, dtype="datetime64[D]").astype(float) * DAY

    grid = Grid.fit(seconds(days), np.ones(3), calendar=True)
    assert grid.at(grid.ceil(seconds(["2021-02-10"]))) == seconds([following])
