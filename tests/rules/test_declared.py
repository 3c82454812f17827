"""Rules and formulas that the study states."""

import numpy as np
import pandas as pd
import pytest
from support.dialysis import drafted, register, tables_of
from support.faults import generated, write_study

import cohortsmith

RULES = {
    "courses": {"rested": "date_diff('day', previous.end_date, start_date) >= 14"},
    "sessions": {"cheap_for_men": "subjects.sex = 'F' OR fee < 300"},
    "readings": {"no_oxygen_on_0": "parent.machine <> 'machine 0' OR vital <> 'oxygen'"},
}


def declare(study):
    for name, rules in RULES.items():
        study["events"][name]["rules"] = rules


@pytest.mark.slow
def test_declared_rules_read_the_previous_row_the_subject_and_the_parent(tmp_path):
    study = drafted(register(tmp_path / "in", 120).parent, declare)
    checked = {rule["name"]: rule["broken"] for rule in cohortsmith.check(study, tmp_path / "run")["rules"]}
    assert all(checked[name] > 5 for rules in RULES.values() for name in rules)
    made = tables_of(study)
    rest = made["courses"].start_date - made["courses"].groupby("patient_id").end_date.shift()
    sessions = made["sessions"].merge(made["subjects"])
    readings = made["readings"].merge(made["sessions"])
    assert rest.dt.days.min() >= 14
    assert sessions.fee[sessions.sex == "M"].max() < 300 < sessions.fee[sessions.sex == "F"].max()
    assert set(readings.machine[readings.vital == "oxygen"]) == {f"machine {n}" for n in range(1, 5)}


def flat(folder, rules, **settings):
    low = np.random.default_rng(0).integers(100, size=300)
    rows = {"low": low, "high": low + np.random.default_rng(1).integers(20, size=300)}
    subjects = {"source": "s.csv", "columns": {"low": "number", "high": "number"}, "rules": rules}
    return write_study(folder, {"subjects": subjects, **settings}, {"s.csv": rows})


@pytest.mark.parametrize(
    ("rules", "settings", "kept"),
    [({}, {}, True), ({"low_not_above_high": False}, {}, False), ({}, {"find_rules": False}, False)],
)
def test_a_found_rule_can_be_switched_off(tmp_path, rules, settings, kept):
    made = pd.read_csv(generated(flat(tmp_path, rules, **settings)) / "subjects.csv")
    assert len(made) == 300 and (made.low <= made.high).all() == kept


@pytest.mark.parametrize(
    ("condition", "cause"),
    [("low + 1", "true or false"), ("lwo > 1", "cannot be computed"), ("max(low) > 1", "cannot aggregate")],
)
def test_a_faulty_rule_is_named_before_any_training(tmp_path, condition, cause):
    with pytest.raises(cohortsmith.CohortsmithError, match=rf"subjects\.rules\.mine: .*{cause}"):
        cohortsmith.prepare(flat(tmp_path, {"mine": condition}), tmp_path / "run")
