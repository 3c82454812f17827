"""Finds values such as 9999-12-31 and -999, which lie far from the rest and stand for no real one."""

import sys
from collections import defaultdict
from collections.abc import Mapping
from datetime import date

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from cohortsmith.columns.grid import DAY
from cohortsmith.columns.layout import Field, Layout
from cohortsmith.columns.typed import is_clock
from cohortsmith.errors import StudyError
from cohortsmith.preparation.values import as_double, as_text, union
from cohortsmith.study import Study

LARGEST = 1e30  # And its inverse. Models and tests compute in single precision.
MOST_SENTINELS = 8  # More are a second cluster of real values.
SPANS_AWAY, YEARS_AWAY = 3, 25


def _day(text: str) -> int:
    return (date.fromisoformat(text) - date(1970, 1, 1)).days


# The defaults and limits of databases, spreadsheets and statistics packages, and what people type.
EARLY, LATE = _day("1904-01-01"), _day("2250-01-01")
_DATES = (
    "1960-01-01 1970-01-01 2049-12-31 2079-06-06 2099-01-01 2099-12-31 2100-01-01 2100-12-31 2199-12-31 "
    "2200-01-01"
)
DAYS = [_day(text) for text in _DATES.split()]
_NINES = [float("9" * digits + end) for digits in range(1, 15) for end in ("6", "7", "8", "9", "9.9", "9.99")]
_REPEATS = [float(digit * digits) for digit in "78" for digits in range(2, 9)]
_LIMITS = [2.0**bits - less for bits in (15, 31, 63) for less in (0, 1)]
_LIMITS += [1e30, 1e38, 3.4028235e38, 1e99, 1e308, sys.float_info.max]
NUMBERS = _NINES + _REPEATS + _LIMITS


def with_sentinels(study: Study, layout: Layout, listed: Mapping[str, DataFrame]) -> Layout:
    """Also refuses numbers that are too large or too small to compute with."""
    fields = {
        field.slot: field
        for table in layout.tables.values()
        for field in table.fields
        if field.role in ("number", "date", "time") and not is_clock(field.dtype)
    }
    if not fields:
        return layout
    usual, suspects = dict[str, tuple[float, float]](), defaultdict[str, list[tuple[float, float]]](list)
    for row in _ranges(list(fields.values()), listed).collect():
        if row.suspect is None:
            usual[row.slot] = row.low, row.high
        else:
            suspects[row.slot].append((row.low, row.high))
    changed = []
    for slot, field in fields.items():
        far = [span for span in suspects[slot] if _is_far(field, span, usual.get(slot))]
        if far and (found := _held(study, layout, field, listed[field.table], far)):
            changed.append(field := field.model_copy(update={"sentinels": found}))
        ends = {end for span in (usual.get(slot, ()), *suspects[slot]) for end in span}
        _check_size(study, field, ends - dict(field.sentinels).keys())
    return layout.with_fields(changed)


def _ranges(fields: list[Field], listed: Mapping[str, DataFrame]) -> DataFrame:
    """Each column's lowest and highest value: of each that looks like a sentinel, and of all the rest."""
    frames = []
    for name, rows in listed.items():
        if own := [field for field in fields if field.table == name]:
            structs = [
                F.struct(
                    F.lit(field.slot).alias("slot"),
                    F.lit(field.kind == "date").alias("dated"),
                    as_double(rows, field.slot).alias("value"),
                )
                for field in own
            ]
            frames.append(rows.select(F.explode(F.array(*structs)).alias("it")).select("it.*"))
    values = union(frames).where(F.col("value").isNotNull()).withColumn("suspect", _suspect())
    return values.groupBy("slot", "suspect").agg(F.min("value").alias("low"), F.max("value").alias("high"))


def _suspect() -> Column:
    value = F.col("value")
    day = F.floor(F.when(F.col("dated"), value) / DAY)
    odd_day = (day <= EARLY) | (day >= LATE) | day.isin(DAYS)
    return F.when(odd_day, day.cast("double")).when(~F.col("dated") & F.abs(value).isin(NUMBERS), value)


def _is_far(field: Field, span: tuple[float, float], usual: tuple[float, float] | None) -> bool:
    if field.role == "time" and field.kind != "date":  # Day 999 may well be the last of a follow-up.
        return False
    if not usual:
        return field.kind == "date"
    low, high = usual
    away = YEARS_AWAY * 365 * DAY if field.kind == "date" else SPANS_AWAY * (high - low)
    return span[0] - high > away or low - span[1] > away


def _held(
    study: Study, layout: Layout, field: Field, rows: DataFrame, far: list[tuple[float, float]]
) -> tuple[tuple[float, str], ...]:
    """Those that enough subjects hold. Any others are extremes, and are trimmed."""
    if len(far) > MOST_SENTINELS:
        return ()
    value, id_field = as_double(rows, field.slot), layout.tables[field.table].playing("id")
    holders = F.count_distinct(id_field.slot) if id_field else F.count("*")
    values = rows.where(value.isin([end for span in far for end in span])).groupBy(value.alias("value"))
    found = values.agg(F.min(as_text(F.col(field.slot))).alias("text"), holders.alias("holders")).collect()
    return tuple(sorted((row.value, row.text) for row in found if row.holders >= study.privacy.min_subjects))


def _check_size(study: Study, field: Field, ends: set[float]) -> None:
    largest = max(map(abs, ends), default=0)
    if largest > LARGEST or 0 < largest < 1 / LARGEST:
        cause = f"holds numbers beyond {LARGEST:.0e}" if largest > 1 else f"stays under {1 / LARGEST:.0e}"
        raise StudyError(
            f"{study.key_of(field.table)}.columns.{field.name}",
            f"{cause} in size, the limit. List them under `missing`, or rescale them in an SQL source.",
        )
