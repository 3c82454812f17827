"""Small made-up extracts in the shapes that custodians bring."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

TESTS = {
    "sodium": (140, 3, "mmol/L"),
    "creatinine": (1.0, 0.1, "mg/dL"),
    "platelets": (250_000, 20_000, "/uL"),
}


def _days(start, days) -> pd.Series:
    return pd.Series(pd.to_datetime(start) + pd.to_timedelta(np.asarray(days), "D"))


def clinic(folder: Path, subjects: int = 200) -> Path:
    """Patients, their stays, the stays' codes and lab results, with identifiers left in."""
    rng, count = np.random.default_rng(0), 3 * subjects
    ids = np.array([f"{number:07}" for number in 48_000 + 7 * np.arange(subjects)])
    patients = {
        "id": ids,
        "Surname": rng.choice(["Aa", "Bb", "Cc"], subjects),
        "contact": [f"p{number}@example.org" for number in range(subjects)],
        "sex": rng.choice(["F", "M"], subjects),
        "born": _days("1940-01-01", rng.integers(20_000, size=subjects)).dt.strftime("%d/%m/%Y"),
        "weight": np.where(
            rng.random(subjects) < 0.1, "?", rng.normal(75, 12, subjects).round(1).astype(str)
        ),
    }
    admitted = _days("2020-01-01", rng.integers(700, size=count))
    stays = pd.DataFrame(
        {
            "stay_id": 900_000 + np.arange(count),
            "patient_id": rng.choice(ids, count),
            "discharged": admitted + pd.to_timedelta(rng.integers(9, size=count), "D"),
            "admitted": admitted,
            "provider_id": rng.integers(9, size=count),
            "story": [f"seen on the ward and sent home, visit {number}" for number in range(count)],
        }
    )
    coded = stays.loc[stays.index.repeat(2), ["stay_id"]].assign(seq=[1, 2] * count)
    coded["icd_version"] = rng.choice([9, 10], 2 * count)
    old, new = (
        rng.choice(codes, 2 * count) for codes in (["0389", "4019", "25000"], ["I10", "E119", "J189"])
    )
    coded["icd_code"] = np.where(coded["icd_version"] == 9, old, new)
    labs = stays.sample(2 * count, replace=True, random_state=0)[["patient_id", "admitted"]]
    labs = labs.rename(columns={"admitted": "taken"}).assign(test=rng.choice(list(TESTS), 2 * count))
    mean, spread, labs["unit"] = zip(*labs["test"].map(TESTS), strict=True)
    labs["result"] = rng.normal(mean, spread).round(1)
    folder.mkdir(parents=True, exist_ok=True)
    pd.DataFrame(patients).to_csv(folder / "patients.csv", index=False, sep=";")
    stays.to_csv(folder / "stays.csv", index=False)
    coded.to_csv(folder / "stay_codes.csv", index=False)
    for year, rows in labs.groupby(labs["taken"].dt.year):
        rows.to_csv(folder / f"labs_{year}.csv", index=False)
    return folder


