"""Cohorts from small in-memory tables, with no Spark."""

import uuid
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from upath import UPath

from cohortsmith.columns.layout import Field, Layout, TableLayout
from cohortsmith.evaluation.cohort import Cohort
from cohortsmith.storage.delta import commit, write_file
from cohortsmith.storage.prepared import Prepared

Rows = pd.DataFrame | pa.Table | Mapping


def cohort_of(folder: Path, subjects: Rows, *, categories=(), **events: Rows) -> Cohort:
    """Prepare tables in a fresh subfolder, and open all their subjects.

    `id` (an integer, and optional for a flat table) becomes `subject` unchanged. Each event table has
    `id` and `time`, and its labels are in `event` if it has that column. Text, booleans and the
    columns named in `categories` are categories. Events at one time keep the order given.
    """
    prepared = Prepared(UPath(folder / uuid.uuid4().hex))
    tables = {name: _as_arrow(rows) for name, rows in {"subjects": subjects, **events}.items()}
    layouts = {
        name: TableLayout(name=name, format="parquet", fields=_fields(number, name, rows, categories))
        for number, (name, rows) in enumerate(tables.items())
    }
    histories = []
    for name, rows in tables.items():
        ids = rows["id"].cast(pa.int64()) if "id" in rows.column_names else np.arange(len(rows))
        keys = {"subject": ids, "holdout": np.zeros(len(rows), dtype=bool)}
        _write(pa.table(keys | {f.slot: rows[f.name] for f in layouts[name].fields}), prepared.table(name))
        frame = keys | {field.slot: _framed(rows[field.name], field) for field in layouts[name].values}
        if name == "subjects":
            _write(pa.table(frame), prepared.baseline)
        else:
            frame["time"] = _framed(rows["time"], layouts[name].named("time"))
            histories.append(pa.table(frame | {"label": _labels(name, rows)}))
    clock = None
    if histories:
        _write(_in_order(pa.concat_tables(histories, promote_options="default")), prepared.events)
        clock = "calendar" if layouts[next(iter(events))].named("time").kind == "date" else "number"
    prepared.layout_file.write_text(Layout(tables=layouts, clock=clock).model_dump_json())
    return Cohort.open(prepared, UPath(folder))


def _as_arrow(rows: Rows) -> pa.Table:
    table = (
        pa.Table.from_pandas(rows, preserve_index=False) if isinstance(rows, pd.DataFrame) else pa.table(rows)
    )
    text = pa.types.is_large_string, pa.types.is_dictionary
    fields = [f.with_type(pa.string()) if any(test(f.type) for test in text) else f for f in table.schema]
    return table.cast(pa.schema(fields))


def _fields(number: int, table: str, rows: pa.Table, categories) -> list[Field]:
    structure = {"id": "id"} if table == "subjects" else {"id": "id", "time": "time", "event": "label"}

    def role(column: pa.Field) -> str:
        if column.name in categories or column.type in (pa.string(), pa.bool_()):
            return structure.get(column.name, "category")
        return structure.get(column.name, "date" if pa.types.is_temporal(column.type) else "number")

    return [
        Field(table=table, name=column.name, slot=f"t{number}_c{index}", role=role(column), dtype=column.type)
        for index, column in enumerate(rows.schema)
    ]


def _framed(values: pa.ChunkedArray, field: Field) -> pa.ChunkedArray:
    if field.kind == "date":
        return pc.divide(values.cast(pa.timestamp("us")).cast(pa.int64()).cast(pa.float64(), safe=False), 1e6)
    return values.cast(pa.string() if field.kind == "category" else pa.float64())


def _labels(table: str, rows: pa.Table) -> pa.Array:
    if "event" in rows.column_names:
        return pc.binary_join_element_wise(table, rows["event"], ":")
    return pa.array([table] * len(rows), pa.string())


def _in_order(events: pa.Table) -> pa.Table:
    events = events.sort_by([("subject", "ascending"), ("time", "ascending")])
    subject, time = events["subject"].to_numpy(), events["time"].to_numpy()
    position = np.arange(len(subject)) - np.searchsorted(subject, subject)
    sojourn = np.where(position == 0, 0.0, time - np.roll(time, 1))
    return events.append_column("position", [position]).append_column("sojourn", [sojourn])


def _write(rows: pa.Table, table: UPath) -> None:
    write_file(rows, table / "part-0.parquet")
    commit(table)
