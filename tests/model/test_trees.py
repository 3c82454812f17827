from itertools import combinations

import numpy as np
import pytest
from scipy.special import expit
from scipy.stats import chi2_contingency

from cohortsmith.columns.scales import Scales
from cohortsmith.columns.variables import Categorical, Numeric
from cohortsmith.columns.vocabulary import Vocabulary
from cohortsmith.model.plan.draws import pick, shrunk, stratified_uniforms
from cohortsmith.model.plan.planner import Planner
from cohortsmith.model.plan.plans import Plans
from cohortsmith.parallel import Threads


def redrawn(dates=(), **columns):
    """Fit the trees to integer categories and float numbers, and draw as many rows."""
    count = len(next(iter(columns.values())))
    real, variables, zeros = Plans(count, {}, {}, {}), [], np.zeros(count, dtype=np.int64)
    for slot, values in columns.items():
        if values.dtype.kind == "f":
            known = np.flatnonzero(np.isfinite(values))
            variables.append(Numeric(table="", slot=slot, scales=Scales.of(values[known], known, 96, 5)))
            real.classes[slot] = variables[-1].scales.encode(values, zeros)
            real.modelled[slot] = real.values[slot] = values
        else:
            vocabulary = Vocabulary(values=list(map(str, range(values.max() + 1))))
            variables.append(Categorical(table="", slot=slot, vocabulary=vocabulary))
            real.classes[slot] = values
    drawn = Planner.fit(variables, real, {date: {} for date in dates}, 0, Threads()).draw(
        count, np.random.default_rng(0)
    )
    return drawn.classes | drawn.values


def test_a_pick_is_the_class_that_its_uniform_falls_in():
    classes, within = pick(np.array([[0.25, 0, 0.75], [0, 1, 0]]), np.array([[0.125, 0.625], [0.0, 0.5]]))
    assert classes.tolist() == [[0, 2], [1, 1]]
    assert within == pytest.approx(np.array([[0.5, 0.5], [0, 0.5]]), abs=1e-6)


def test_each_stratum_gets_even_uniforms_that_no_other_draw_predicts():
    rng = np.random.default_rng(0)
    strata = rng.integers(10, size=5000)
    first, second = (stratified_uniforms(strata, rng) for _ in range(2))
    assert np.bincount(strata, first < 0.3) == pytest.approx(0.3 * np.bincount(strata), abs=1)
    assert chi2_contingency(np.histogram2d(first, second, 5)[0]).pvalue > 0.001


@pytest.mark.parametrize("seed", range(3))
def test_drawn_plans_follow_the_trees_joint_probabilities(seed):
    """Flags that are independent given many shared causes, which every step stratifies on alike."""
    rng, count = np.random.default_rng(seed), 6000
    causes = rng.integers(6, size=(6, count))
    pulls = (causes - 2.5).T @ (0.35 * 0.75 ** np.arange(6))
    flags = {f"flag{n}": (rng.random(count) < expit(pulls)).astype(int) for n in range(7)}
    drawn = redrawn(**{f"cause{n}": cause for n, cause in enumerate(causes)}, **flags)
    chances = expit(sum((drawn[f"cause{n}"] - 2.5) * 0.35 * 0.75**n for n in range(6)))
    residuals = np.array([drawn[name] - chances for name in flags])
    for size in (2, 3):
        products = [residuals[list(each)].prod(axis=0) for each in combinations(range(7), size)]
        assert max(abs(each.mean()) / each.std() for each in products) * count**0.5 < 4.5


def test_shrinking_keeps_a_clear_absence_and_fills_a_chance_one():
    assert shrunk(np.array([100.0, 0]), np.array([0.5, 0.5]), 10).tolist() == [1, 0]
    assert shrunk(np.array([100.0, 0]), np.array([0.5, 0.5]), 300).tolist() == [0.625, 0.375]
    assert shrunk(np.array([5.0, 0]), np.array([0.5, 0.5]), 5).tolist() == [0.75, 0.25]


def test_a_smooth_relation_of_two_columns_is_kept():
    rng = np.random.default_rng(0)
    weight, height = rng.normal(80, 12, 5000).round(1), rng.normal(1.7, 0.09, 5000).round(2)
    drawn = redrawn(weight=weight, height=height, bmi=(weight / height**2).round(1))
    assert np.corrcoef(drawn["bmi"], drawn["weight"] / drawn["height"] ** 2)[0, 1] > 0.98


