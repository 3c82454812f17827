"""The gate, from a study file to `release/`."""

import hashlib
import shutil
import sys

import numpy as np
import pandas as pd
import pytest
import yaml

import cohortsmith
from cohortsmith.cli import main
from cohortsmith.errors import PrivacyError
from cohortsmith.evaluation import evidence

SEED, SIZE = 918273, 8000
ODD_NAME = "<b>|frailty*"


def write_study(folder, size, **settings):
    subjects(size, seed=0).to_csv(folder / "people.csv", index=False)
    columns = {"sex": "category", ODD_NAME: "number", "note": "blank"}
    table = {"source": "people.csv", "id": "id", "columns": columns}
    (folder / "study.yaml").write_text(yaml.safe_dump({"seed": SEED, "subjects": table, **settings}))
    return folder / "study.yaml", folder / "run"


def subjects(size, seed):
    """Two unrelated columns, which leave a generator little to overfit."""
    random = np.random.default_rng(seed)
    columns = {"sex": random.choice(["f", "m"], size), ODD_NAME: random.normal(100, 10, size).round(5)}
    return pd.DataFrame({"id": np.arange(size) + 10**6 * (seed + 1), **columns, "note": None})


def supplied(folder, rows):
    (folder / "theirs").mkdir(exist_ok=True)
    rows.to_csv(folder / "theirs/subjects.csv", index=False)
    return folder / "theirs"


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


def exit_code(monkeypatch, *arguments):
    monkeypatch.setattr(sys, "argv", ["cohortsmith", *map(str, arguments)])
    with pytest.raises(SystemExit) as stop:
        main()
    return stop.value.code


@pytest.fixture(scope="module")
def first_release(tmp_path_factory):
    study, out = write_study(tmp_path_factory.mktemp("released"), SIZE, holdout=0.5)
    cohortsmith.run(study, out, accept_unproven=True)
    return study, out


@pytest.fixture
def released(first_release, tmp_path):
    """The same run, put back as it was after each test."""
    out = first_release[1]
    shutil.copytree(out, tmp_path / "saved")
    yield first_release
    shutil.rmtree(out)
    shutil.move(tmp_path / "saved", out)


def test_a_release_is_the_candidate_with_a_card_and_checksums(released):
    study, out = released
    files = contents(out / "release")
    assert set(files) == {"subjects.csv", "DATA_CARD.md", "UTILITY.md", "SHA256SUMS"}
    assert files["subjects.csv"] == (out / "confidential/candidate/subjects.csv").read_bytes()
    sums = [line.split("  ") for line in files["SHA256SUMS"].decode().splitlines()]
    assert sums == [
        [hashlib.sha256(files[name]).hexdigest(), name]
        for name in ("subjects.csv", "DATA_CARD.md", "UTILITY.md")
    ]
    card = files["DATA_CARD.md"].decode()
    assert r"| \<b\>\|frailty\* | number |" in card
    assert not any(secret in card for secret in (str(SEED), str(out), "people.csv"))
    cohortsmith.release(study, out, accept_unproven=True)
    assert not (out / "confidential/superseded").exists()


def test_a_newer_candidate_retires_the_release_and_keeps_it(released):
    study, out = released
    before = contents(out / "release")
    cohortsmith.generate(study, out, subjects=SIZE // 2)
    assert not (out / "release").exists()
    assert contents(out / "confidential/superseded/release-1") == before
    cohortsmith.release(study, out, accept_unproven=True)
    assert len(pd.read_csv(out / "release/subjects.csv")) == SIZE // 2


def test_tables_changed_after_their_test_are_tested_again_and_no_option_releases_a_failure(
    released, tmp_path, monkeypatch, capsys
):
    study, out = released
    cohortsmith.evaluate(study, out, synthetic=supplied(tmp_path, subjects(SIZE, seed=1)))
    shutil.copy(study.parent / "people.csv", tmp_path / "theirs/subjects.csv")
    assert exit_code(monkeypatch, "release", study, "--out", out, "--accept-unproven") == 3
    assert "copied records" in capsys.readouterr().err
    assert not (out / "release").exists()


def test_another_tools_tables_are_released_without_what_lies_beside_them(released, tmp_path):
    study, out = released
    theirs = supplied(tmp_path, subjects(SIZE, seed=1))
    shutil.copy(study.parent / "people.csv", theirs / "input.csv")
    cohortsmith.evaluate(study, out, synthetic=theirs)
    cohortsmith.release(study, out)
    files = contents(out / "release")
    assert set(files) == {"subjects.csv", "DATA_CARD.md", "UTILITY.md", "SHA256SUMS"}
    ours, tested = (pd.read_csv(folder / "subjects.csv") for folder in (out / "release", theirs))
    assert sorted(ours[ODD_NAME]) == sorted(tested[ODD_NAME]) and not ours["id"].isin(tested["id"]).any()
    assert b"Another tool" in files["DATA_CARD.md"]
    assert b"The tables passed the privacy gate" in files["DATA_CARD.md"]


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda rows: rows.assign(name="Real Name"), "does not list"),
        (lambda rows: rows.assign(note="Real Name"), "blank column"),
        (
            lambda rows: rows.assign(id=np.where(rows.index < 3, None, rows["id"])),
            "3 rows that were set aside",
        ),
    ],
    ids=["unlisted", "blank", "unusable"],
)
@pytest.mark.slow
def test_what_no_test_read_is_not_released(released, tmp_path, spoil, message):
    study, out = released
    cohortsmith.evaluate(study, out, synthetic=supplied(tmp_path, spoil(subjects(SIZE, seed=1))))
    with pytest.raises(PrivacyError, match=message):
        cohortsmith.release(study, out, accept_unproven=True)
    assert not (out / "release").exists()


