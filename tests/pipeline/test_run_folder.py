"""The run folder loses nothing of the user's, and keeps no release that has lost its grounds."""

import io
import json
import os
import shutil
import signal
import subprocess
import sys
import tarfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support.data import ROOT
from support.faults import write_study
from support.hospital import hospital

import cohortsmith
from cohortsmith.errors import CohortsmithError
from cohortsmith.model.generator import Generator
from cohortsmith.pipeline import identities
from cohortsmith.storage.files import checksums, locate

COMMITS = {1: "5aced0a", 2: "2f9be6b", 3: "58a424a"}


def small_study(folder, source="p.csv"):
    rng = np.random.default_rng(0)
    rows = {
        "sex": rng.choice(["F", "M"], 200),
        "250": rng.choice(["Y", "N"], 200),
        "401": rng.normal(size=200),
    }
    columns = {"sex": "category", "250": "category", "401": "number"}
    subjects = {"source": {"path": source, "skip": 0}, "columns": columns}
    return write_study(folder, {"holdout": 0, "subjects": subjects}, {"p.csv": rows})


def replace_in(file, old, new):
    """With the same size and time, where the texts are as long."""
    before = file.stat()
    file.write_bytes(file.read_bytes().replace(old, new))
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))


@pytest.fixture(scope="module")
def first_release(tmp_path_factory):
    study = small_study(tmp_path_factory.mktemp("released"))
    cohortsmith.run(study, study.parent / "run", accept_unproven=True)
    return study, study.parent / "run"


@pytest.fixture
def released(first_release, tmp_path):
    """Put back as it was after each test."""
    folder = first_release[0].parent
    shutil.copytree(folder, tmp_path / "saved")
    yield first_release
    shutil.rmtree(folder)
    shutil.move(tmp_path / "saved", folder)


def test_numeric_column_names_reach_a_release_that_lasts_while_nothing_changes(released):
    study, out = released
    (study.parent / "p.csv").touch()
    cohortsmith.train(study, out)
    assert (out / "release/subjects.csv").read_text().startswith("sex,250,401\n")
    assert not (out / "confidential/superseded").exists()


@pytest.mark.parametrize("change", ["column", "privacy", "source", "candidate", "software"])
def test_any_command_withdraws_a_release_whose_grounds_changed(released, monkeypatch, change):
    study, out = released
    release, report = checksums(locate(out / "release")), (out / "confidential/report.html").read_bytes()
    match change:
        case "column":
            replace_in(study, b"    sex: category\n", b"")
        case "privacy":
            replace_in(study, b"holdout: 0", b"holdout: 0\nprivacy: {population: 999}")
        case "source":
            replace_in(study.parent / "p.csv", b"F,", b"X,")
        case "candidate":
            replace_in(out / "confidential/candidate/subjects.csv", b"F,", b"X,")
        case "software":
            monkeypatch.setattr(identities, "software", lambda: "newer")
    cohortsmith.prepare(study, out)
    assert not (out / "release").exists() and not (out / "confidential/report.html").exists()
    assert checksums(locate(out / "confidential/superseded/release-1")) == release
    assert (out / "confidential/superseded/report-1/report.html").read_bytes() == report
    assert ('"X"' in (out / "confidential/prepared/encodings.json").read_text()) == (change == "source")


@pytest.mark.parametrize(
    "name",
    [
        "model/manifest.json",
        "model/model.safetensors",
        "prepared/baseline/*.parquet",
        "candidate/subjects.csv",
        "evaluation/evaluation.json",
    ],
)
def test_a_damaged_stage_is_named_and_made_again_once_removed(released, name):
    study, out = released
    tables, [file] = (out / "release/subjects.csv").read_bytes(), list(out.glob(f"confidential/{name}"))[:1]
    file.write_bytes(file.read_bytes()[:-9] + bytes(9))
    with pytest.raises(CohortsmithError, match=f"{file.name} is damaged") as error:
        cohortsmith.release(study, out, accept_unproven=True)
    assert error.value.exit_code == 2 and not (out / "release").exists()
    shutil.rmtree(out / "confidential" / name.partition("/")[0])
    cohortsmith.release(study, out, accept_unproven=True)
    assert (out / "release/subjects.csv").read_bytes() == tables


def test_a_file_put_in_the_candidate_is_not_released(released):
    study, out = released
    (out / "confidential/candidate/omop").mkdir()
    shutil.copy(study.parent / "p.csv", out / "confidential/candidate/omop/person.csv")
    with pytest.raises(CohortsmithError, match=r"omop/person\.csv was not written by `generate`"):
        cohortsmith.release(study, out, accept_unproven=True)
    assert not (out / "release").exists()


