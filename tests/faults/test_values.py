"""Formulas, orders, sentinels and extreme numbers come out with the right values."""

from datetime import date, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.faults import generated, write_study

import cohortsmith
from cohortsmith.columns.layout import Ordering
from cohortsmith.columns.scales import Scales
from cohortsmith.errors import StudyError
from cohortsmith.generation import shards, writing
from cohortsmith.generation.orders import rising

SIZE = 300
OPEN, UNKNOWN = date(9999, 12, 31), date(1900, 1, 1)


def flat(folder, columns, **rows):
    study = {"holdout": 0, "subjects": {"source": "p.parquet", "columns": columns}}
    return write_study(folder, study, {"p.parquet": rows})


def visits(folder, rows, **table):
    study = {
        "holdout": 0,
        "subjects": {"source": "p.parquet", "id": "id"},
        "events": {"e": {"source": "e.parquet", **table}},
    }
    return write_study(folder, study, {"p.parquet": {"id": range(SIZE)}, "e.parquet": rows})


def read(folder, name):
    return pq.read_table(folder / f"{name}.parquet").to_pandas(timestamp_as_object=True)


@pytest.fixture(scope="module")
def dosing(tmp_path_factory):
    rng, count = np.random.default_rng(0), 4 * SIZE
    rows = {"id": np.arange(count) // 4, "day": np.arange(count) % 4 * 30, "dose": rng.integers(1, 9, count)}
    formulas = {
        "twice": "2 * total",
        "total": "sum(dose) OVER (PARTITION BY id ORDER BY day)",
        "share": "dose / sum(dose) OVER ()",
        "dose": "CASE WHEN day = 0 THEN 1 ELSE dose END",
    }
    columns = {name: {"derive": formula} for name, formula in formulas.items()}
    rows |= {"twice": rows["dose"], "total": rows["dose"], "share": rng.random(count)}
    return visits(tmp_path_factory.mktemp("dosing"), rows, time="day", columns=columns)


def test_formulas_see_windows_each_other_and_their_own_column(dosing, monkeypatch):
    monkeypatch.setattr(shards, "SPLIT_EVENTS", 10)
    rows = read(generated(dosing), "e")
    so_far = rows.groupby(["id", "day"]).dose.sum().groupby("id").cumsum()
    assert rows.total.tolist() == so_far[list(zip(rows.id, rows.day, strict=True))].tolist()
    assert (rows.twice == 2 * rows.total).all() and rows.share.sum() == pytest.approx(1)
    assert set(rows.dose[rows.day == 0]) == {1} and set(rows.dose[rows.day > 0]) == set(range(1, 9))


def test_a_window_over_other_subjects_is_refused_where_tables_come_in_parts(dosing, monkeypatch):
    monkeypatch.setattr(writing, "ONE_FILE_ROWS", 10)
    with pytest.raises(StudyError, match=r"share\.derive: reads other subjects' rows"):
        generated(dosing, seed=1)


@pytest.mark.parametrize(
    ("formula", "cause"),
    [
        ("(SELECT max(a) FROM 'FILE')", "but no file"),
        ("(SELECT length(content) FROM read_blob('FILE'))", "but no file"),
        ("c + 1", "goes round in a circle"),
        ("sum(a)", "cannot aggregate"),
        ("a * 1e30", "cannot be computed"),
    ],
)
def test_a_formula_that_cannot_give_right_values_is_refused(tmp_path, formula, cause):
    formula = formula.replace("FILE", str(tmp_path / "p.parquet"))
    columns = {"a": "number", "b": {"derive": formula}, "c": {"derive": "b"}}
    with pytest.raises(StudyError, match=cause):
        generated(flat(tmp_path, columns, **dict.fromkeys("abc", range(1, 41))))


def test_order_columns_keep_their_values(tmp_path):
    rng, weeks = np.random.default_rng(0), np.array([0, 4, 12, 24, 52])
    attended = [(subject, week) for subject in range(SIZE) for week in weeks[rng.random(5) < 0.7]]
    stays = pd.DataFrame(attended, columns=["id", "week"]).assign(stay=lambda rows: rows.index + 10**6)
    lines = stays.loc[stays.index.repeat(rng.integers(1, 4, len(stays))), ["id", "stay"]]
    lines["line"] = lines.groupby("stay").cumcount()
    study = {
        "subjects": {"source": "p.csv", "id": "id"},
        "events": {
            "stays": {"source": "s.parquet", "key": "stay", "order": "week"},
            "lines": {"source": "l.parquet", "parent": "stays", "order": "line"},
            "serials": {"source": "n.parquet", "parent": "stays", "order": "serial"},
        },
    }
    serials = stays[["id", "stay"]].assign(serial=rng.permutation(len(stays)) + 70_000)
    tables = {"p.csv": {"id": range(SIZE)}, "s.parquet": stays, "l.parquet": lines, "n.parquet": serials}
    folder = generated(write_study(tmp_path, study, tables, steps=30))
    drawn = read(folder, "stays")
    assert set(drawn.week) == set(weeks) and drawn.week.mean() == pytest.approx(stays.week.mean(), rel=0.15)
    assert (drawn.groupby("id").week.diff().dropna() > 0).mean() > 0.9
    drawn = read(folder, "lines")
    assert drawn.line.equals(drawn.groupby("stay").cumcount())
    assert read(folder, "serials").serial.max() < 20


@settings(derandomize=True, deadline=None)
@given(st.lists(st.lists(st.sampled_from([0, 4, 12, 24]), min_size=1, max_size=4), min_size=1, max_size=6))
def test_ordered_values_rise_strictly_and_change_only_where_they_tie(groups):
    groups = [*groups, [0, 4, 12, 24]]
    siblings = np.repeat(np.arange(len(groups)), list(map(len, groups)))
    values = rising(
        pa.array(np.concatenate(groups)), Ordering(), siblings, np.zeros(len(siblings))
    ).to_numpy()
    for number, group in enumerate(groups):
        own = values[siblings == number].tolist()
        assert own == sorted(set(own)) and (len(set(group)) < len(group) or own == sorted(group))


@pytest.mark.slow
def test_sentinels_are_kept_and_nothing_near_them_is_invented(tmp_path):
    rng, count = np.random.default_rng(0), 4 * SIZE
    starts = [date(2020, 1, 1) + timedelta(int(day)) for day in rng.integers(700, size=count)]
    ends = [rng.choice([OPEN, UNKNOWN, None, day + timedelta(9)], p=[0.3, 0.1, 0.1, 0.5]) for day in starts]
    people = {
        "id": range(SIZE),
        "died": [
            rng.choice([OPEN, date(2022, 1, 1) + timedelta(int(day))]) for day in rng.integers(99, size=SIZE)
        ],
        "weight": np.where(rng.random(SIZE) < 0.1, 999, rng.integers(50, 120, SIZE)),
    }
    study = {
        "subjects": {"source": "p.parquet", "id": "id", "ends": "died", "columns": {"weight": "number"}},
        "events": {
            "e": {"source": "e.parquet", "time": "day", "columns": {"end": {"type": "date", "after": "day"}}}
        },
    }
    events = {"id": np.arange(count) // 4, "day": starts, "end": ends}
    file = write_study(tmp_path, study, {"p.parquet": people, "e.parquet": events}, steps=60)
    cohortsmith.run(file, tmp_path / "run", until="report", subjects=2000)
    subjects, rows = (read(tmp_path / "run/confidential/candidate", name) for name in ("subjects", "e"))
    shares = [(rows.end == OPEN).mean(), (rows.end == UNKNOWN).mean(), rows.end.isna().mean()]
    assert shares == pytest.approx([0.3, 0.1, 0.1], abs=0.04)
    closed = rows[rows.end.notna() & ~rows.end.isin([OPEN, UNKNOWN])]
    assert (closed.end - closed.day).max() == timedelta(9)
    assert (subjects.died == OPEN).mean() == pytest.approx(0.5, abs=0.08)
    assert {day.year for day in subjects.died.dropna()} == {2022, 9999} and subjects.died.isna().mean() < 0.01
    assert (subjects.weight == 999).mean() == pytest.approx(0.1, abs=0.04)
    assert subjects.weight[subjects.weight != 999].between(50, 120).all()


@pytest.mark.parametrize("exponents", [(-29, -27), (-200, 0), (-15, 15), (17, 18), (25, 29)])
def test_numbers_of_any_size_keep_their_distribution(exponents):
    rng = np.random.default_rng(0)
    real, zeros = 10 ** rng.uniform(*exponents, 2000), np.zeros(2000, dtype=np.int64)
    scales = Scales.of(real, np.arange(2000), 96, 5)
    drawn = scales.decode(scales.encode(real, zeros), zeros, rng.random(2000))
    deciles = [np.quantile(np.log10(values), np.arange(1, 10) / 10) for values in (real, drawn)]
    assert deciles[1] == pytest.approx(deciles[0], abs=np.ptp(exponents) / 50)


def test_long_integers_and_ids_beside_decimals_stay_in_range(tmp_path):
    rng = np.random.default_rng(0)
    rows = {
        "id": 1234567890123456 + 7919 * np.arange(SIZE),
        "cost": pa.array([Decimal(int(cents)) / 100 for cents in rng.integers(9999, size=SIZE)]),
        "huge": 2**63 - 1 - rng.integers(2, size=SIZE) * rng.integers(2**62, size=SIZE),
    }
    columns = {"cost": "number", "huge": "number"}
    study = {"subjects": {"source": "p.parquet", "id": "id", "columns": columns}}
    drawn = read(generated(write_study(tmp_path, study, {"p.parquet": rows})), "subjects")
    assert drawn.huge.min() >= 2**62 and drawn.cost.between(0, 100).all()


@pytest.mark.parametrize("scale", [1e200, 1e-200])
def test_numbers_past_the_limit_are_refused(tmp_path, scale):
    with pytest.raises(StudyError, match=r"columns\.a: .* the limit"):
        generated(flat(tmp_path, {"a": "number"}, a=np.random.default_rng(0).random(SIZE) * scale))
