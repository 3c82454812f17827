"""The synthetic tables: their shape, their links, and what may never be in them."""

import json

import pandas as pd
import pytest
from support.hospital import candidate, hospital_tables

import cohortsmith
from cohortsmith.storage.delta import read_table
from cohortsmith.storage.files import locate
from cohortsmith.storage.run_folder import RunFolder

REAL = hospital_tables()


@pytest.fixture(scope="module")
def tables(finished):
    return candidate(finished / "run")


def test_only_listed_columns_appear_in_the_sources_order(tables):
    assert {name: " ".join(rows) for name, rows in tables.items()} == {
        "subjects": "id age region county weight height bmi postcode followed died density",
        "stays": "id stay admitted left",
        "codes": "id stay rank icd",
        "drugs": "id stay day atc amount",
    }
    assert len(tables["subjects"]) == 300
    assert tables["stays"].dtypes.equals(REAL["stays.parquet"].dtypes)


def test_every_subject_has_an_ending_and_nothing_after_it(tables):
    subjects = tables["subjects"].set_index("id")
    assert subjects.followed.notna().all() and set(subjects.died) == {0, 1}
    for name, time in (("stays", "admitted"), ("drugs", "day")):
        assert (tables[name][time] <= tables[name].id.map(subjects.followed)).all()


def test_no_category_is_held_by_under_five_subjects(tables):
    assert set(tables["subjects"].region) <= {"north", "south", "(other)"}
    assert set(tables["codes"].icd) <= {"E11.9", "I10", "J18.9", "E11", "(other)"}
    assert set(tables["drugs"].atc) == {"N02AA01", "A10BA02", "C09AA05"}  # Reversed rows were left out.


def test_numbers_stay_in_the_range_that_five_subjects_reach(tables):
    for column in ("age", "weight", "height", "followed"):
        real = REAL["patients.csv"][column].sort_values()
        assert tables["subjects"][column].between(real.iloc[4], real.iloc[-5]).all()
    drugs = tables["drugs"]
    assert drugs.amount.between(500, 4000).equals(drugs.atc == "A10BA02")
    assert tables["stays"].groupby("id").size().max() <= REAL["stays.parquet"].id.value_counts().iloc[4]


def test_ids_and_keys_are_fresh(tables, finished):
    assert tables["subjects"].id.is_unique and tables["stays"].stay.is_unique
    assert not tables["subjects"].id.isin([99, *REAL["patients.csv"].id]).any()
    assert not tables["stays"].stay.isin(REAL["stays.parquet"].stay).any()
    model = (finished / "run/confidential/model/model.json").read_text()
    assert not any(rare in model for rare in ("island", "Q90", "402.5", "name7", '"70007"'))


def test_references_resolve_to_a_stay_of_the_same_subject_at_a_time_that_fits(tables):
    codes, drugs = (
        tables[name].merge(tables["stays"], how="left", on=["id", "stay"]) for name in ("codes", "drugs")
    )
    assert codes.admitted.notna().all()
    assert codes["rank"].equals(codes.groupby("stay").cumcount() + 1)
    linked = drugs[drugs.stay.notna()]
    assert 0 < len(linked) < len(drugs) and linked.day.between(linked.admitted, linked.left).all()
    assert (tables["stays"].left >= tables["stays"].admitted).all()


def test_derived_following_blank_and_looked_up_columns(tables):
    subjects = tables["subjects"].query("region != '(other)'")
    assert subjects.bmi.to_numpy() == pytest.approx(subjects.weight / (subjects.height / 100) ** 2, abs=0.051)
    assert subjects.county.equals(subjects.region.str.upper()) and subjects.postcode.isna().all()
    assert subjects.density.equals(subjects.region.map({"north": 1.5, "south": 2.5}))


def test_unusable_rows_are_counted_by_reason_and_saved(finished):
    run = RunFolder(locate(finished / "run"))
    rows = json.loads((run.prepared.folder / "manifest.json").read_text())["summary"]["rows"]
    assert rows["drugs"] == {
        "usable": 854,
        "rejected": {"after the ending": 3, "no such subject": 2, "no time": 1},
    }
    assert len(read_table(run.rejected / "drugs")) == 6


def test_the_event_frame_holds_each_history_in_order(finished):
    events = read_table(RunFolder(locate(finished / "run")).prepared.events).to_pandas()
    histories = events.groupby("subject")
    assert len(events) == 300 + 600 + 900 + 854
    assert events.position.equals(histories.cumcount())
    assert events.sojourn.equals(histories.time.diff().fillna(0)) and (events.sojourn >= 0).all()
    assert set(histories.label.last()) == {"end:0", "end:1"}
    assert set(histories.label.shift()[events.label == "codes"]) == {"stays", "codes"}


def test_nothing_is_released_and_the_rest_is_private(finished):
    assert [path.name for path in (finished / "run").iterdir()] == ["confidential"]
    assert (finished / "run/confidential").stat().st_mode & 0o777 == 0o700


@pytest.mark.slow
def test_any_number_of_subjects_comes_in_parts_with_unique_keys(finished, own_run, monkeypatch):
    monkeypatch.setattr("cohortsmith.generation.writing.ONE_FILE_ROWS", 1000)
    monkeypatch.setattr("cohortsmith.generation.shards.SHARD_EVENTS", 2000)
    monkeypatch.setattr("cohortsmith.generation.request.BLOCK_SUBJECTS", 400)
    rows = cohortsmith.generate(finished / "study.yaml", own_run, subjects=1000)["rows"]
    folder = own_run / "confidential/candidate"
    subjects = pd.concat(map(pd.read_csv, (folder / "subjects.csv").iterdir()))
    stays = pd.read_parquet(folder / "stays.parquet")
    assert subjects.id.nunique() == 1000 and stays.stay.nunique() == len(stays) == rows["stays"]
    assert stays.id.isin(subjects.id).all() and len(list((folder / "stays.parquet").iterdir())) > 3
