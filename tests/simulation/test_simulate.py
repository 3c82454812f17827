import duckdb
import numpy as np
import pytest
from lifelines import CoxPHFitter
from support.claims import structure

from cohortsmith.errors import CohortsmithError
from cohortsmith.simulation import HAZARD_RATIOS, folder, simulate
from cohortsmith.simulation.population import draw_population, history_lengths, lengths_totalling
from cohortsmith.study import load_study


def connect(study_file):
    """Each table under its key in the study, and all of their times as `events`."""
    study, database = load_study(study_file), duckdb.connect()
    for name, table in study.tables.items():
        database.read_parquet(f"{table.source.path}/*.parquet").create_view(name)
    parts = [
        f"SELECT patient_id, {t.time}::DATE AS day, '{n}' AS kind FROM {n}" for n, t in study.events.items()
    ]
    database.execute(f"CREATE VIEW events AS {' UNION ALL '.join(parts)}")
    return database


def one(database, query):
    return database.sql(query).fetchall()[0][0]


def contents(root):
    return {file.relative_to(root): file.read_bytes() for file in root.rglob("*") if file.is_file()}


@pytest.fixture(scope="module")
def study_file(tmp_path_factory):
    return simulate(tmp_path_factory.mktemp("claims"), rows=3_000_000, seed=1)


@pytest.fixture(scope="module")
def claims(study_file):
    return connect(study_file)


def test_a_cox_model_recovers_the_planted_ratios(study_file, claims):
    cohort = claims.sql((study_file.parent / "new_users.sql").read_text()).df()
    assert len(cohort) == one(claims, "SELECT count(*) FROM subjects")
    fit = CoxPHFitter().fit(cohort[["days", "died", *HAZARD_RATIOS]], "days", "died")
    for name, ratio in HAZARD_RATIOS.items():
        error = fit.standard_errors_[name]
        assert abs(fit.params_[name] - np.log(ratio)) < 3 * error
        assert np.log(ratio) > 5 * error  # So a missing effect could not pass.


def test_the_study_lists_every_column(study_file, claims):
    study = load_study(study_file)
    for name in study.tables:
        assert set(study.roles(name)) == set(claims.table(name).columns)


def test_tables_have_the_rows_asked_for_in_the_published_shares(claims):
    rows = dict(claims.sql("SELECT kind, count(*) FROM events GROUP BY kind").fetchall())
    assert sum(rows.values()) == 3_000_000
    assert rows["drugs"] / 3e6 == pytest.approx(47 / 92, abs=0.02)
    assert rows["claims"] / 3e6 == pytest.approx(29 / 92, abs=0.02)
    assert one(claims, "SELECT max(day) - min(day) FROM events") == 2556


def test_a_history_runs_from_one_prescription_to_one_closing_event(claims):
    histories = """
        SELECT any_value(first_seen) = min(day) AS starts, count_if(day = first_seen) AS on_first_day,
            arg_max(kind, day) AS last, count_if(kind IN ('deaths', 'last_observation')) AS endings
        FROM events JOIN subjects USING (patient_id) GROUP BY patient_id"""
    assert set(claims.sql(histories).fetchall()) == {(True, 1, "deaths", 1), (True, 1, "last_observation", 1)}


def test_stays_have_unique_keys_and_do_not_overlap(claims):
    assert one(claims, "SELECT count(DISTINCT stay_id) = count(*) FROM stays")
    following = "lead(admitted) OVER (PARTITION BY patient_id ORDER BY stay_id)"
    wrong = f"FROM stays QUALIFY discharged < admitted OR discharged > {following}"
    assert one(claims, f"SELECT count(*) FROM ({wrong})") == 0


@pytest.mark.parametrize(
    ("table", "column", "pattern"),
    [
        ("drugs", "atc", r"[A-V]\d\d[A-Z]{2}\d\d"),
        ("claims", "icd9", r"\d{3}(\.\d\d?)?"),
        ("emergency", "icd10", r"[A-Z]\d\d(\.\d)?"),
    ],
)
def test_codes_are_well_formed_and_long_tailed(claims, table, column, pattern):
    counts = claims.sql(f"SELECT {column} AS code, count(*) AS n FROM {table} GROUP BY code").df()
    assert counts.code.str.fullmatch(pattern).all()
    assert len(counts) > 100
    assert counts.n.max() > 30 * counts.n.median()


