"""Faults planted alone in fresh subjects reach the first screen, and sound subjects raise none."""

import numpy as np
import pandas as pd
import pytest
from statsmodels.stats.contingency_tables import StratifiedTable
from support import damage
from support.leaks import Tables

from cohortsmith.evaluation.findings.analyses import log_odds_ratio
from cohortsmith.evaluation.findings.search import Declared, search
from cohortsmith.reporting.findings import first_screen, sentence
from cohortsmith.reporting.grades import grade_undeclared

SIZE = 2000


def clinic(seed: int) -> Tables:
    """Weekday visits. Conditions follow age and sex, and lead to drugs. Each subject has a usual weight."""
    random = np.random.default_rng(seed)
    ids, age, female = np.arange(SIZE), random.integers(20, 90, SIZE), random.random(SIZE) < 0.5
    subjects = pd.DataFrame({"id": ids, "age": age, "sex": np.where(female, "f", "m")})
    start = pd.Timestamp("2020-01-06 09:00") + pd.to_timedelta(7 * random.integers(0, 104, SIZE), "D")

    def rows(event, code, who, week, **values):
        time = start + pd.to_timedelta(7 * week + random.integers(0, 5, SIZE), "D")
        return pd.DataFrame({"id": ids, "time": time, "event": event, "code": code, **values})[who]

    parts = [rows("condition", "pregnancy", female & (random.random(SIZE) < 0.3), 0)]
    for number in range(6):
        ill = random.random(SIZE) < age / (110 + 20 * number)
        parts.append(rows("condition", f"illness {number}", ill, 1 + number))
        parts += [
            rows(
                "drug",
                f"drug {number}",
                ill & (random.random(SIZE) < 0.8),
                week + number,
                days=10.0 + 5 * number,
            )
            for week in (10, 20)
        ]
    usual = random.normal(75, 12, SIZE)
    parts += [
        rows("measure", "weight", ids >= 0, week, value=usual + random.normal(0, 2, SIZE))
        for week in (8, 18, 28)
    ]
    return Tables(subjects, pd.concat(parts).sort_values(["id", "time"], ignore_index=True))


@pytest.fixture(scope="module")
def found(tmp_path_factory):
    folder = tmp_path_factory.mktemp("findings")
    halves = clinic(0).cohort(folder).samples(SIZE // 2, SIZE // 2, seed=0)
    return lambda tables: search(*halves, tables.cohort(folder), Declared(), seed=0)


@pytest.mark.parametrize("seed", range(1, 4))
def test_fresh_subjects_raise_no_finding_and_repeat_the_analyses(found, seed):
    sound = found(clinic(seed))
    assert sound.compared > 300 and not sound.worst
    assert grade_undeclared(sound.analyses) == "good"
    assert all(strength.kept == pytest.approx(1, abs=0.25) for strength in sound.strengths if strength.kept)


@pytest.mark.parametrize(
    "plant", [plant for plant in damage.DAMAGE if plant is not damage.baselines_unrelated]
)
def test_each_fault_is_named_on_the_first_screen(found, plant):
    shown = first_screen(found(plant(clinic(1), np.random.default_rng(0))).worst)
    assert {finding.kind for finding in shown} & damage.DAMAGE[plant]


def test_a_broken_rule_is_put_in_the_datas_own_words(found):
    [worst, *_] = found(damage.code_in_the_wrong_sex(clinic(1), None)).worst
    assert worst.is_rule and worst.grade == "poor"
    assert sentence(worst).startswith("code pregnancy in subjects with sex m: 0 of")


def test_lost_relations_are_measured_and_fail_the_analyses(found):
    lost = found(damage.codes_of_others(clinic(1), np.random.default_rng(0)))
    assert {each.kind: each.kept for each in lost.strengths}["Codes of one subject"] < 0.2
    assert lost.analyses.synthetic.repeated < lost.analyses.floor.repeated - 0.25
    assert grade_undeclared(lost.analyses) == "poor"


@pytest.mark.parametrize("seed", range(3))
def test_the_odds_ratio_agrees_with_statsmodels(seed):
    random = np.random.default_rng(seed)
    strata = random.integers(4, size=600)
    exposed = random.random(600) < 0.2 + 0.15 * strata
    outcome = random.random(600) < 0.1 + 0.1 * strata + 0.2 * exposed
    theirs = StratifiedTable(
        [pd.crosstab(exposed[strata == own], outcome[strata == own]).to_numpy() for own in range(4)]
    )
    ours = log_odds_ratio(exposed, outcome, np.ones(600, dtype=bool), strata)
    assert ours == pytest.approx((theirs.logodds_pooled, theirs.logodds_pooled_se))


def test_a_code_twice_at_one_time_is_found(found):
    sound = clinic(1)
    doubled = pd.concat([sound.events, sound.events[sound.events.code == "illness 0"][::9]])
    assert found(Tables(sound.subjects, doubled)).worst[0].text.startswith("code illness 0 twice at one time")