@pytest.mark.parametrize(
    ("size", "holdout", "verdict"), [(60, 0.2, "inconclusive"), (600, 0, "not assessed")]
)
def test_unproven_tables_leave_only_on_request(tmp_path, monkeypatch, capsys, size, holdout, verdict):
    study, out = write_study(tmp_path, size, holdout=holdout)
    assert exit_code(monkeypatch, "run", study, "--out", out) == 3
    assert "--accept-unproven" in capsys.readouterr().err
    assert not (out / "release").exists()
    assert exit_code(monkeypatch, "run", study, "--out", out, "--accept-unproven") == 0
    assert f'the result was "{verdict}"' in (out / "release/DATA_CARD.md").read_text()


def test_the_exported_split_is_the_one_tested_and_can_be_named(released, tmp_path):
    study, out = released
    cohortsmith.split(study, out)
    training, holdout = (out / "confidential/split" / side for side in ("training", "holdout"))
    ids = [set(pd.read_parquet(side / "subjects.parquet")["id"]) for side in (training, holdout)]
    assert not ids[0] & ids[1]
    assert ids[0] | ids[1] == set(subjects(SIZE, seed=0)["id"])
    with pytest.raises(PrivacyError, match="copied records"):
        cohortsmith.evaluate(study, out, synthetic=training)
    named = write_study(tmp_path, SIZE, holdout={"ids": str(holdout / "subjects.parquet")})
    cohortsmith.split(*named)
    assert set(pd.read_parquet(named[1] / "confidential/split/holdout/subjects.parquet")["id"]) == ids[1]


@pytest.mark.slow
def test_a_new_seed_does_not_undo_a_failure_and_the_card_lists_every_attempt(tmp_path, monkeypatch):
    study, out = write_study(tmp_path, 600)
    assess = evidence.assess_privacy
    with monkeypatch.context() as patch, pytest.raises(PrivacyError, match="copied records"):
        patch.setattr(
            evidence,
            "assess_privacy",
            lambda *cohorts, synthetic, **options: assess(*cohorts, synthetic=cohorts[1], **options),
        )
        cohortsmith.run(study, out)
    cohortsmith.generate(study, out, seed=1, subjects=500)
    with pytest.raises(PrivacyError, match="An earlier draw"):
        cohortsmith.release(study, out, accept_unproven=True)
    write_study(tmp_path, 600, seed=2)
    with pytest.raises(PrivacyError, match="An earlier draw"):
        cohortsmith.run(study, out, accept_unproven=True)
    write_study(tmp_path, 600, privacy={"min_subjects": 10})
    cohortsmith.run(study, out, accept_unproven=True)
    card = (out / "release/DATA_CARD.md").read_text()
    assert "| fail | min_subjects 5, holdout 0.2 |" in card and card.count("| min_subjects ") == 4


def test_sound_tables_are_not_blamed_for_others_tested_beside_them(released, tmp_path):
    study, out = released
    (tmp_path / "copy").mkdir()
    sound, copy = (
        supplied(tmp_path, subjects(SIZE, seed=1)),
        supplied(tmp_path / "copy", subjects(SIZE, seed=0)),
    )
    with pytest.raises(PrivacyError):
        cohortsmith.evaluate(study, out, synthetic=[sound, copy])
    assert cohortsmith.evaluate(study, out, synthetic=sound)["privacy"]["verdict"] == "pass"
