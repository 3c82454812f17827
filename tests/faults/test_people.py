"""One person who is several subjects counts once, for the threshold and the holdout."""

from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import yaml
from support.faults import generated, write_study

import cohortsmith
from cohortsmith.columns.persons import person_columns
from cohortsmith.errors import CohortsmithError, PrivacyError, StudyError

COLUMNS = {"born": "date", "sex": "category", "height": "number", "diagnosis": "category", "sbp": "number"}


def people(size, rng):
    born = pd.Timestamp("1935-01-01") + pd.to_timedelta(rng.integers(25_000, size=size), "D")
    return pd.DataFrame(
        {
            "who": rng.permutation(10**6)[:size],
            "born": born.date,
            "sex": rng.choice(["F", "M"], size),
            "height": rng.normal(170, 10, size).round(1),
            "diagnosis": rng.choice([f"common {n}" for n in range(10)], size),
        }
    )


def stays(size=600, frequent=10, seed=0):
    """A few people have 12 stays each, and a diagnosis and a height that nobody else has."""
    rng = np.random.default_rng(seed)
    often = people(frequent, rng).assign(diagnosis=[f"rare {n}" for n in range(frequent)])
    often.loc[:1, "height"] = 240.0
    rows = pd.concat([people(size, rng), often.loc[often.index.repeat(12)]], ignore_index=True)
    return rows.assign(stay=rng.permutation(len(rows)) + 10**7, sbp=rng.normal(130, 18, len(rows)).round())


def arrays(rows):
    return {name: pa.array(values) for name, values in rows.items()}


@pytest.mark.slow
def test_thresholds_and_the_holdout_go_by_the_declared_person(tmp_path):
    rows = stays()
    is_frequent = rows.diagnosis.str.startswith("rare")
    events = rows.loc[rows.index.repeat(np.where(rows.height == 240, 30, 2)), ["stay", "diagnosis", "height"]]
    events["day"] = np.where(events.height == 240, 500, 1) * (1 + events.groupby("stay").cumcount())
    study = {
        "subjects": {"source": "s.csv", "id": "stay", "person": "who", "columns": COLUMNS},
        "events": {"e": {"source": "e.csv", "time": "day", "columns": {"diagnosis": "category"}}},
    }
    file = write_study(tmp_path, study, {"s.csv": rows, "e.csv": events})
    folder = generated(file, subjects=3000)
    subjects, drawn = (pd.read_csv(folder / f"{name}.csv") for name in ("subjects", "e"))
    assert not pd.concat([subjects, drawn]).diagnosis.str.startswith("rare").any()
    assert subjects.height.max() < 210 and drawn.day.max() == 2 and drawn.stay.value_counts().max() == 2
    assert "who" not in subjects

    cohortsmith.split(file, tmp_path / "run")
    split = tmp_path / "run/confidential/split"
    held_out = rows.stay.isin(pd.read_parquet(split / "holdout/subjects.parquet").stay)
    assert held_out.groupby(rows.who).nunique().max() == 1 and 0.1 < held_out.mean() < 0.3
    assert len(pd.read_parquet(split / "holdout/e.parquet")) == events.stay.isin(rows.stay[held_out]).sum()

    fresh = stays(frequent=0, seed=1).assign(diagnosis=np.resize(rows.diagnosis[is_frequent].unique(), 600))
    (theirs := tmp_path / "theirs").mkdir()
    fresh[["stay", *COLUMNS]].to_csv(theirs / "subjects.csv", index=False)
    fresh[["stay", "diagnosis"]].assign(day=1).to_csv(theirs / "e.csv", index=False)
    with suppress(PrivacyError):
        cohortsmith.evaluate(file, tmp_path / "run", synthetic=theirs)
    report = yaml.safe_load((tmp_path / "run/confidential/report.json").read_text())
    rare = {"table": "subjects", "column": "diagnosis", "count": 10}
    assert rare in report["evaluation"]["privacy"]["rare_values"]