@pytest.mark.parametrize("place", ["release", "confidential/scratch", "confidential/model"])
def test_a_folder_with_someone_elses_files_is_refused(tmp_path, place):
    (mine := tmp_path / "out" / place / "mine.txt").parent.mkdir(parents=True)
    mine.write_text("mine")
    with pytest.raises(CohortsmithError, match="files that cohortsmith did not write"):
        cohortsmith.check(small_study(tmp_path), tmp_path / "out")
    assert [file for file in (tmp_path / "out").rglob("*") if file.is_file()] == [mine]


@pytest.mark.parametrize("reached_by", ["glob", "link", "baseline", "synthetic"])
def test_an_input_inside_the_run_folder_is_refused_and_kept(released, reached_by):
    study, out = released
    (inside := out / "confidential/scratch/own/subjects.csv").parent.mkdir(parents=True)
    shutil.copy(study.parent / "p.csv", inside)
    (study.parent / "link.csv").symlink_to(inside)
    small_study(study.parent, {"glob": "*/*/*/*/subjects.csv", "link": "link.csv"}.get(reached_by, "p.csv"))
    with pytest.raises(CohortsmithError, match="overlaps the run folder"):
        if reached_by == "synthetic":
            cohortsmith.evaluate(study, out, synthetic=inside.parent)
        cohortsmith.generate(study, out, baseline=inside if reached_by == "baseline" else None)
    assert inside.exists()


def test_a_file_uri_is_a_private_folder_and_dbfs_is_no_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cohortsmith.prepare(small_study(tmp_path), (tmp_path / "my run").as_uri())
    assert (tmp_path / "my run/confidential").stat().st_mode & 0o777 == 0o700
    with pytest.raises(CohortsmithError, match="/Volumes"):
        cohortsmith.prepare(tmp_path / "study.yaml", "dbfs:/runs/one")
    assert not Path("dbfs:").exists()


@pytest.mark.parametrize(
    ("error", "code", "shown"),
    [
        (ValueError("cannot convert 'Zqx Name'"), 1, "unexpected ValueError"),
        (RuntimeError("Zqx: No space left on device (os error 28)"), 2, "no space left on device"),
    ],
)
def test_a_librarys_words_stay_off_the_screen(tmp_path, monkeypatch, error, code, shown):
    def fail(*_):
        raise error

    monkeypatch.setattr("cohortsmith.preparation.prepare_study", fail)
    with pytest.raises(CohortsmithError, match=shown) as caught:
        cohortsmith.prepare(small_study(tmp_path), tmp_path / "run")
    assert (
        caught.value.exit_code == code
        and "Zqx" not in str(caught.value)
        and caught.value.__suppress_context__
    )
    assert code == 2 or "Zqx" in (tmp_path / "run/confidential/error.txt").read_text()


def test_ctrl_c_ends_prepare(tmp_path):
    command = [sys.executable, "-m", "cohortsmith", "prepare", hospital(tmp_path), "--out", tmp_path / "run"]
    process = subprocess.Popen(command, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
    try:
        while process.poll() is None and not (tmp_path / "run/confidential/prepared/tables").exists():
            time.sleep(0.005)
        process.send_signal(signal.SIGINT)
        assert process.wait(120) == 130
    finally:
        process.kill()
    assert not (tmp_path / "run/confidential/scratch").exists()


@pytest.mark.slow
@pytest.mark.parametrize("version", COMMITS)
def test_an_earlier_run_folder_keeps_its_release_reports_and_model(tmp_path, version):
    archive = subprocess.run(["git", "archive", COMMITS[version], "src"], cwd=ROOT, capture_output=True)
    if archive.returncode:
        pytest.skip(f"needs commit {COMMITS[version]} in the git history")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(tmp_path / "old", filter="data")
    study, out = hospital(tmp_path), tmp_path / "run"
    command = [sys.executable, "-m", "cohortsmith", "run", study, "--out", out, "--accept-unproven"]
    subprocess.run(command, env=os.environ | {"PYTHONPATH": str(tmp_path / "old/src")}, check=True)
    confidential = out / "confidential"
    assert json.loads((confidential / "model/manifest.json").read_text())["format"] == version
    before = {folder.name: checksums(locate(folder)) for folder in (out / "release", *confidential.iterdir())}
    reports = {file.name: file.read_bytes() for file in confidential.glob("report.*")}

    cohortsmith.run(study, out, accept_unproven=True)

    for name in ("release", "model", "candidate"):
        assert checksums(locate(confidential / f"superseded/{name}-1")) == before[name]
    assert {file.name: file.read_bytes() for file in confidential.glob("superseded/report-1/*")} == reports
    assert Generator.load(locate(confidential / "model")).subjects == len(
        pd.read_csv(out / "release/subjects.csv")
    )
    assert checksums(locate(confidential / "candidate")) != before["candidate"]
