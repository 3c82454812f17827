"""What a table's `order` column holds: a counter or serial number to make afresh, or values to model."""

from collections.abc import Mapping

import pyarrow as pa
from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

from cohortsmith.columns import names
from cohortsmith.columns.layout import Field, Layout, Ordering, TableLayout, natural_role
from cohortsmith.columns.typed import is_number, is_text
from cohortsmith.preparation.values import as_double
from cohortsmith.study import Study

DIRT = 0.01  # The share of rows that may break a pattern.


def with_orders(study: Study, layout: Layout, listed: Mapping[str, DataFrame]) -> Layout:
    return layout.with_fields(
        _described(field, table, listed[name], typed=field.name in study.tables[name].columns)
        for name, table in layout.tables.items()
        if (field := table.playing("order"))
    )


def _described(field: Field, table: TableLayout, rows: DataFrame, *, typed: bool) -> Field:
    subject, parent, time = (table.playing(role) for role in ("id", "parent", "time"))
    assert subject
    siblings = [subject.slot, parent.slot] if parent and not time else [subject.slot]
    rows = rows.where(F.col(field.slot).isNotNull())
    total, distinct = rows.agg(F.count("*"), F.count_distinct(field.slot)).collect()[0]
    if total and is_number(field.dtype):
        rank = F.row_number().over(Window.partitionBy(*siblings).orderBy(field.slot))
        firsts = rows.select((as_double(rows, field.slot) - rank + 1).alias("first")).groupBy("first").count()
        first, count = firsts.orderBy(F.desc("count")).limit(1).collect()[0]
        if count >= (1 - DIRT) * total and first is not None and first % 1 == 0:
            return field if first == 1 else field.model_copy(update={"ordering": Ordering(first=first)})
    countable = pa.types.is_integer(field.dtype) or is_text(field.dtype)
    is_serial = distinct == total or (names.ID(field.name) and distinct > total / 2)
    if countable and is_serial and not typed:
        return field
    falls, ties = _steps(rows, field.slot, siblings, time)
    if per_time := bool(time and falls > DIRT * total):
        assert time
        falls, ties = _steps(rows, field.slot, [*siblings, time.slot], None)
    ordering = Ordering(per_time=per_time, ties=ties > DIRT * total)
    return field.model_copy(update={"role": natural_role(field.dtype), "ordering": ordering})


def _steps(rows: DataFrame, slot: str, siblings: list[str], time: Field | None) -> tuple[int, int]:
    """How often a value is below the one before it, and how often equal."""
    before = F.lag(slot).over(Window.partitionBy(*siblings).orderBy(*([time.slot] if time else []), slot))
    steps = rows.select((F.col(slot) < before).alias("falls"), (F.col(slot) == before).alias("ties"))
    falls, ties = steps.agg(*(F.count(F.when(F.col(name), 1)) for name in steps.columns)).collect()[0]
    return falls, ties
