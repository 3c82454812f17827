"""`synthesize`, and runs that outlive their sources."""

import shutil
import sqlite3

import nbformat
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from nbclient import NotebookClient
from support.data import ROOT
from support.frames import registry, study_on
from upath import UPath

import cohortsmith
from cohortsmith.preparation import spark_session
from cohortsmith.sources.frames import read_frame, to_arrow, write_frame

STUDY = study_on(lambda name: f"{name}.csv")


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    frames = registry()
    frames["people"] = frames["people"].set_index("nr")
    return cohortsmith.synthesize(frames, STUDY, tmp_path_factory.mktemp("frames"))


def test_frames_come_back_under_their_names_and_the_gate_holds(result):
    assert list(result.candidate) == ["people", "visits"] and result.candidate["people"].index.name == "nr"
    assert result.candidate["visits"].dtypes.equals(registry()["visits"].dtypes)
    assert result.report.verdicts.privacy == "inconclusive" and "Can it be shared?" in result._repr_html_()
    with pytest.raises(cohortsmith.PrivacyError):
        _ = result.release


def test_a_sample_leaves_the_candidate_alone(result):
    assert len(result.sample(40)["subjects"]) == 40
    assert len(result.candidate["people"]) == 150


def test_files_frames_and_a_database_give_the_same_tables(result, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with sqlite3.connect("r.db") as database:
        for name, rows in registry().items():
            rows.to_csv(f"{name}.csv", index=False)
            rows.astype({"seen": str} if "seen" in rows else {}).sample(frac=1).to_sql(
                name, database, index=False
            )
    cohortsmith.generate(STUDY, "files")
    cohortsmith.generate(study_on(lambda name: {"database": "sqlite:///r.db", "table": name}), "database")
    for name in ("subjects", "visits"):
        expected = (tmp_path / f"files/confidential/candidate/{name}.csv").read_text()
        assert result.candidate[name].to_csv(index=name == "subjects") == expected
        assert (
            pd.read_parquet(f"database/confidential/candidate/{name}.parquet").to_csv(index=False) == expected
        )


def test_a_run_generates_after_its_sources_are_gone_and_it_has_moved(tmp_path):
    (source := tmp_path / "in").mkdir()
    registry()["people"].to_csv(source / "people.csv", index=False)
    (source / "words.csv").write_text("sex,word\nF,female\nM,male\n")
    study = {
        "subjects": STUDY["subjects"] | {"source": source / "people.csv"},
        "lookups": {"words": {"source": source / "words.csv", "key": "sex"}},
    }
    cohortsmith.train(study, tmp_path / "run")
    shutil.rmtree(source)
    moved = (tmp_path / "run").rename(tmp_path / "moved")
    for size, given in ((30, None), (50, study)):
        cohortsmith.generate(given, moved, subjects=size)
        rows = pd.read_csv(moved / "confidential/candidate/subjects.csv")
        assert len(rows) == size and set(rows.word) == {"female", "male"}
    with pytest.raises(cohortsmith.CohortsmithError, match="does not exist"):
        cohortsmith.generate(study | {"holdout": 0}, moved)


@pytest.mark.parametrize(
    "kind", [pl.from_pandas, lambda rows: pl.from_pandas(rows).lazy(), pa.table, "spark"]
)
def test_each_kind_of_frame_is_drafted_written_and_read_back(tmp_path, kind):
    visits, file = registry()["visits"], UPath(tmp_path) / "t.parquet"
    with spark_session(None, UPath(tmp_path)) as spark:
        frame = spark.createDataFrame(visits) if kind == "spark" else kind(visits)
        assert cohortsmith.init(frame) == cohortsmith.init(visits)
        write_frame(frame, "visits", file)
        back = read_frame(file, frame)
        assert type(back) is type(frame)
        assert sorted(map(str, to_arrow(back, "").to_pylist())) == sorted(
            map(str, pa.table(visits).to_pylist())
        )


@pytest.mark.parametrize(
    "call", [cohortsmith.load_study, lambda rows: cohortsmith.init({"t": rows.to_numpy()})]
)
def test_a_table_in_the_wrong_place_is_not_quoted(call):
    with pytest.raises(cohortsmith.CohortsmithError) as refusal:
        call(registry()["people"])
    assert "5000" not in str(refusal.value)


def test_entities_get_the_same_fresh_ids_in_every_table(tmp_path):
    frames = registry(300)
    people, visits = frames.values()
    people["practice"] = 71 + people.nr % 6
    people.loc[0, "practice"] = 99
    visits["seen_at"] = visits.nr.map(people.set_index("nr").practice)
    people["weight"] += 10 * (people.practice == 71)
    study = study_on(lambda name: tmp_path / f"{name}.csv")
    study["subjects"]["columns"] = {"weight": "number", "practice": "entity"}
    study["events"]["visits"]["columns"] = {"seen_at": {"type": "entity", "of": "practice"}}
    for name, rows in frames.items():
        rows.to_csv(tmp_path / f"{name}.csv", index=False)
    cohortsmith.generate(study, tmp_path / "run")
    made, seen = (
        pd.read_csv(tmp_path / f"run/confidential/candidate/{name}.csv") for name in ("subjects", "visits")
    )
    assert made.practice.nunique() == 6 and not made.practice.isin(people.practice).any()
    assert (seen.merge(made).dropna().eval("seen_at == practice")).all()
    means = made.groupby("practice").weight.mean().sort_values()
    assert means.iloc[-1] - means.iloc[-2] > 4


@pytest.mark.slow
def test_the_example_notebook_runs(tmp_path):
    notebook = nbformat.read(ROOT / "examples/frames.ipynb", 4)
    NotebookClient(notebook, resources={"metadata": {"path": tmp_path}}).execute()
    shown = [
        output.get("data", {}).get("text/html", "")
        for cell in notebook.cells
        for output in cell.get("outputs", ())
    ]
    assert any("Can it be shared? Yes" in page for page in shown)
    assert not (tmp_path / "run/confidential/frames").exists()
