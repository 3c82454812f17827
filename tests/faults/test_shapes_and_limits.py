"""Faults that each need tables of their own."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support.faults import generated, write_study

import cohortsmith
from cohortsmith.errors import StudyError

RNG = np.random.default_rng(0)
PEOPLE = {"id": np.arange(100), "sex": RNG.choice(["F", "M"], 100)}


def study_of(format="csv", **events):
    subjects = {"source": f"people.{format}", "id": "id", "columns": {"sex": "category"}}
    return {"subjects": subjects} | (
        {"events": {"rows": {"source": f"rows.{format}", **events}}} if events else {}
    )


def test_monthly_rows_stay_on_the_last_day_of_a_month(tmp_path):
    months = np.datetime64("1965-01") + RNG.integers(48, size=600)
    rows = {"id": RNG.integers(100, size=600), "month": months.astype("datetime64[D]") - 1}
    folder = generated(
        write_study(tmp_path, study_of(time="month"), {"people.csv": PEOPLE, "rows.csv": rows})
    )
    made = pd.read_csv(folder / "rows.csv", parse_dates=["month"])["month"]
    assert made.dt.is_month_end.all() and made.nunique() > 30


def test_elapsed_times_keep_their_spelling(tmp_path):
    rows = {
        "id": RNG.integers(100, size=600),
        "at": [f"{n // 2:02}:{n % 2 * 30:02}" for n in RNG.integers(96, size=600)],
    }
    folder = generated(write_study(tmp_path, study_of(time="at"), {"people.csv": PEOPLE, "rows.csv": rows}))
    made = set(pd.read_csv(folder / "rows.csv")["at"])
    assert len(made) > 50 and made <= {f"{n // 2:02}:{n % 2 * 30:02}" for n in range(96)}


def test_a_study_whose_only_event_table_is_empty(tmp_path):
    tables = {"people.csv": PEOPLE, "rows.csv": {"id": [], "day": [], "cost": []}}
    folder = generated(write_study(tmp_path, study_of(time="day", columns={"cost": "number"}), tables))
    assert (folder / "rows.csv").read_text() == "id,day,cost\n"
    assert len(pd.read_csv(folder / "subjects.csv")) == 100


def test_a_single_subject_is_refused_and_can_be_generated(tmp_path):
    with pytest.raises(StudyError, match="too few"):
        generated(write_study(tmp_path, study_of(), {"people.csv": pa.table(PEOPLE)[:1]}))
    folder = generated(write_study(tmp_path, study_of(), {"people.csv": PEOPLE}), subjects=1)
    assert len(pd.read_csv(folder / "subjects.csv")) == 1


def test_an_id_repeated_with_other_values_asks_for_an_order(tmp_path):
    people = {"id": [*range(100), 0], "sex": ["F"] * 100 + ["M"]}
    with pytest.raises(StudyError, match="`order`"):
        generated(write_study(tmp_path, study_of(), {"people.csv": people}))


def test_keys_widen_rather_than_overflow(tmp_path):
    people = PEOPLE | {"id": pa.array(range(100), pa.int8())}
    folder = generated(write_study(tmp_path, study_of("parquet"), {"people.parquet": people}), subjects=1000)
    ids = pq.read_table(folder / "subjects.parquet")["id"].to_numpy()
    assert len(set(ids)) == 1000 and ids.min() >= 100


def test_visit_keys_of_different_lengths_link(tmp_path):
    visits = {
        "id": np.arange(300) % 100,
        "visit": 85 + 1000 * np.arange(300),
        "day": RNG.integers(99, size=300),
    }
    study = study_of(time="day", key="visit")
    study["events"]["codes"] = {"source": "codes.csv", "parent": "rows"}
    folder = generated(
        write_study(tmp_path, study, {"people.csv": PEOPLE, "rows.csv": visits, "codes.csv": visits})
    )
    codes = pd.read_csv(folder / "codes.csv")
    assert len(codes.merge(pd.read_csv(folder / "rows.csv"), on=["id", "visit"])) == len(codes) > 100


def test_sql_that_fails_on_a_row_quotes_no_value(tmp_path):
    study = study_of()
    study["subjects"]["where"] = "CAST(name AS INT) > 0"
    with pytest.raises(StudyError, match="fails on some rows") as error:
        generated(write_study(tmp_path, study, {"people.csv": PEOPLE | {"name": ["Secret"] * 100}}))
    assert "Secret" not in str(error.value)


@pytest.mark.slow
def test_hundreds_of_columns(tmp_path):
    def wide(rows):
        return {f"c{n}": RNG.integers(3 if n % 2 else 50, size=rows) for n in range(300)}

    columns = {f"c{n}": "category" if n % 2 else "number" for n in range(300)}
    study = study_of(time="day", columns=columns)
    study["subjects"]["columns"] = dict(columns)
    rows = {"id": RNG.integers(100, size=500), "day": RNG.integers(99, size=500), **wide(500)}
    folder = generated(
        write_study(tmp_path, study, {"people.csv": PEOPLE | wide(100), "rows.csv": rows}, steps=2)
    )
    for name in ("subjects", "rows"):
        made = pd.read_csv(folder / f"{name}.csv")[list(columns)]
        assert made.notna().all(axis=None) and made.nunique().min() > 1


@pytest.mark.slow
def test_tens_of_thousands_of_codes(tmp_path):
    codes = np.array([f"X{n:05}" for n in range(30_000)])
    people = {"id": np.arange(5000), "sex": RNG.choice(["F", "M"], 5000)}
    rows = {
        "id": RNG.integers(5000, size=600_000),
        "day": RNG.integers(99, size=600_000),
        "code": codes.repeat(20),
    }
    study = write_study(
        tmp_path,
        study_of(time="day", columns={"code": "category"}),
        {"people.csv": people, "rows.csv": rows},
        2,
    )
    made = set(pd.read_csv(generated(study, subjects=500) / "rows.csv")["code"])
    assert len(made) > 10_000 and made <= {*codes, "(other)"}


def test_too_many_columns_are_refused_before_training(tmp_path):
    study = study_of()
    study["subjects"]["columns"] = {f"c{n}": "number" for n in range(2001)}
    with pytest.raises(StudyError, match="limit of 2,000"):
        cohortsmith.load_study(write_study(tmp_path, study, {}))


@pytest.mark.parametrize("missing", [0.4, 0.005])
def test_a_date_is_kept_where_the_one_that_it_comes_after_is_missing(tmp_path, missing):
    rng = np.random.default_rng(0)
    diagnosed = pd.Series(pd.Timestamp("2010") + pd.to_timedelta(rng.integers(2000, size=2000), "D"))
    died = diagnosed + pd.to_timedelta(rng.integers(300, size=2000), "D")
    people = pd.DataFrame({"diagnosed": diagnosed.mask(rng.random(2000) < missing), "died": died})
    columns = {"diagnosed": "date", "died": {"type": "date", "after": "diagnosed"}}
    study = {"subjects": {"source": "people.parquet", "columns": columns}}
    made = pd.read_parquet(
        generated(write_study(tmp_path, study, {"people.parquet": people})) / "subjects.parquet"
    )
    assert made.died.notna().mean() > 0.995
    assert (made.died - made.diagnosed).dropna().dt.days.between(0, 300).mean() > 0.997
    if missing > 0.1:
        assert made.died[made.diagnosed.isna()].dt.year.std() == pytest.approx(died.dt.year.std(), rel=0.15)


def test_a_small_count_does_not_come_back_exactly(tmp_path):
    people = {"code": np.repeat([f"c{number}" for number in range(100)], 20)}
    study = {"holdout": 0, "subjects": {"source": "people.csv", "columns": {"code": "category"}}}
    made = pd.read_csv(generated(write_study(tmp_path, study, {"people.csv": people})) / "subjects.csv")
    assert made.code.value_counts().std() == pytest.approx(20**0.5, rel=0.3)


def test_a_table_with_only_a_header_is_refused_plainly(tmp_path):
    study = study_of()
    study["subjects"]["columns"]["born"] = "date"
    with pytest.raises(StudyError, match="0 people"):
        cohortsmith.prepare(
            write_study(tmp_path, study, {"people.csv": {"id": [], "sex": [], "born": []}}), tmp_path / "run"
        )
