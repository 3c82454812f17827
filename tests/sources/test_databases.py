import datetime as dt
import sqlite3
import subprocess
import sys
from decimal import Decimal
from urllib.parse import quote

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import yaml
from support.databases import PASSWORD, server
from support.frames import registry, study_on
from upath import UPath

import cohortsmith
from cohortsmith.errors import StudyError
from cohortsmith.sources import databases
from cohortsmith.sources.copying import write_batches
from cohortsmith.sources.databases import snapshot
from cohortsmith.study.sources import Database


def rows_of(database, **source):
    return pa.concat_tables(list(database.batches(Database(database="-", **source), "source"))[1:])


def test_declared_keys_link_tables_whatever_their_names(tmp_path):
    people, visits = registry().values()
    with sqlite3.connect(tmp_path / "r.db") as database:
        database.executescript("""
            CREATE TABLE henkilo (tunnus INT PRIMARY KEY, sukupuoli TEXT, paino REAL);
            CREATE TABLE kaynti (jarjestys INT PRIMARY KEY, kuka INT REFERENCES henkilo (tunnus), pvm DATE);
            CREATE TABLE syy (mika INT REFERENCES kaynti (jarjestys), koodi TEXT);
        """)
        database.executemany("INSERT INTO henkilo VALUES (?, ?, ?)", people.values.tolist())
        for row in visits.itertuples():
            database.execute("INSERT INTO kaynti VALUES (?, ?, ?)", (row.Index, row.nr, str(row.seen)))
            database.execute("INSERT INTO syy VALUES (?, ?)", (row.Index, row.reason))
    study = yaml.safe_load(cohortsmith.init(tmp_path / "r.db"))
    assert (study["subjects"]["id"], study["events"]["kaynti"]["id"]) == ("tunnus", "kuka")
    assert study["events"]["syy"]["parent"] == {"table": "kaynti", "column": "mika"}
    assert cohortsmith.prepare(study, tmp_path / "run")["rows"]["syy"]["usable"] == len(visits)


def test_a_late_batch_widens_a_column(tmp_path):
    batches = [{"a": [None], "b": [1], "c": [1]}, {"a": ["x"], "b": [1.5], "c": ["n/a"]}]
    write_batches(map(pa.table, batches), file := UPath(tmp_path) / "t.parquet", lambda _: None)
    assert pq.read_table(file).to_pydict() == {"a": [None, "x"], "b": [1, 1.5], "c": ["1", "n/a"]}
    assert list(tmp_path.iterdir()) == [file]


@pytest.mark.parametrize(
    "url", ["postgresql://me:hunter2@db/x", "mssql+pyodbc:///?odbc_connect=PWD%3Dhunter2"]
)
def test_a_password_in_a_study_is_refused_and_not_repeated(url):
    with pytest.raises(StudyError, match="keep the password in the environment") as refusal:
        cohortsmith.load_study(study_on(lambda name: {"database": url, "table": name}))
    assert "hunter2" not in str(refusal.value)


@pytest.fixture(
    scope="module", params=[pytest.param(own, marks=pytest.mark.slow) for own in ("postgresql", "mariadb")]
)
def served(request):
    with server(request.param) as (url, engine), pytest.MonkeyPatch.context() as patch:
        patch.setenv("DB_PASSWORD", PASSWORD)
        for name, rows in registry().items():
            rows.to_sql(name, engine, index=False)

        def execute(statement):
            with engine.connect() as connection:
                result = connection.exec_driver_sql(statement)
                return result.all() if result.returns_rows else None

        yield url, execute


def series(url, count):
    return f"generate_series(1, {count}) AS s(seq)" if url.startswith("postgresql") else f"seq_1_to_{count}"