def test_claims_have_the_structure_of_real_ones(study_file):
    found = structure(study_file.parent)
    assert found["wrong sex"] == found["wrong age"] == found["once-only codes repeated"] == 0
    assert found["drugs after their diagnosis"] == 1
    assert found["chronic codes repeated"] > 0.8 and found["refills on time"] > 0.3
    assert found["glucose with hba1c"] > 0.8 and found["a subject's own level"] > 0.6
    assert found["claims at weekends"] < 0.002 < 0.25 < found["drugs at weekends"]
    assert found["emergencies from noon to six"] > 0.4 and found["influenza in winter"] > 0.65


def test_each_lab_test_has_its_own_scale(claims):
    medians = dict(claims.sql("SELECT test, median(result) FROM labs GROUP BY test").fetchall())
    assert medians["sodium"] == pytest.approx(139, abs=2)
    assert medians["potassium"] == pytest.approx(4.2, abs=0.2)


def test_full_size_has_the_published_history_lengths():
    events = draw_population(lengths_totalling(92_000_000), np.random.default_rng(0)).events
    percentiles = np.percentile(events, [0, 5, 10, 25, 50, 75, 90, 95, 100])
    assert percentiles == pytest.approx([2, 25, 40, 84, 175, 349, 660, 997, 36_774], rel=0.01, abs=1)


def test_any_number_of_rows_is_met_exactly():
    for rows in [2, 3, 500, *np.random.default_rng(0).integers(2, 2_000_000, 50)]:
        lengths = lengths_totalling(int(rows))
        assert lengths.sum() == rows
        assert lengths.min() >= 2


@pytest.mark.parametrize("size", [{"rows": 2}, {"subjects": 1}, {"subjects": 100}])
def test_tiny_cohorts(tmp_path, size):
    database = connect(simulate(tmp_path, **size))
    assert one(database, "SELECT count(*) FROM subjects") == size.get("subjects", 1)
    assert one(database, "SELECT count(*) FROM events") == size.get(
        "rows", history_lengths(size.get("subjects", 1)).sum()
    )


def test_the_seed_alone_decides_the_tables(tmp_path, monkeypatch):
    monkeypatch.setattr(folder, "SHARD_ROWS", 5000)
    simulate(tmp_path / "first", subjects=100, seed=3)
    simulate(tmp_path / "other", subjects=100, seed=4)
    monkeypatch.setattr(folder, "MAX_THREADS", 1)
    simulate(tmp_path / "again", subjects=200)  # Leaves more parts than the next run writes.
    simulate(tmp_path / "again", subjects=100, seed=3)
    assert contents(tmp_path / "first") == contents(tmp_path / "again") != contents(tmp_path / "other")


@pytest.mark.parametrize("simulated_before", [False, True])
@pytest.mark.parametrize("name", ["study.yaml", "drugs/mine.parquet"])
def test_other_peoples_files_are_left_alone(tmp_path, name, simulated_before):
    if simulated_before:
        simulate(tmp_path, subjects=5)
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("mine")
    before = contents(tmp_path)
    with pytest.raises(CohortsmithError, match=name):
        simulate(tmp_path, subjects=5)
    assert contents(tmp_path) == before


def test_parts_from_another_program_are_left_alone(tmp_path):
    (tmp_path / "labs").mkdir()
    (tmp_path / "labs/part-00000.parquet").write_text("mine")
    with pytest.raises(CohortsmithError, match="in the way"):
        simulate(tmp_path, subjects=5)


@pytest.mark.parametrize("size", [{"rows": 0}, {"subjects": -1}, {"rows": 9, "subjects": 9}, {"seed": -1}])
def test_impossible_settings_are_refused(tmp_path, size):
    with pytest.raises(CohortsmithError, match=next(iter(size))):
        simulate(tmp_path, **size)
