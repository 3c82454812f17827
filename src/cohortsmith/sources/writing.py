"""Write a table in a source's format."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from upath import UPath

from cohortsmith.columns.codebook import Codebook
from cohortsmith.columns.typed import is_clock, is_text
from cohortsmith.sources.conversion import cast
from cohortsmith.sources.formulas import defuse

BATCH_ROWS = 1 << 16
STATISTICAL = ("dta", "sav", "xpt")


def written_as(format: str) -> str:
    """The format for a source's synthetic table."""
    return {"sas7bdat": "xpt", "workbook": "csv"}.get(format, format)


def write(rows: pa.Table, file: UPath, format: str, codebook: Codebook | None = None) -> None:
    """Write one file, which `stage` reads back with no settings. A part of a Delta table is Parquet."""
    file.parent.mkdir(parents=True, exist_ok=True)
    if format in STATISTICAL:
        from cohortsmith.sources.labelled import write_labelled

        write_labelled(rows, file, format, codebook or Codebook())
        return
    with file.open("wb") as stream:
        if format in ("parquet", "delta"):
            pq.write_table(rows, stream, compression="zstd")
            return
        separator = {"csv": ",", "tsv": "\t"}[format]
        header = _cells(pa.array(rows.column_names))
        stream.write(_lines([header[place : place + 1] for place in range(len(header))], separator))
        for start in range(0, len(rows), BATCH_ROWS):
            columns = rows.slice(start, BATCH_ROWS).columns
            stream.write(_lines([_cells(column.combine_chunks()) for column in columns], separator))


def _lines(cells: list[pa.Array], separator: str) -> pa.Buffer:
    lines = pc.binary_join_element_wise(*cells, separator, null_handling="replace")
    empty = separator * (len(cells) - 1)
    lines = pc.if_else(pc.equal(lines, empty), '""' + empty, lines)  # Readers skip a bare empty row.
    text = pc.binary_join(
        pa.ListArray.from_arrays([0, len(lines) + 1], pa.concat_arrays([lines, pa.array([""])])), "\n"
    )
    return text[0].as_buffer()


def _cells(values: pa.Array) -> pa.Array:
    if pa.types.is_dictionary(values.type):
        values = values.dictionary_decode()
    if pa.types.is_integer(values.type) or pa.types.is_null(values.type):
        return values.cast(pa.string())
    coded = values.dictionary_encode()
    return _spell(coded.dictionary).take(coded.indices)


def _spell(values: pa.Array) -> pa.Array:
    if is_text(values.type):
        text = defuse(values.cast(pa.string()))
        quoted = pc.binary_join_element_wise('"', pc.replace_substring(text, '"', '""'), '"', "")
        # Any usual separator, since a spreadsheet may split on another than ours.
        return pc.if_else(pc.match_substring_regex(text, '[",;|\t\r\n]'), quoted, text)
    if is_clock(values.type):
        return _clock_times(values)
    text = values.cast(pa.string())
    if pa.types.is_floating(values.type):
        return pc.replace_substring_regex(text, r"^(-?\d+)$", r"\1.0")
    if pa.types.is_timestamp(values.type):
        text = pc.replace_substring_regex(text, r"\.0+($|Z|[+-])", r"\1")
        return pc.replace_substring_regex(text, r"([+-]\d\d)(\d\d)$", r"\1:\2")
    return text


def _clock_times(values: pa.Array) -> pa.Array:
    per_second = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}[values.type.unit]
    seconds = cast(values, pa.int64()).to_numpy() // per_second
    places = 3 if pa.types.is_time(values.type) or np.any(seconds % 60) else 2
    parts = zip(seconds < 0, abs(seconds) // 3600, abs(seconds) // 60 % 60, abs(seconds) % 60, strict=True)
    spelt = ["-" * int(minus) + ":".join(f"{part:02}" for part in clock[:places]) for minus, *clock in parts]
    return pa.array(spelt, pa.string())