def test_a_server_is_drafted_and_run_and_its_password_is_kept_nowhere(served, tmp_path, capfd):
    draft = cohortsmith.init(served[0].replace("${DB_PASSWORD}", quote(PASSWORD, safe="")))
    study = yaml.safe_load(draft.replace("COHORTSMITH_PASSWORD", "DB_PASSWORD")) | {"model": {"max_steps": 5}}
    assert cohortsmith.run(study, tmp_path, accept_unproven=True)["generate"]["rows"]["subjects"] == 150
    written = [file.read_bytes() for file in tmp_path.rglob("*") if file.is_file()]
    assert not any(b"s3cr" in text for text in (draft.encode(), str(capfd.readouterr()).encode(), *written))


def test_decimals_and_zones_keep_their_values(served):
    url, execute = served
    zoned = url.startswith("postgresql")
    execute(f"CREATE TABLE bills (paid DECIMAL(12, 2), at {'TIMESTAMPTZ' if zoned else 'DATETIME'})")
    execute(f"INSERT INTO bills VALUES (1234567890.10, '2021-03-28 23:30:00{'-07' * zoned}'), (NULL, NULL)")
    with snapshot(url, "source") as database:
        first, _ = rows_of(database, table="bills").to_pylist()
    moment = dt.datetime(2021, 3, 29, 6, 30, tzinfo=dt.UTC) if zoned else dt.datetime(2021, 3, 28, 23, 30)
    assert first == {"paid": Decimal("1234567890.10"), "at": moment}
    execute("DROP TABLE bills")


def test_all_tables_come_from_one_snapshot_and_nothing_is_written(served):
    url, execute = served
    with snapshot(url, "source") as database:
        rows_of(database, table="people")
        execute("INSERT INTO visits (nr, reason) VALUES (1, 'late')")
        assert len(rows_of(database, sql="SELECT * FROM visits WHERE reason LIKE '%'")) == 450
        with pytest.raises(StudyError, match="cannot give these rows"):
            rows_of(database, sql="DELETE FROM visits RETURNING nr")
    assert len(execute("DELETE FROM visits WHERE nr = 1 RETURNING nr")) == 1


def test_a_dropped_connection_is_no_short_table(served, monkeypatch):
    url, execute = served
    monkeypatch.setattr(databases, "BATCH_CELLS", 100)
    with snapshot(url, "source") as database:
        own = "pg_backend_pid()" if url.startswith("postgresql") else "connection_id()"
        [process] = rows_of(database, sql=f"SELECT {own}")[0].to_pylist()
        batches = database.batches(
            Database(database="-", sql=f"SELECT seq FROM {series(url, 9_000_000)}"), "source"
        )
        next(batches), next(batches)
        execute(f"SELECT pg_terminate_backend({process})" if "pg" in own else f"KILL {process}")
        with pytest.raises(StudyError, match="connection to the database was lost"):
            list(batches)


def test_a_wrong_password_or_table_is_named(served, monkeypatch):
    with snapshot(served[0], "source") as database, pytest.raises(StudyError, match='Did you mean "people"'):
        rows_of(database, table="peple")
    monkeypatch.setenv("DB_PASSWORD", "wrong")
    with pytest.raises(StudyError, match=r"cannot connect.*(denied|authentication)"), snapshot(served[0], ""):
        pass


COPY = """
import sys
from upath import UPath
from cohortsmith import load_study
from cohortsmith.sources.copying import copy_databases
subjects = {"source": {"database": sys.argv[1], "sql": sys.argv[2]}, "columns": {"seq": "number"}}
copy_databases(load_study({"subjects": subjects}), UPath(sys.argv[3]))
print(next(line.split()[1] for line in open("/proc/self/status") if line.startswith("VmHWM")))
"""


def test_ten_million_rows_stream_in_little_memory(served, tmp_path):
    query = f"SELECT seq, mod(seq, 97) AS code FROM {series(served[0], 10_000_000)}"
    kilobytes = subprocess.check_output([sys.executable, "-c", COPY, served[0], query, tmp_path])
    assert pq.read_metadata(tmp_path / "subjects.source.parquet").num_rows == 10_000_000
    assert int(kilobytes) < 700_000
