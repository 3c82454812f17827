"""Staging typed formats, and reading back what is written."""

from datetime import date, datetime, time, timedelta

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable, write_deltalake
from hypothesis import given, settings
from hypothesis import strategies as st
from upath import UPath

from cohortsmith.errors import StudyError
from cohortsmith.sources import Expected, read, signature, stage, write
from cohortsmith.sources.conversion import cast
from cohortsmith.study.sources import Files

TABLE = pa.table(
    {
        "id": [1, 2, 2**40],
        "code": ["007", None, 'a "b", c'],
        "count": [1, None, -3],
        "weight": [60.0, 0.1, None],
        "day": [date(1901, 1, 2), None, date(2200, 1, 1)],
        "moment": [datetime(1901, 1, 2, 3, 4, 5), None, datetime(2200, 1, 1)],
        "clock": pa.array([time(23, 36), None, time(0, 0, 1)], pa.time32("s")),
        "elapsed": pa.array([timedelta(hours=47, minutes=30), None, timedelta(0)], pa.duration("s")),
    }
)
KINDS = {"id": "key", "code": "category", "day": "date", "moment": "date"}


def staged(path, scratch, kinds):
    wanted = {name: Expected(name, kind) for name, kind in kinds.items()}
    result = stage(Files(path=str(path)), wanted, UPath(scratch) / "scratch", "source")
    return result, pq.read_table(result.files, partitioning=None)


@pytest.mark.parametrize("format", ["csv", "tsv", "parquet", "dta", "sav", "xpt"])
@pytest.mark.parametrize("rows", [3, 0])
def test_what_is_written_reads_back_equal(tmp_path, format, rows):
    file = UPath(tmp_path) / f"t.{format}"
    # These files have one kind of time, for both the hour of the day and time elapsed.
    table = TABLE.drop_columns("clock") if format in ("dta", "sav", "xpt") else TABLE
    write(table[:rows], file, format)
    result, found = staged(file, tmp_path, {name: KINDS.get(name, "number") for name in table.column_names})
    assert (result.format, result.rows, found.column_names) == (format, rows, table.column_names)
    if rows:
        assert [dtype.id for dtype in result.schema.types] == [dtype.id for dtype in table.schema.types]
        for field in result.schema:
            assert (
                cast(found[field.name].combine_chunks(), field.type).to_pylist()
                == TABLE[field.name].to_pylist()
            )


def test_a_zone_survives_a_csv(tmp_path):
    (tmp_path / "in.csv").write_text("at\n2021-03-04T23:30:00-07:00\n")
    result, found = staged(tmp_path / "in.csv", tmp_path, {"at": "date"})
    write(found.cast(result.schema), UPath(tmp_path) / "out.csv", "csv")
    assert (tmp_path / "out.csv").read_text() == "at\n2021-03-04 23:30:00-07:00\n"


def test_formulas_stay_text_and_ordinary_values_are_untouched(tmp_path):
    values = ["=1+1", "@x", "-2+3", "'=1", "-3.5", "-", "+", "<20"]
    write(pa.table({"=a": values}), file := UPath(tmp_path) / "t.csv", "csv")
    assert file.read_text().split() == ["'=a", "'=1+1", "'@x", "'-2+3", "''=1", "-3.5", "-", "+", "<20"]
    assert read(Files(path=str(file)), "source").to_pydict() == {"=a": values}


cells = st.none() | st.text("ab1 ,;|\t\n\"'=+-@é", min_size=1).filter(lambda text: text == text.strip())


@settings(derandomize=True, deadline=None, max_examples=150, database=None)
@given(st.lists(st.tuples(cells, cells), max_size=5), st.integers(1, 2), st.sampled_from(["csv", "tsv"]))
def test_any_text_reads_back_equal(tmp_path_factory, rows, width, format):
    table = pa.table(
        {name: pa.array([row[i] for row in rows], pa.string()) for i, name in enumerate("xy"[:width])}
    )
    write(table, file := UPath(tmp_path_factory.getbasetemp()) / f"any.{format}", format)
    wanted = dict.fromkeys(table.column_names, Expected("x", "category"))
    assert read(Files(path=str(file)), "source", wanted).cast(table.schema) == table


