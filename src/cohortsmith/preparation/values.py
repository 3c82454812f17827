"""Any source's types as the text and doubles of a frame."""

from collections.abc import Sequence

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from cohortsmith.columns.grid import DAY
from cohortsmith.columns.layout import Field


def named(name: str) -> Column:
    """A column whose name may hold dots, spaces or backticks."""
    return F.col("`" + name.replace("`", "``") + "`")


def as_text(column: Column) -> Column:
    """With a plain cast, Sail keeps the column's bounds and fails in a join, since "85" > "355"."""
    return column.try_cast("string")


def as_double(rows: DataFrame, slot: str) -> Column:
    """Dates and timestamps become seconds since 1970. NaN and infinity are missing."""
    column, dtype = F.col(slot), rows.schema[slot].dataType
    if isinstance(dtype, T.DateType):
        return F.unix_date(column).cast("double") * DAY
    if isinstance(dtype, T.TimestampType | T.TimestampNTZType):
        return F.unix_micros(column.cast("timestamp")).cast("double") / 1e6
    if isinstance(dtype, T.FloatType):
        column = column.cast("string")  # Keeps 0.1 from turning into 0.10000000149.
    double = column.try_cast("double")
    return double if isinstance(dtype, T.IntegralType) else F.when(F.abs(double) < float("inf"), double)


def as_key(rows: DataFrame, slot: str, numeric: bool) -> Column:
    """An id as text. Where any table holds it as a number, 7, 7.0 and "007" are one id."""
    column, dtype = F.col(slot), rows.schema[slot].dataType
    if isinstance(dtype, T.IntegralType):
        return as_text(column)
    if isinstance(dtype, T.FractionalType):
        column = column.try_cast("decimal(38, 6)")
    text = F.nullif(F.trim(as_text(column)), F.lit(""))
    return F.regexp_replace(text, r"^0*(\d+?)(\.0*)?$", "$1") if numeric else text


def measured(rows: DataFrame, field: Field) -> Column:
    """A number or date as a double, with its sentinels missing."""
    value = as_double(rows, field.slot)
    return F.when(~value.isin(*dict(field.sentinels)), value) if field.sentinels else value


def framed(rows: DataFrame, fields: Sequence[Field]) -> list[Column]:
    def column(field: Field) -> Column:
        if field.marks:
            value = as_double(rows, field.marks)
            return F.coalesce(*(F.when(value == double, text) for double, text in field.sentinels))
        return as_text(F.col(field.slot)) if field.kind == "category" else measured(rows, field)

    return [column(field).alias(field.slot) for field in fields]


def union(frames: Sequence[DataFrame]) -> DataFrame:
    """All the rows. Halving keeps the plan shallow."""
    if len(frames) == 1:
        return frames[0]
    half = len(frames) // 2
    return union(frames[:half]).unionByName(union(frames[half:]))
