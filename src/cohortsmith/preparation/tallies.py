"""The statistics behind the encodings. Only these small results leave Spark."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F

from cohortsmith.columns.histograms import LEAST_EXACT_SHARE, Tally
from cohortsmith.columns.vocabulary import Holding
from cohortsmith.preparation.values import union

CELLS = 512
SAMPLE_STEPS = 1024


@dataclass(frozen=True)
class Fact:
    """One thing to tally about each row of a table."""

    name: str
    value: Column
    by: str | None = None


Facts = Sequence[tuple[DataFrame, Sequence[Fact]]]


@dataclass(frozen=True)
class Group:
    """Where a fact's rows with one label and `by` value are tallied, and what share of subjects is read."""

    fact: str
    label: str
    by: str | None
    group: int
    sample: float


def holdings(facts: Facts, witnesses: int, most: int) -> dict[str, dict[str, list[Holding]]] | None:
    """Up to so many holders of each value, by fact and label. None when there are more than `most` values."""
    keys = ["fact", "label", "by", "value"]
    held = _long(facts, "string").groupBy(*keys, "subject").agg(F.count("*").alias("rows"))
    enough = F.row_number().over(Window.partitionBy(*keys).orderBy("subject")) <= witnesses
    by_value = held.withColumn("witness", F.when(enough, F.col("subject"))).groupBy(*keys)
    found = by_value.agg(F.sum("rows").alias("rows"), F.collect_list("witness").alias("subjects"))
    rows = found.limit(most + 1).toArrow()
    if len(rows) > most:
        return None
    result: dict[str, dict[str, list[Holding]]] = defaultdict(lambda: defaultdict(list))
    for row in rows.to_pylist():
        holding = Holding(row["value"], row["by"], row["rows"], frozenset(row["subjects"]) - {None})
        result[row["fact"]][row["label"]].append(holding)
    return result


def number_tallies(facts: Facts, groups: Sequence[Group], min_subjects: int) -> dict[str, dict[int, Tally]]:
    """By fact and group."""
    result: dict[str, dict[int, Tally]] = defaultdict(dict)
    if not groups:
        return result
    scales = sorted({(group.fact, group.group) for group in groups})
    rows = _grouped(_long(facts, "double"), groups, {scale: index for index, scale in enumerate(scales)})
    reach = _reach(rows, min_subjects)
    cells = _cells(rows).toArrow().sort_by([("scale", "ascending"), ("low", "ascending")])
    columns = [cells[name].to_numpy().astype(float) for name in ("low", "high", "rows", "subjects")]
    present, starts, sizes = np.unique(cells["scale"].to_numpy(), return_index=True, return_counts=True)
    for scale, start, size in zip(present, starts, sizes, strict=True):
        fact, group = scales[scale]
        low, high, counts, subjects = (column[start : start + size] for column in columns)
        result[fact][group] = Tally(low, high, counts, subjects, *reach.get(scale, (np.nan, np.nan)))
    return result


def most_varied(facts: Facts) -> str:
    counts = _long(facts, "string").groupBy("fact").agg(F.approx_count_distinct("value").alias("values"))
    return max(counts.collect(), key=lambda row: row["values"])["fact"]


def _long(facts: Facts, dtype: str) -> DataFrame:
    """One row for each fact about each training row."""
    frames = []
    for rows, table_facts in facts:
        structs = [
            F.struct(
                F.lit(fact.name).alias("fact"),
                (F.col(fact.by) if fact.by else F.lit(None)).cast("string").alias("by"),
                fact.value.cast(dtype).alias("value"),
            )
            for fact in table_facts
        ]
        if structs:
            exploded = rows.where(~F.col("holdout")).select(
                "subject", "label", F.explode(F.array(*structs)).alias("it")
            )
            frames.append(exploded.select("subject", "label", "it.fact", "it.by", "it.value"))
    return union(frames)


def _grouped(rows: DataFrame, groups: Sequence[Group], scales: Mapping[tuple[str, int], int]) -> DataFrame:
    def text(by: str | None) -> str:
        return "" if by is None else f"={by}"

    places = pa.table(
        {
            "fact": [group.fact for group in groups],
            "label": [group.label for group in groups],
            "by": [text(group.by) for group in groups],
            "scale": [scales[group.fact, group.group] for group in groups],
            "sample": [group.sample * SAMPLE_STEPS for group in groups],
        }
    )
    rows = rows.where(F.col("value").isNotNull()).withColumn(
        "by", F.coalesce(F.concat(F.lit("="), "by"), F.lit(""))
    )
    rows = rows.join(F.broadcast(rows.sparkSession.createDataFrame(places)), ["fact", "label", "by"])
    sampled = F.pmod("subject", F.lit(SAMPLE_STEPS)) < F.col("sample")
    return rows.where(sampled).select("scale", "subject", "value")


def _reach(rows: DataFrame, min_subjects: int) -> dict[int, tuple[float, float]]:
    """The lowest and highest value that so many subjects reach."""
    extremes = rows.groupBy("scale", "subject").agg(F.min("value").alias("low"), F.max("value").alias("high"))
    within = Window.partitionBy("scale")

    def reached(column: str, order: Column) -> Column:
        return F.when(F.row_number().over(within.orderBy(order)) == min_subjects, F.col(column)).alias(column)

    marked = extremes.select("scale", reached("low", F.asc("low")), reached("high", F.desc("high")))
    found = marked.groupBy("scale").agg(F.max("low").alias("low"), F.max("high").alias("high"))
    return {row.scale: (row.low, row.high) for row in found.where(F.col("low").isNotNull()).collect()}


def _cells(rows: DataFrame) -> DataFrame:
    """Runs of values, narrow in the tails. A common value is a cell of its own."""
    held = rows.groupBy("scale", "value", "subject").agg(F.count("*").alias("rows"))
    values = held.groupBy("scale", "value").agg(F.sum("rows").alias("rows"), F.count("*").alias("subjects"))
    within = Window.partitionBy("scale")
    so_far = within.orderBy("value").rowsBetween(Window.unboundedPreceding, Window.currentRow)
    values = values.withColumns({"total": F.sum("rows").over(within), "reached": F.sum("rows").over(so_far)})
    common = (F.col("rows") >= LEAST_EXACT_SHARE * F.col("total")).cast("int")
    quantile = (F.col("reached") - F.col("rows")) / F.col("total")
    cell = F.floor(F.asin(F.sqrt(quantile)) * (2 * CELLS / math.pi))
    values = values.withColumns({"cell": cell, "run": 2 * F.sum(common).over(so_far) - common})
    edges = F.min("value").alias("low"), F.max("value").alias("high")
    counts = F.sum("rows").alias("rows"), F.sum("subjects").alias("subjects")
    return values.groupBy("scale", "cell", "run").agg(*edges, *counts)
