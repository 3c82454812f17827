"""Rules that nobody declared hold in the synthetic tables, even from a barely trained model."""

import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from support.dialysis import STAGES, drafted, register, tables_of

import cohortsmith
from cohortsmith.rules.finding.search import find_rules
from cohortsmith.rules.linking import link
from cohortsmith.study import Study

COURSE = ["patient_id", "course_no"]
SESSION = [*COURSE, "session_no"]


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    return drafted(register(tmp_path_factory.mktemp("rules") / "in").parent)


@pytest.fixture(scope="module")
def made(study):
    return tables_of(study)


def test_a_rows_columns_agree(made):
    people, courses = made["subjects"], made["courses"].merge(made["subjects"])
    assert np.allclose(people.bmi, people.weight / (people.height / 100) ** 2, atol=0.06)
    assert (people.filled_teeth <= people.teeth).all()
    assert (
        ((courses.start_date - courses.birth_date).dt.days / 365.25 - courses.age).between(-0.01, 1.01).all()
    )


def test_rows_belong_to_their_parent_through_composite_keys(made):
    sessions = made["sessions"].merge(made["courses"], on=COURSE, validate="m:1", suffixes=("", "_above"))
    assert len(sessions) == len(made["sessions"]) > 1_000
    assert (sessions.machine == sessions.machine_above).all()
    assert sessions.session_date.between(sessions.start_date, sessions.end_date).all()
    assert (sessions.groupby(COURSE).fee.transform("sum") == sessions.total_fee).all()
    readings = made["readings"].merge(sessions, on=SESSION, validate="m:1")
    assert len(readings) == len(made["readings"]) and not readings.duplicated([*SESSION, "vital"]).any()
    assert len(readings.drop_duplicates(SESSION)) == len(sessions)


def test_histories_keep_their_order_and_closed_days(made):
    courses = made["courses"].sort_values(["patient_id", "start_date"])
    before = courses.groupby("patient_id").shift()
    assert not (courses.start_date <= before.end_date).any()
    assert not (
        courses.stage.map(STAGES.index) <= before.stage.dropna().map(STAGES.index).reindex(courses.index)
    ).any()
    assert (made["sessions"].session_date.dt.weekday < 5).all()


def test_the_report_counts_each_rules_breaks_and_repairs(study, made):
    cohortsmith.report(study, study.parent / "run")
    report = json.loads((study.parent / "run/confidential/report.json").read_bytes())
    rules = {rule["name"]: rule for rule in report["evaluation"]["rules"]}
    assert rules["filled_teeth_not_above_teeth"]["real"] == {"hits": 0, "total": pytest.approx(320, abs=30)}
    assert not any(rule["synthetic"]["hits"] for rule in rules.values())
    assert {repair["rule"] for repair in report["making"]["repairs"]} & rules.keys()
    assert "filled_teeth is never above teeth" in (study.parent / "run/confidential/report.html").read_text()


def rules_in(rows: pd.DataFrame) -> set[str]:
    columns = {name: "number" if rows[name].dtype.kind in "if" else "category" for name in rows}
    study = Study.model_validate({"subjects": {"source": "unread.csv", "columns": columns}})
    return {
        rule.name for rule in find_rules(link(study, {"subjects": (pa.table(rows), np.arange(len(rows)))}))
    }


@pytest.mark.parametrize("seed", range(5))
def test_independent_columns_have_no_rules(seed):
    rng = np.random.default_rng(seed)
    size = rng.integers(50, 3_000)
    numbers = {f"n{place}": rng.lognormal(rng.normal(), 1, size).round(place % 3) for place in range(8)}
    kinds = {f"c{place}": rng.choice(list("abcdef"), size, p=rng.dirichlet([1] * 6)) for place in range(8)}
    assert not rules_in(pd.DataFrame(numbers | kinds))


@pytest.mark.parametrize(
    ("size", "dirt", "found"), [(1_000, 0, True), (1_000, 5, True), (1_000, 40, False), (15, 0, False)]
)
def test_a_rule_takes_enough_people_and_bears_a_little_dirt(size, dirt, found):
    rows = pd.DataFrame(np.random.default_rng(0).integers(900, size=(size, 3)), columns=["a", "b", "c"])
    rows["total"] = rows.sum(axis=1) + 300 * (rows.index < dirt)
    assert ("total_formula" in rules_in(rows)) == found


def test_a_rule_names_no_value_that_few_people_hold():
    rng = np.random.default_rng(0)
    sex, operation = rng.choice(["F", "M"], 2_000), rng.choice(["knee", "hip", "womb"], 2_000)
    operation[(sex == "M") & (operation == "womb")] = "hip"
    operation[np.flatnonzero(sex == "F")[:14]] = "rare"
    study = Study.model_validate(
        {"subjects": {"source": "s.csv", "columns": {"sex": "category", "op": "category"}}}
    )
    [rule] = find_rules(
        link(study, {"subjects": (pa.table({"sex": sex, "op": operation}), np.arange(2_000))})
    )
    assert rule.words == "op is never womb where sex is M"
