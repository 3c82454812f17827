"""Conditional generation, tuning and the published preset."""

import pandas as pd
import pytest
import yaml
from support.hospital import candidate, hospital

import cohortsmith
from cohortsmith.model.generator import Generator
from cohortsmith.storage.files import locate
from cohortsmith.storage.run_folder import RunFolder


def test_a_filter_holds_for_every_subject_and_carries_what_goes_with_it(finished, own_run):
    cohortsmith.generate(finished / "study.yaml", own_run, subjects=500, where="died = 1 AND bmi < 30")
    chosen, everyone = (candidate(run)["subjects"] for run in (own_run, finished / "run"))
    assert len(chosen) == 500 and (chosen.died == 1).all() and (chosen.bmi < 30).all()
    assert chosen.age.mean() > everyone.age.mean() + 5


def test_supplied_baselines_come_back_in_order_with_histories_that_suit_them(finished, own_run, tmp_path):
    supplied = pd.DataFrame({"age": [25, 85] * 200, "region": ["north"] * 400})
    supplied.to_csv(tmp_path / "people.csv", index=False)
    cohortsmith.generate(finished / "study.yaml", own_run, baseline=tmp_path / "people.csv")
    tables = candidate(own_run)
    pd.testing.assert_frame_equal(tables["subjects"][["age", "region"]], supplied)
    deaths = tables["subjects"].groupby("age").died.mean()
    assert deaths[85] > deaths[25] + 0.1 and len(tables["stays"]) > 400


@pytest.mark.parametrize(
    ("asked", "cause"),
    [
        ({"where": "age > 200"}, "fewer than 1 subject in 1,000"),
        ({"where": "agee > 2"}, "agee"),
        ({"baseline": {"weight": [70]}}, r"column_order: \[weight\]"),
        ({"baseline": {"age": [50], "region": ["island"]}}, "unknown to the model"),
    ],
)
def test_an_impossible_request_is_refused_and_the_candidate_stays(finished, own_run, tmp_path, asked, cause):
    if "baseline" in asked:
        pd.DataFrame(asked["baseline"]).to_csv(tmp_path / "people.csv", index=False)
        asked = {"baseline": tmp_path / "people.csv"}
    with pytest.raises(cohortsmith.CohortsmithError, match=cause):
        cohortsmith.generate(finished / "study.yaml", own_run, **asked)
    assert len(candidate(own_run)["subjects"]) == 300


@pytest.mark.slow
def test_tuning_resumes_and_writes_settings_that_a_study_takes(finished, own_run):
    def trials():
        return sorted(own_run.glob("confidential/tuning/*/network/*.json"))

    cohortsmith.tune(finished / "study.yaml", own_run, trials=2)
    first = trials()
    found = cohortsmith.tune(finished / "study.yaml", own_run, trials=3)
    assert len(first) == 2 and len(trials()) == 3 and set(first) < set(trials())
    best = min(
        (yaml.safe_load(file.read_text()) for file in trials()), key=lambda trial: trial["score"] or 99
    )
    assert found["model"]["hidden"] == best["settings"]["hidden"]
    assert sorted(found["model"]["column_order"]) == ["age", "height", "region", "weight"]
    text = (finished / "study.yaml").read_text().partition("model:")[0]
    (finished / "tuned.yaml").write_text(text + (own_run / "confidential/tuned.yaml").read_text())
    assert (
        cohortsmith.train(finished / "tuned.yaml", own_run)["sizes"]["hidden"] == best["settings"]["hidden"]
    )


def test_tuning_out_of_time_keeps_the_studys_own_settings(finished, own_run):
    assert cohortsmith.tune(finished / "study.yaml", own_run, minutes=1e-6)["model"]["hidden"] == 64
    assert len(list(own_run.glob("confidential/tuning/*/network/*.json"))) == 1


@pytest.mark.slow
def test_the_published_preset_is_the_same_model_with_other_settings(tmp_path):
    study = hospital(tmp_path)
    study.write_text(
        study.read_text().partition("model:")[0] + "model: {preset: published, max_steps: 2, max_events: 12}"
    )
    trained = cohortsmith.train(study, tmp_path / "run")
    assert trained["sizes"] == {"hidden": 648, "layers": 1, "embedding": 29, "dropout": 0}
    assert trained["schedule"]["learning_rate"] == 8.98e-6 and not trained["schedule"]["cooling"]
    generator = Generator.load(RunFolder(locate(tmp_path / "run")).model)
    assert (
        generator.lstm.config.encoder.contexts.outliner.longest <= 12
        and not generator.lstm.config.terms.pairs
    )
    assert trained["schedule"]["optimizer"] == "adam"
    assert cohortsmith.generate(study, tmp_path / "run")["rows"]["stays"] > 0