@pytest.mark.parametrize("name", ["patient_id", "MRD No.", None])
def test_people_are_told_apart_with_no_word_in_the_study(tmp_path, name):
    rows = stays().rename(columns={"who": name}) if name else stays().drop(columns="who")
    file = write_study(tmp_path, {"subjects": {"source": "s.csv", "columns": COLUMNS}}, {"s.csv": rows})
    found = cohortsmith.prepare(file, tmp_path / "run")["people"]
    assert found["count"] == pytest.approx(610, abs=2) and (not name or found["columns"] == [name])
    assert not pd.read_csv(generated(file) / "subjects.csv").diagnosis.str.startswith("rare").any()


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        (
            {"subjects": {"columns": COLUMNS | {"health_card": "category"}}},
            "health_card: this column identifies",
        ),
        ({"holdout": {"ids": "h.csv"}}, r"holdout\.ids: lists only some of the subjects of 1 people"),
    ],
)
def test_what_would_expose_or_split_a_person_is_refused(tmp_path, settings, cause):
    rows = stays().rename(columns={"who": "health_card"})
    subjects = {"source": "s.csv", "id": "stay", "columns": COLUMNS} | settings.get("subjects", {})
    file = write_study(tmp_path, settings | {"subjects": subjects}, {"s.csv": rows, "h.csv": rows[-3:]})
    with pytest.raises(StudyError, match=cause):
        cohortsmith.prepare(file, tmp_path / "run")


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("form", ["one person", "everyone", "ages", "no sex"])
def test_rows_that_repeat_people_are_found(form, seed):
    rows = stays(5000, 1 if form == "one person" else 15, seed)
    if form == "everyone":
        rows = pd.concat([rows[:800]] * 3).assign(sbp=rows.sbp[:2400].to_numpy())
    if form == "ages":
        rows["age"] = [2025 - day.year for day in rows.pop("born")]
    rows = rows.drop(columns=["stay", *(["sex"] * (form == "no sex"))])
    found = person_columns(arrays(rows.drop(columns="who")))
    assert found and rows.groupby(found).ngroup().groupby(rows.who).nunique().max() == 1
    assert rows.groupby(found).ngroups > 0.95 * rows.who.nunique()


@pytest.mark.parametrize("seed", range(3))
def test_columns_that_merely_depend_on_each_other_make_no_people(seed):
    rng = np.random.default_rng(seed)
    rows = people(8000, rng).drop(columns="who")
    age = np.array([2025 - day.year for day in rows.pop("born")])
    postcode, weight = rng.zipf(1.3, 8000) % 3000, rng.normal(75, 12, 8000).round()
    rows = rows.assign(
        age=age,
        band=age // 5,
        title=np.where(rows.sex == "F", "Ms", "Mr"),
        height=rows.height.round() + 12 * (rows.sex == "M"),
        postcode=postcode,
        town=postcode // 30,
        provider_id=rng.integers(400, size=8000),
        weight=weight,
        case_id=2 * age + (rows.sex == "M") + 1000 * rng.integers(12, size=8000),
    )
    assert person_columns(arrays(rows.assign(bmi=weight / rows.height**2))) == []


def test_init_names_the_person_or_takes_the_id(tmp_path):
    stays().rename(columns={"who": "MRD No."}).drop(columns="stay").to_csv(tmp_path / "s.csv", index=False)
    assert yaml.safe_load(cohortsmith.init(tmp_path))["subjects"]["person"] == "MRD No."
    draft = yaml.safe_load(cohortsmith.init(tmp_path, id="mrd no."))
    assert draft["subjects"]["id"] == "MRD No." and "sbp" in draft["events"]["s"]["columns"]
    with pytest.raises(CohortsmithError, match=r'Did you mean "MRD No\."'):
        cohortsmith.init(tmp_path, id="MRD")


def test_a_far_date_of_one_person_is_not_released_as_a_sentinel(tmp_path):
    rows = stays()
    rows.loc[rows.diagnosis == "rare 3", "born"] = pd.Timestamp("1899-03-17").date()
    events = rows[["stay", "born"]].assign(day=1).rename(columns={"born": "noted"})
    study = {
        "holdout": 0,
        "subjects": {"source": "s.csv", "id": "stay", "person": "who", "columns": COLUMNS},
        "events": {"e": {"source": "e.csv", "time": "day", "columns": {"noted": "date"}}},
    }
    folder = generated(write_study(tmp_path, study, {"s.csv": rows, "e.csv": events}))
    assert not any("1899-03-17" in (folder / f"{name}.csv").read_text() for name in ("subjects", "e"))