def test_what_never_happens_is_not_drawn():
    rng = np.random.default_rng(1)
    sex, town = rng.integers(2, size=3000), rng.integers(150, size=3000)
    weeks = np.where((sex == 1) & (rng.random(3000) < 0.2), rng.integers(1, 40, 3000), np.nan)
    drawn = redrawn(sex=sex, town=town, county=town % 31, weeks=weeks)
    assert (drawn["county"] == drawn["town"] % 31).all()
    assert set(drawn["sex"][np.isfinite(drawn["weeks"])]) == {1}


def test_what_a_column_fixes_holds_for_subjects_who_are_alone_in_it():
    rng = np.random.default_rng(5)
    age, town = rng.integers(8, size=2000), rng.integers(300, size=2000)
    drawn = redrawn(age=age, town=town, county=town % 37)
    assert (drawn["county"] == drawn["town"] % 37).all()


def test_unrelated_columns_are_not_remembered():
    columns = {name: np.random.default_rng(seed).integers(8, size=1000) for seed, name in enumerate("abcde")}
    real, drawn = (set(zip(*side.values(), strict=True)) for side in (columns, redrawn(**columns)))
    assert len(real & drawn) / len(drawn) < 0.05  # Chance gives 1000 / 8**5, or 0.03.


def test_many_unrelated_columns_do_not_show_who_was_trained_on():
    """The attack adds up, over columns and pairs of them, how much commoner a row's cell is."""
    rng, shifts = np.random.default_rng(0), []
    for _ in range(2):
        members, others = rng.integers(3, size=(40, 300)), rng.integers(3, size=(40, 3000))
        drawn = np.array(list(redrawn(**{f"c{n}": column for n, column in enumerate(members)}).values()))
        scores = [0, 0]
        for a, b in combinations(range(40), 2):
            excess = np.bincount(3 * drawn[a] + drawn[b], minlength=9) - 300 / 9
            scores = [
                score + excess[3 * side[a] + side[b]]
                for score, side in zip(scores, (members, others), strict=True)
            ]
        shifts.append((scores[0].mean() - scores[1].mean()) / scores[1].std())
    assert np.mean(shifts) < 0.42  # Exact shares alone would give sqrt(80 / 300), or 0.52.


def test_dates_that_real_subjects_keep_in_order_stay_so():
    rng = np.random.default_rng(2)
    born = rng.integers(0, 3000, 1000).astype(float)
    drawn = redrawn(["born", "seen"], born=born, seen=born + rng.integers(0, 200, 1000))
    assert (drawn["seen"] >= drawn["born"]).all()


def test_a_unique_record_comes_back_hardly_more_often_for_having_been_trained_on():
    rng, shape = np.random.default_rng(3), (8, 6, 5, 30)
    chances = rng.gamma(0.6, size=np.prod(shape))  # Every combination has a rate of its own to learn.
    found = []
    for _ in range(8):
        trained, unseen = rng.choice(len(chances), (2, 12_000), p=chances / chances.sum())
        drawn = redrawn(**dict(zip("abcd", np.unravel_index(trained, shape), strict=True)))
        drawn = np.ravel_multi_index(list(drawn.values()), shape)
        unique = np.bincount([*trained, *unseen], minlength=len(chances)) == 1
        found.append([np.isin(side[unique[side]], drawn).mean() for side in (trained, unseen)])
    members, others = np.mean(found, axis=0)
    assert members < others + 0.06


def test_a_regression_on_a_few_hundred_rows_keeps_its_coefficients():
    rng = np.random.default_rng(4)
    age, dose, treated = (
        rng.normal(size=300).round(3),
        rng.normal(size=300).round(3),
        rng.integers(2, size=300),
    )
    real = {"age": age, "dose": dose, "treated": treated}
    real["outcome"] = (age - 0.5 * dose + treated + rng.normal(size=300) * 0.7).round(3)

    def coefficients(columns):
        *predictors, outcome = (columns[name] for name in real)
        return np.linalg.lstsq(np.column_stack([*predictors, np.ones(300)]), outcome)[0][:3]

    assert coefficients(redrawn(**real)) == pytest.approx(coefficients(real), rel=0.15)