def omop(folder: Path, people: int = 150) -> Path:
    """With repeated keys, dangling visits, a rare concept and a person with no observation period."""
    rng, count = np.random.default_rng(0), 4 * people
    ids, born = np.arange(1, people + 1), _days("1950-01-01", rng.integers(15_000, size=people))
    starts = _days("2015-01-01", rng.integers(300, size=people))
    who = rng.integers(people, size=count)
    day = starts[who].reset_index(drop=True) + pd.to_timedelta(rng.integers(900, size=count), "D")
    tables = {
        "PERSON": {
            "person_id": ids,
            "gender_concept_id": rng.choice([8507, 8532], people),
            "year_of_birth": born.dt.year,
            "month_of_birth": born.dt.month,
            "day_of_birth": born.dt.day,
            "birth_datetime": born.dt.strftime("%F %T"),
            "race_concept_id": 0,
            "ethnicity_concept_id": 0,
            "location_id": ids,
            "person_source_value": [f"MRN{number}" for number in ids],
        },
        "OBSERVATION_PERIOD": {
            "observation_period_id": ids[1:],
            "person_id": ids[1:],
            "observation_period_start_date": starts[1:],
            "observation_period_end_date": starts[1:] + pd.Timedelta(days=1000),
            "period_type_concept_id": 32817,
        },
        "VISIT_OCCURRENCE": {
            "visit_occurrence_id": np.arange(count),
            "person_id": ids[who],
            "visit_concept_id": 9201,
            "visit_start_date": day,
            "visit_end_date": day + pd.to_timedelta(rng.integers(4, size=count), "D"),
            "visit_type_concept_id": 32817,
            "provider_id": rng.integers(5, size=count),
        },
        "CONDITION_OCCURRENCE": {
            "condition_occurrence_id": np.arange(count) // 2,
            "person_id": ids[who],
            "condition_concept_id": np.where(np.arange(count) < 60, 4_000_000 + np.arange(count), 201826),
            "condition_start_date": day,
            "condition_type_concept_id": 32817,
            "visit_occurrence_id": np.arange(count) + count * rng.integers(2, size=count),
        },
    }
    dead = np.arange(1, people, 3)
    tables["DEATH"] = {
        "person_id": ids[dead],
        "death_date": starts[dead] + pd.Timedelta(days=1000),
        "death_datetime": (starts[dead] + pd.Timedelta(days=1000)).dt.strftime("%F %T"),
        "death_type_concept_id": 32817,
    }
    clock = pd.to_timedelta(rng.integers(8 * 60, 18 * 60, count), "min")
    tables["MEASUREMENT"] = {
        "measurement_id": np.arange(count),
        "person_id": ids[who],
        "measurement_concept_id": 3004249,
        "measurement_date": day,
        "measurement_datetime": day + clock,
        "measurement_time": (day + clock).dt.strftime("%T"),
        "measurement_type_concept_id": 32817,
        "value_as_number": rng.normal(130, 15, count).round(),
    }
    folder.mkdir(parents=True, exist_ok=True)
    for name, columns in tables.items():
        pd.DataFrame(columns).to_csv(folder / f"{name}.csv", index=False)
    (folder / "SPECIMEN.csv").write_text("specimen_id,person_id,specimen_date\n")
    return folder


def meds(folder: Path, subjects: int = 150) -> Path:
    rng, rows = np.random.default_rng(0), []
    for subject in range(5000, 5000 + subjects):
        times = _days("2020-01-01", np.sort(rng.integers(24 * 365, size=6)) / 24).dt.round("h")
        rows += [(subject, None, f"SEX//{rng.choice(['F', 'M'])}", None)]
        rows += [(subject, None, "HEIGHT", round(rng.normal(170, 9)))]
        rows += [(subject, _days("1950-01-01", [rng.integers(15_000)])[0], "MEDS_BIRTH", None)]
        for time, test in zip(times[:-1], rng.choice([*TESTS, "visit"], 5), strict=True):
            rows += [(subject, time, f"LAB//{test}", rng.normal(*TESTS[test][:2]) if test in TESTS else None)]
        rows += [(subject, times.iloc[-1], "MEDS_DEATH", None)] * (subject % 4 == 0)
    types = {
        "subject_id": pa.int64(),
        "time": pa.timestamp("us"),
        "code": pa.string(),
        "numeric_value": pa.float32(),
    }
    table = pa.table(list(zip(*rows, strict=True)), schema=pa.schema(types))
    for split, part in (
        ("train", table.filter(pa.compute.field("subject_id") >= 5030)),
        ("held_out", table.filter(pa.compute.field("subject_id") < 5030)),
    ):
        (folder / "data" / split).mkdir(parents=True)
        pq.write_table(part, folder / "data" / split / "0.parquet")
    return folder
