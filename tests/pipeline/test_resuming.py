"""What a second run redoes, and what a killed one leaves."""

import hashlib
import subprocess
import sys

import pandas as pd
import pytest
import yaml
from support.hospital import candidate

import cohortsmith

STAGES = ("prepared", "model", "candidate")
DIES = """
import os, signal, sys, cohortsmith
from unittest import mock
import pkgutil

study, out, target, survives = sys.argv[1:]
real, calls = pkgutil.resolve_name(target), []

def dying(*arguments):
    calls.append(real(*arguments))
    if len(calls) > int(survives):
        os.kill(os.getpid(), signal.SIGKILL)

with mock.patch(target, dying):
    cohortsmith.generate(study, out)
"""


def stamps(run):
    return {stage: (run / "confidential" / stage / "manifest.json").stat().st_mtime_ns for stage in STAGES}


def assert_same_tables(one, other):
    assert candidate(one).keys() == candidate(other).keys()
    for name, rows in candidate(one).items():
        pd.testing.assert_frame_equal(rows, candidate(other)[name])


@pytest.mark.slow
def test_a_killed_run_leaves_no_table_and_resumes_to_the_same_ones(finished, tmp_path, capfd):
    study, run = finished / "study.yaml", tmp_path / "run"
    for target, survives, left in (
        ("cohortsmith.preparation.histories.write_file", 0, []),
        ("cohortsmith.training.process_group.SingleProcess.save_checkpoint", 1, ["prepared"]),
        ("cohortsmith.sources.write", 1, ["model", "prepared", "rules"]),
    ):
        died = subprocess.run([sys.executable, "-c", DIES, study, run, target, str(survives)])
        assert died.returncode == -9
        assert sorted(file.parent.name for file in run.glob("confidential/*/manifest.json")) == left
        assert not list(run.glob("confidential/candidate/*"))
        assert bool(list(run.glob("confidential/checkpoints/*/*"))) == (left == ["prepared"])
    cohortsmith.generate(study, run)
    assert_same_tables(run, finished / "run")
    assert not (run / "confidential/scratch").exists()


@pytest.mark.parametrize(
    ("old", "new", "redone"),
    [
        ("seed: 3", "seed: 3  # as before", []),
        ("pow(height / 100, 2), 1)", "pow(height / 100, 2), 0)", ["candidate"]),
        ("seed: 3", "seed: 4", ["model", "candidate"]),
        ("holdout: 0", "holdout: 0.1", ["prepared", "model", "candidate"]),
    ],
)
@pytest.mark.slow
def test_a_changed_study_redoes_only_the_stages_it_affects(finished, own_run, old, new, redone):
    before, text = stamps(own_run), (finished / "study.yaml").read_text()
    assert old in text
    (finished / "changed.yaml").write_text(text.replace(old, new))
    cohortsmith.generate(finished / "changed.yaml", own_run)
    assert [stage for stage, stamp in stamps(own_run).items() if stamp != before[stage]] == redone


def test_another_seed_gives_other_tables_and_the_first_comes_back(finished, own_run):
    cohortsmith.generate(finished / "study.yaml", own_run, seed=9)
    assert not candidate(own_run)["subjects"].equals(candidate(finished / "run")["subjects"])
    cohortsmith.generate(finished / "study.yaml", own_run)
    assert_same_tables(own_run, finished / "run")


def test_the_source_is_never_written_to_and_a_change_in_it_is_noticed(tmp_path):
    def state():
        return {
            file: (file.stat().st_mtime_ns, hashlib.sha256(file.read_bytes()).digest())
            for file in data.iterdir()
        }

    (data := tmp_path / "data").mkdir()
    pd.DataFrame({"kind": ["a", "b"] * 20}).to_csv(data / "one.csv", index=False)
    study = tmp_path / "study.yaml"
    study.write_text(yaml.safe_dump({"subjects": {"source": "data", "columns": {"kind": "category"}}}))
    before = state()
    assert cohortsmith.generate(study, tmp_path / "run")["rows"] == {"subjects": 40}
    assert state() == before
    pd.DataFrame({"kind": ["c"] * 20}).to_csv(data / "two.csv", index=False)
    assert cohortsmith.generate(study, tmp_path / "run")["rows"] == {"subjects": 60}
    with pytest.raises(cohortsmith.CohortsmithError, match="overlaps the run folder"):
        cohortsmith.generate(study, data)
