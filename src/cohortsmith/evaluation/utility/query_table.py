"""One table of all the sides, joined once, so that a query is a single pass over it."""

from collections.abc import Sequence
from typing import Any

import duckdb
import numpy as np

from cohortsmith.columns.layout import Field, Layout, TableLayout
from cohortsmith.columns.typed import is_text
from cohortsmith.evaluation.cohort import Cohort
from cohortsmith.evaluation.utility.queries import Column, Query
from cohortsmith.evaluation.utility.query_scores import Answer
from cohortsmith.storage.sql import quoted
from cohortsmith.study import SUBJECTS

MIN_HOLDERS = 5
MAX_LEVELS = 200
MAX_JOINED_COLUMNS = 16  # Each is repeated for every event.
PERCENTILES = [step / 100 for step in range(2, 99, 2)]
BINS = 5


def queryable(table: TableLayout) -> list[Field]:
    """Ids and keys are never queried, so no literal can be one."""
    return [field for field in table.fields if field.role not in ("id", "key", "parent", "order", "blank")]


class QueryTable:
    """Keeps `rows`: `side` (0 is the reference), `holder`, `has_event`, and each column under its slot."""

    def __init__(self, database: duckdb.DuckDBPyConnection, sides: Sequence[Cohort], name: str) -> None:
        self._database, self._name, self._sides = database, name, len(sides)
        layout = sides[0].layout
        self._on = _join_condition(layout, name)
        fields = queryable(layout.tables[name])
        source, holder, has_event = quoted(name), "row_number() OVER ()", "true"
        if self._on:
            baseline = queryable(layout.tables[SUBJECTS])
            fields += baseline[:: -(-len(baseline) // MAX_JOINED_COLUMNS) or 1]
            source = f"subjects LEFT JOIN {source} ON {self._on}"
            holder, has_event = f"hash({_id(layout, SUBJECTS)})", f"{_id(layout, name)} IS NOT NULL"
        # Another tool may give fractions where the real column is whole.
        columns = ", ".join(f"{_qualified(f)}{'::DOUBLE' * (f.kind == 'number')} AS {f.slot}" for f in fields)
        query = f"SELECT {holder} AS holder, {has_event} AS has_event, {columns} FROM {source}"
        for side, cohort in enumerate(sides):
            with cohort.connect() as own:
                database.register("arriving", own.sql(query).to_arrow_reader(100_000))
                verb = "INSERT INTO rows" if side else "CREATE TABLE rows AS"
                database.execute(f"{verb} SELECT {side}::TINYINT AS side, * FROM arriving")
        self.columns = [column for field in fields if (column := self._describe(field)).values]
        texts = [column.field.slot for column in self.columns if is_text(column.field.dtype)]
        for slot in texts:  # Codes group faster than text.
            levels = f"SELECT DISTINCT {slot} FROM rows WHERE {slot} IS NOT NULL ORDER BY 1"
            database.execute(f"CREATE TYPE {slot}_level AS ENUM ({levels})")
            database.execute(f"ALTER TABLE rows ALTER {slot} TYPE {slot}_level")
        self._rows = np.zeros((2, len(sides)), dtype=int)
        for side, *counts in self._fetch("SELECT side, count_if(has_event), count(*) FROM rows GROUP BY 1"):
            self._rows[:, side] = counts

    @property
    def joins(self) -> bool:
        return bool(self._on)

    def source(self, query: Query) -> str:
        return quoted(self._name) + (f" ON {self._on}" if query.join else "")

    def rows(self, query: Query) -> list[int]:
        """Each side's rows before the query's filter."""
        return self._rows[int(query.join == "LEFT")].tolist()

    def holders(self, query: Query) -> int:
        """The reference subjects that the query finds; its rows, for a table that has no id."""
        counted = "DISTINCT holder" if self._on else "*"
        return self._fetch(f"SELECT count({counted}) FROM rows WHERE side = 0 AND {self._where(query)}")[0][0]

    def answer(self, query: Query) -> list[Answer]:
        """Each side's answer, over the same groups."""
        keys = [_classes(column) for column in query.keys]
        aggregate = f"{query.aggregate[0]}({query.aggregate[1].field.slot})" if query.aggregate else "NULL"
        found = self._database.execute(
            f"SELECT hash({', '.join(keys) or 0}) AS key, side, count(*) AS count, "
            f"coalesce({aggregate}::DOUBLE, 'nan') AS value "
            f"FROM rows WHERE {self._where(query)} GROUP BY {', '.join(['side', *keys])}"
        ).fetchnumpy()
        groups, index = np.unique(found["key"], return_inverse=True)
        counts, values = np.zeros((self._sides, len(groups))), np.full((self._sides, len(groups)), np.nan)
        counts[found["side"], index], values[found["side"], index] = found["count"], found["value"]
        return [Answer(*side) for side in zip(counts, values, strict=True)]

    def _fetch(self, query: str) -> list[tuple[Any, ...]]:
        return self._database.execute(query).fetchall()

    def _where(self, query: Query) -> str:
        condition = f"({query.condition(lambda field: field.slot) or 'true'})"
        return condition if query.join == "LEFT" else f"has_event AND {condition}"

    def _describe(self, field: Field) -> Column:
        slot = field.slot
        real = f"FROM rows WHERE side = 0 AND {slot} IS NOT NULL"
        if field.kind == "category":
            levels = self._fetch(
                f"SELECT {slot}::VARCHAR AS value, count(*) AS n {real} GROUP BY {slot} "
                f"HAVING count(DISTINCT holder) >= {MIN_HOLDERS} AND NOT contains(value, chr(0)) "
                f"ORDER BY n DESC, 1 LIMIT {MAX_LEVELS}"
            )
            return Column(field, [value for value, _ in levels], [rows for _, rows in levels], 0)
        spread = f"stddev_pop({slot})" if field.kind == "number" else "0"
        [(values, deviation)] = self._fetch(
            f"SELECT quantile_disc({slot}, {PERCENTILES})::VARCHAR[], {spread} {real} AND isfinite({slot})"
        )
        return Column(
            field, [v.removesuffix(".0") for v in values or []], [1] * len(PERCENTILES), deviation or 0
        )


def _qualified(field: Field) -> str:
    return f"{quoted(field.table)}.{quoted(field.name)}"


def _id(layout: Layout, name: str) -> str:
    return next(_qualified(field) for field in layout.tables[name].fields if field.role == "id")


def _join_condition(layout: Layout, name: str) -> str | None:
    """None for subjects, and for a table that reaches its subject only through a parent."""
    subject, event = layout.tables[SUBJECTS].playing("id"), layout.tables[name].playing("id")
    if name == SUBJECTS or not (subject and event):
        return None
    if is_text(subject.dtype) == is_text(event.dtype):
        return f"{_qualified(subject)} = {_qualified(event)}"
    text, number = (subject, event) if is_text(subject.dtype) else (event, subject)
    return f"{_qualified(text)} = {_qualified(number)}::HUGEINT::VARCHAR"


def _classes(column: Column) -> str:
    """A category as it is; a number or date by its real quintile."""
    slot = column.field.slot
    if column.kind == "category":
        return slot
    edges = (column.literal(len(column.values) * step // BINS) for step in range(1, BINS))
    return " + ".join(f"({slot} > {edge})::TINYINT" for edge in edges)