def test_plain_parquet_is_used_in_place(tmp_path):
    pq.write_table(TABLE.select(["id", "weight", "day"]), file := tmp_path / "t.parquet")
    result, _ = staged(file, tmp_path, {"day": "time", "id": "key", "weight": "number"})
    assert (result.files, result.schema.names) == ([str(file)], ["id", "weight", "day"])


def test_types_that_spark_lacks_are_staged_as_others(tmp_path):
    table = pa.table(
        {
            "id": [17.0, None],
            "at": pa.array([1_000, None], pa.timestamp("ns", "Europe/Oslo")),
            "size": pa.array([200, 1], pa.uint8()),
            "sex": pa.array(["F", "M"]).dictionary_encode(),
            "empty": pa.nulls(2),
            "score": [float("nan"), 1.5],
        }
    )
    pq.write_table(table, tmp_path / "t.parquet")
    result, found = staged(
        tmp_path / "t.parquet", tmp_path, dict.fromkeys(table.column_names, "any") | {"id": "key"}
    )
    assert result.schema == table.schema
    assert found.schema.types == [
        pa.int64(),
        pa.timestamp("us", "UTC"),
        pa.int64(),
        pa.string(),
        pa.string(),
        pa.float64(),
    ]
    assert found["score"].to_pylist() == [None, 1.5]


def test_dates_held_as_text_or_numbers_become_dates(tmp_path):
    pq.write_table(pa.table({"a": ["24/03/1961"], "b": [19610324]}), tmp_path / "t.parquet")
    _, found = staged(tmp_path / "t.parquet", tmp_path, {"a": "date", "b": "date"})
    assert found.to_pylist() == [{"a": date(1961, 3, 24), "b": date(1961, 3, 24)}]


def test_partition_folders_become_columns(tmp_path):
    pq.write_to_dataset(pa.table({"id": [1, 2], "year": [2020, 2021]}), tmp_path / "t", ["year"])
    assert read(Files(path=str(tmp_path / "t")), "source").to_pydict() == {"id": [1, 2], "year": [2020, 2021]}


def test_a_delta_table_is_read_at_its_latest_version(tmp_path):
    write_deltalake(tmp_path / "t", pa.table({"Id": [1, 2, 3], "site": ["a", "a", "b"]}), partition_by="site")
    before = signature(Files(path=str(tmp_path / "t")), "source")
    DeltaTable(tmp_path / "t").delete('"Id" = 2')
    result, found = staged(tmp_path / "t", tmp_path, {"Id": "key", "site": "category"})
    assert (result.format, found.sort_by("Id").to_pydict()) == ("delta", {"Id": [1, 3], "site": ["a", "b"]})
    assert signature(Files(path=str(tmp_path / "t")), "source") != before


@pytest.mark.parametrize("format", ["csv", "parquet"])
def test_an_object_store_serves_as_source_and_scratch(format):
    root = UPath(f"memory://extracts-{format}")
    for part in "ab":
        write(TABLE.select(["id", "code"]), root / "t" / f"{part}.{format}", format)
    result = stage(
        Files(path=f"{root}/t/*.{format}"), {"code": Expected("code", missing=("007",))}, root / "s", "t"
    )
    assert read(Files(path=result.files[0]), "t")["code"].to_pylist() == [None, None, 'a "b", c'] * 2


@pytest.mark.parametrize("name", ["t.parquet", "t.csv.gz", "t.sas7bdat", "t.xlsx"])
def test_an_unreadable_file_is_named(tmp_path, name):
    (tmp_path / name).write_bytes(b"not what the name says")
    with pytest.raises(StudyError, match=f"{name} .*cannot be read"):
        read(Files(path=str(tmp_path / name)), "source")


def test_a_damaged_parquet_file_is_named(tmp_path):
    pq.write_table(pa.table({"id": range(5000)}), file := tmp_path / "t.parquet")
    file.write_bytes(file.read_bytes()[:100] + b"\xff" * 3000 + file.read_bytes()[3100:])
    with pytest.raises(StudyError, match=r"t\.parquet cannot be read"):
        staged(file, tmp_path, {"id": "key"})
