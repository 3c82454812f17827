"""OMOP and MEDS extracts, from `init` to tables in the standard's layout."""

import json

import duckdb
import meds
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import extracts
from support.faults import generated

import cohortsmith
from cohortsmith.generation import shards, writing

STARTS = {"visit_occurrence": "visit_start_date", "condition_occurrence": "condition_start_date"}


def synthesize(folder):
    study = folder / "study.yaml"
    study.write_text(cohortsmith.init(folder / "in", relative_to=folder) + "model: {max_steps: 10}\n")
    return generated(study)


# Under DataQualityDashboard's names: rows that each check would count as violations.
EVENTS = """(SELECT person_id, visit_start_date AS day FROM visit_occurrence
    UNION ALL SELECT person_id, condition_start_date FROM condition_occurrence
    UNION ALL SELECT person_id, measurement_date FROM measurement)"""
VIOLATIONS = {
    "plausibleAfterBirth": f"{EVENTS} JOIN person USING (person_id) WHERE day < birth_datetime::DATE",
    "plausibleBeforeDeath": f"{EVENTS} JOIN death USING (person_id) WHERE day > death_date",
    "plausibleStartBeforeEnd": "visit_occurrence WHERE visit_start_date > visit_end_date",
    "plausibleValueHigh": "person WHERE month_of_birth > 12 OR day_of_birth > 31",
    "isRequired": "visit_occurrence WHERE visit_end_date IS NULL OR visit_concept_id IS NULL",
    "isPrimaryKey": "death QUALIFY count(*) OVER (PARTITION BY person_id) > 1",
    "isForeignKey": f"{EVENTS} ANTI JOIN person USING (person_id)",
    "withinVisitDates": """condition_occurrence JOIN visit_occurrence USING (visit_occurrence_id)
        WHERE condition_start_date NOT BETWEEN visit_start_date - 7 AND visit_end_date + 7""",
    "cdmTable": "(SELECT count(*) AS rows FROM cdm_source) WHERE rows <> 1",
    "death closes the period": """death JOIN observation_period USING (person_id)
        WHERE death_date <> observation_period_end_date OR death_date <> death_datetime::DATE""",
    "one birth date": """person
        WHERE make_date(year_of_birth, month_of_birth, day_of_birth) <> birth_datetime::DATE""",
    "dates and times agree": "measurement WHERE measurement_date + measurement_time <> measurement_datetime",
}


@pytest.fixture(scope="module")
def cdm(tmp_path_factory):
    source = extracts.omop(tmp_path_factory.mktemp("omop") / "in")
    return source, synthesize(source.parent) / "omop"


@pytest.mark.parametrize("check", VIOLATIONS)
def test_an_omop_release_is_plausible_and_conformant(cdm, check):
    database = duckdb.connect()
    for file in cdm[1].iterdir():
        database.read_csv(str(file)).create_view(file.stem)
    assert database.sql("SELECT count(*) FROM death").fetchall()[0][0] > 30
    assert not database.sql(f"FROM {VIOLATIONS[check]}").fetchall()


def test_an_omop_release_keeps_the_rules_of_the_cdm(cdm):
    source, made = cdm[0], {file.stem: pd.read_csv(file) for file in cdm[1].iterdir()}
    for file in source.iterdir():
        assert list(made[file.stem.lower()]) == list(pd.read_csv(file))
    person, visits, conditions = made["person"], made["visit_occurrence"], made["condition_occurrence"]
    for name in ("person", "observation_period", *STARTS):
        assert made[name][f"{name}_id"].is_unique and made[name]["person_id"].isin(person["person_id"]).all()
    linked = conditions.dropna(subset="visit_occurrence_id")
    assert len(linked.merge(visits, on=["person_id", "visit_occurrence_id"])) == len(linked) > 50
    for name, start in STARTS.items():
        rows = made[name].merge(made["observation_period"], on="person_id", how="left")
        assert (
            rows[start]
            .between(rows["observation_period_start_date"], rows["observation_period_end_date"])
            .all()
        )
    assert set(conditions["condition_concept_id"]) == {201826, 0}
    assert person[["person_source_value", "location_id"]].isna().all(axis=None)
    assert (person["year_of_birth"] == pd.to_datetime(person["birth_datetime"]).dt.year).all()


def test_a_meds_release_in_several_shards_passes_the_standards_own_schemas(tmp_path, monkeypatch):
    monkeypatch.setattr(writing, "ONE_FILE_ROWS", 0)
    monkeypatch.setattr(shards, "SHARD_EVENTS", 400)
    extracts.meds(tmp_path / "in")
    root = synthesize(tmp_path) / "meds"
    parts = [pq.read_table(file) for file in (root / meds.data_subdirectory).rglob("*.parquet")]
    codes, splits = (
        pq.read_table(root / name) for name in (meds.code_metadata_filepath, meds.subject_splits_filepath)
    )
    for part in parts:
        meds.DataSchema.validate(part)
        assert part == part.sort_by(
            [("subject_id", "ascending", "at_start"), ("time", "ascending", "at_start")]
        )
    meds.CodeMetadataSchema.validate(codes)
    meds.SubjectSplitSchema.validate(splits)
    meds.DatasetMetadataSchema.validate(json.loads((root / meds.dataset_metadata_filepath).read_bytes()))
    rows = pa.concat_tables(parts).to_pandas()
    assert len(parts) > 3 and len(splits) == rows["subject_id"].nunique() == 150
    assert set(rows["code"]) == set(codes["code"].to_pylist())
    static = rows[rows["time"].isna()]
    assert set(static["code"]) == {"SEX//F", "SEX//M", "HEIGHT"} and len(static) == 2 * 150
    histories = rows.dropna(subset="time").groupby("subject_id")["code"]
    assert (histories.first() == meds.birth_code).all()
    assert (
        (histories.last() == meds.death_code).sum()
        == (rows["code"] == meds.death_code).sum()
        == pytest.approx(38, abs=8)
    )
