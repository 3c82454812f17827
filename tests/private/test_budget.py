"""The ledger, the release, and what is refused."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.audit import register, study_in

import cohortsmith
from cohortsmith.private.clipping import Cells, Keys, clipped, clipped_keys
from cohortsmith.private.mechanisms import MOST_KEYS, UNIT, rho_of
from cohortsmith.storage.files import checksums, locate


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    study = study_in(folder := tmp_path_factory.mktemp("private"))
    study["events"]["codes"]["rules"] = {"births": "icd <> 'O800' OR subjects.sex = 'F'"}
    cohortsmith.run(study, folder / "run")
    return study, folder / "run"


def test_the_release_states_the_guarantee_and_holds_no_real_figure(released):
    release = released[1] / "release"
    assert {file.name for file in release.iterdir()} == {
        "subjects.csv",
        "visits.csv",
        "codes.csv",
        "DATA_CARD.md",
        "SHA256SUMS",
    }
    card, report = (
        (release / "DATA_CARD.md").read_text(),
        (released[1] / "confidential/report.html").read_text(),
    )
    for page in (card, report):
        assert (
            "differentially private, at epsilon 20 and delta 1e-06" in page
            and "Relations among events" in page
        )


def test_strong_relations_and_declared_rules_hold(released):
    people, visits, codes = (
        pd.read_csv(released[1] / f"release/{name}.csv") for name in ("subjects", "visits", "codes")
    )
    assert len(people) == pytest.approx(700, abs=60) and len(visits) == pytest.approx(2_100, rel=0.25)
    assert people.groupby("sex").weight.mean().diff()["M"] == pytest.approx(15, abs=6)
    codes, visits = codes.merge(visits).merge(people), visits.merge(people)
    assert set(codes.sex[codes.icd == "O800"]) == {"F"} and (codes.icd == "O800").mean() == pytest.approx(
        0.2, abs=0.08
    )
    assert not (visits.day > visits.until).any() and not (visits.day > visits.left.fillna("9")).any()


@pytest.mark.slow
def test_a_rerun_spends_nothing_and_a_change_needs_more_budget(released, tmp_path):
    study, run = released[0], shutil.copytree(released[1], tmp_path / "run")
    model, fits = checksums(locate(run / "confidential/model")), run / "confidential/ledger/fits.json"
    shutil.rmtree(run / "confidential/model")
    cohortsmith.generate(study | {"seed": 1}, run)
    assert checksums(locate(run / "confidential/model")) == model and len(json.loads(fits.read_text())) == 1
    with pytest.raises(cohortsmith.PrivacyError, match="would pass the budget"):
        cohortsmith.train(study | {"holdout": 0.1}, run)
    cohortsmith.train(study | {"holdout": 0.1, "privacy": {"epsilon": 24}}, run)
    assert sum(fit["rho"] for fit in json.loads(fits.read_text())) == pytest.approx(rho_of(24, 0.5e-6))


def flat(folder, **columns):
    study = study_in(folder, epsilon=2)
    subjects = {"source": folder / "people.csv", "id": "id", "person": "id", "columns": columns}
    return study | {"subjects": subjects, "events": {}}


def test_the_seed_does_not_fix_the_noise(tmp_path):
    for run in "ab":
        cohortsmith.train(flat(tmp_path, sex="category", weight="number"), tmp_path / run)
    assert checksums(locate(tmp_path / "a/confidential/model")) != checksums(
        locate(tmp_path / "b/confidential/model")
    )


def test_tables_that_the_budget_leaves_empty_are_named(tmp_path, capsys):
    tables = {name: [own if name != "codes" else own[:5]] for name, own in register().items()}
    rows = cohortsmith.generate(study_in(tmp_path, tables, epsilon=4), tmp_path / "run")["rows"]
    assert rows["visits"] and not rows["codes"]
    assert "No rows were made for codes:" in capsys.readouterr().err


def test_check_forecasts_what_is_lost_unless_it_is_declared(tmp_path):
    def lost(**settings):
        return cohortsmith.check(flat(tmp_path, weight={"type": "category"} | settings), tmp_path / "run")[
            "coarsened"
        ]["subjects"]

    assert lost()["weight"] > 0.9 and not lost(values=list(range(40, 120)))
    assert not (tmp_path / "run/confidential/ledger").exists()


def test_declared_values_and_bounds_are_kept_to(tmp_path):
    study = flat(
        tmp_path,
        sex={"type": "category", "values": ["F", "X"]},
        weight={"type": "number", "bounds": [60, 90]},
    )
    cohortsmith.generate(study, tmp_path / "run")
    made = pd.read_csv(tmp_path / "run/confidential/candidate/subjects.csv")
    assert set(made.sex.dropna()) - {"X"} == {"F", "(other)"} and made.weight.dropna().between(60, 90).all()


@pytest.mark.parametrize(
    ("call", "change", "cause"),
    [
        (cohortsmith.tune, {}, "not paid for"),
        (cohortsmith.check, {"privacy": {"epsilon": 0.01}}, "Nothing could be learnt"),
        (cohortsmith.train, {"privacy": {"epsilon": 0.01}}, "Nothing could be learnt"),
    ],
)
def test_what_cannot_be_paid_for_is_refused_before_any_is_spent(tmp_path, call, change, cause):
    with pytest.raises(cohortsmith.CohortsmithError, match=cause):
        call(flat(tmp_path, sex="category") | change, tmp_path / "run")
    assert not (tmp_path / "run/confidential/ledger").exists()


def test_nothing_but_the_private_model_reaches_the_release(tmp_path):
    study = flat(tmp_path, sex="category")
    (tmp_path / "theirs").mkdir()
    register()["people"][["id", "sex"]].to_csv(theirs := tmp_path / "theirs/subjects.csv", index=False)
    with pytest.raises(cohortsmith.CohortsmithError, match="released as they are"):
        cohortsmith.generate(study, tmp_path / "run", baseline=theirs)
    cohortsmith.evaluate(study, tmp_path / "run", synthetic=theirs.parent)
    with pytest.raises(cohortsmith.PrivacyError, match="another tool's tables"):
        cohortsmith.release(study, tmp_path / "run", accept_unproven=True)


def test_rho_is_as_published():
    assert [rho_of(epsilon, 1e-6) for epsilon in (1, 8)] == pytest.approx([0.0244, 1.052], rel=0.005)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(
    st.lists(st.tuples(st.integers(0, 3), st.integers(0, 299)), min_size=1, max_size=600),
    st.sampled_from([1, 2]),
)
def test_nobody_counts_for_more_than_one(entries, norm):
    person, cell = np.array(entries).T
    others, names = person > 0, list(map(str, range(300)))
    change = clipped(Cells(person, cell, (300,)), norm) - clipped(
        Cells(person[others], cell[others], (300,)), norm
    )
    assert np.linalg.norm(change, norm) <= UNIT and change.min() >= 0
    keys = pd.Series(clipped_keys(Keys(person, cell, names)), dtype=float)
    change = keys.sub(
        pd.Series(clipped_keys(Keys(person[others], cell[others], names)), dtype=float), fill_value=0
    )
    assert np.linalg.norm(change) <= UNIT and np.count_nonzero(change) <= MOST_KEYS
