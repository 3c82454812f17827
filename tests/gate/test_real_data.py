"""Ways by which real records could reach `release/` past the tests."""

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
from support.faults import generated, write_study
from support.hospital import STUDY, hospital, hospital_tables

import cohortsmith
from cohortsmith.errors import StudyError
from cohortsmith.gate import rewriting
from cohortsmith.generation import writing

COLUMNS = {"age": "number", "sex": "category", "weight": "number", "height": "number"}


def people(size, seed):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "age": rng.integers(20, 90, size),
            "sex": rng.choice(["f", "m"], size),
            "weight": rng.uniform(50, 110, size).round(2),
            "height": rng.uniform(150, 195, size).round(1),
        }
    )


def inner(rows):
    return rows[rows.age.between(23, 86) & rows.weight.between(52, 108) & rows.height.between(152, 193)]


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    study = {"subjects": {"source": "p.csv", "columns": COLUMNS}}
    return write_study(tmp_path_factory.mktemp("cohort"), study, {"p.csv": people(2000, 0)})


@pytest.mark.parametrize(
    "baselines",
    [
        lambda real: real,
        lambda real: real[:2],
        lambda real: real.round({"weight": 1}),
        lambda real: pd.concat([real[:30], inner(people(1500, 1))]),
    ],
    ids=["all", "two", "rounded", "hidden among others"],
)
def test_real_baselines_are_refused(cohort, tmp_path, baselines):
    baselines(inner(people(2000, 0))).to_csv(tmp_path / "b.csv", index=False)
    with pytest.raises(StudyError, match="match a real subject"):
        generated(cohort, baseline=tmp_path / "b.csv")


@pytest.mark.parametrize("columns", [2, 3, 4])
def test_made_up_baselines_come_back_unchanged(cohort, tmp_path, columns):
    rows = inner(people(3000, 2)).iloc[:, :columns].reset_index(drop=True)
    rows.to_csv(tmp_path / "b.csv", index=False)
    drawn = pd.read_csv(generated(cohort, baseline=tmp_path / "b.csv") / "subjects.csv")
    pd.testing.assert_frame_equal(drawn[list(rows)], rows)


def test_a_baseline_beyond_the_released_range_is_refused(cohort, tmp_path):
    (tmp_path / "b.csv").write_text("age\n50\n104\n")
    with pytest.raises(StudyError, match='1 values of "age" lie beyond'):
        generated(cohort, baseline=tmp_path / "b.csv")


@pytest.mark.parametrize("whose", ["the subjects", "other people", "a few subjects"])
def test_a_lookup_of_single_people_is_refused(tmp_path, whose):
    charts = np.arange(500) * 2 + 5000
    listed = {"the subjects": charts, "other people": charts + 1, "a few subjects": charts[:20]}[whose]
    study = {
        "subjects": {"source": "p.csv", "columns": {"chart": "number"}},
        "lookups": {"registry": {"source": "r.csv", "key": "chart"}},
    }
    tables = {"p.csv": {"chart": charts}, "r.csv": {"chart": listed, "phone": [f"555-{n}" for n in listed]}}
    for command in (cohortsmith.check, cohortsmith.generate):
        with pytest.raises(StudyError, match=r"lookups\.registry: .* single people"):
            command(write_study(tmp_path, study, tables), tmp_path / "run")


def test_a_lookup_on_a_number_that_many_share_is_joined(tmp_path):
    study = {
        "subjects": {"source": "p.csv", "columns": {"age": "number"}},
        "lookups": {"bands": {"source": "b.csv", "key": "age"}},
    }
    tables = {"p.csv": people(900, 0), "b.csv": {"age": range(120), "band": np.arange(120) // 10}}
    drawn = pd.read_csv(generated(write_study(tmp_path, study, tables)) / "subjects.csv")
    assert drawn.band.equals(drawn.age // 10)


@pytest.mark.parametrize("in_parts", [False, True])
def test_another_tools_tables_are_written_afresh(finished_hospital, tmp_path, monkeypatch, in_parts):
    study, tables = finished_hospital
    if in_parts:
        monkeypatch.setattr(writing, "ONE_FILE_ROWS", 0)
        monkeypatch.setattr(rewriting, "PART_ROWS", 500)
    cohortsmith.release(study, study.parent / "run", accept_unproven=True)
    release = study.parent / "run/release"
    files = [file for file in release.rglob("*") if file.is_file()]
    assert not [file for file in files if b"SECRET" in file.read_bytes()]
    assert (len(files) > 7) == in_parts

    def read(name):
        own = sorted(file for file in files if file.relative_to(release).parts[0].startswith(f"{name}."))
        assert not any(pq.read_schema(file).metadata for file in own if file.suffix == ".parquet")
        return pd.concat((pd.read_csv if file.suffix == ".csv" else pd.read_parquet)(file) for file in own)

    def linked(tables):
        """All that the tables say, with no id or key."""
        stays = tables["stays"].merge(tables["subjects"].drop(columns=["bmi", "postcode"]), on="id")
        for name in ("codes", "drugs"):
            rows = tables[name].astype({"stay": float}).merge(stays, on=["id", "stay"], how="left")
            rows = rows.drop(columns=["id", "stay"]).astype(str)
            yield rows.sort_values(list(rows), ignore_index=True)

    released = {name: read(name) for name in tables}
    for ours, theirs in zip(linked(released), linked(tables), strict=True):
        pd.testing.assert_frame_equal(ours, theirs)
    subjects, real = released["subjects"], hospital_tables()
    assert subjects.id.is_unique and not subjects.id.isin(real["patients.csv"].id).any()
    assert (
        released["stays"].stay.is_unique and not released["stays"].stay.isin(real["stays.parquet"].stay).any()
    )
    assert subjects.bmi.to_numpy() == pytest.approx(subjects.weight / (subjects.height / 100) ** 2, abs=0.051)
    assert subjects.weight.tolist() != tables["subjects"].weight.tolist()


@pytest.fixture(scope="module")
def finished_hospital(tmp_path_factory):
    """The hospital's study, evaluated on harmless rows whose files hold real ids and other secrets."""
    folder = tmp_path_factory.mktemp("hospital")
    study = hospital(folder, steps=5, lookups={})
    drawn = generated(study)
    tables = {
        name: pd.read_csv(drawn / f"{name}.csv") for name in ("subjects", *STUDY["events"]) if name != "stays"
    }
    tables["stays"] = pd.read_parquet(drawn / "stays.parquet")
    for rows in tables.values():
        rows["id"] += 70_000 - 1
        if "stay" in rows:
            rows["stay"] += 500_000 - 1
    tables["subjects"]["bmi"] = 25.5
    (theirs := folder / "theirs").mkdir()
    (theirs / "subjects.csv").write_text("SECRET title\n" + tables["subjects"].to_csv(index=False))
    tables["stays"].attrs["fitted on"] = "SECRET"
    tables["stays"].to_parquet(theirs / "stays.parquet", compression=None)
    levels = pd.CategoricalDtype([*tables["codes"].icd.unique(), "SECRET"])
    tables["codes"].astype({"icd": levels}).to_parquet(theirs / "codes.parquet", compression=None)
    tables["drugs"].to_csv(theirs / "drugs.SECRET.csv", index=False)
    cohortsmith.evaluate(study, folder / "run", synthetic=theirs)
    return study, tables
