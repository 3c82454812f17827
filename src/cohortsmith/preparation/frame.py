"""All event tables joined into one sparse frame, in the order things happened."""

from collections.abc import Mapping
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import to_arrow_schema
from pyspark.sql.types import DataType
from upath import UPath

from cohortsmith.columns.labels import table_of
from cohortsmith.columns.layout import ORIGIN, Layout
from cohortsmith.columns.vocabulary import distinct
from cohortsmith.preparation.buckets import for_each_bucket, part_name
from cohortsmith.preparation.persons import person_of
from cohortsmith.preparation.places import named_for
from cohortsmith.preparation.values import framed, union
from cohortsmith.storage.delta import commit, read_file, write_file
from cohortsmith.storage.files import remove
from cohortsmith.study import SUBJECTS

ORDERING = ["lead", "place"]


def baseline_of(subjects: DataFrame, layout: Layout) -> DataFrame:
    return subjects.select("subject", "holdout", *framed(subjects, layout.baseline))


def events_of(usable: Mapping[str, DataFrame], layout: Layout) -> dict[str, DataFrame]:
    """Each table's share of the frame. The subjects' is their closing events."""
    closings = usable[SUBJECTS].where(F.col("time").isNotNull())
    ordering = F.col("label").alias("lead"), F.lit("").alias("place")
    frames = {SUBJECTS: closings.select("subject", "holdout", "label", "time", *ordering)}
    for name, rows in usable.items():
        if name != SUBJECTS:
            table = layout.tables[name]
            columns = framed(rows, table.values)
            if (parent := table.playing("parent")) and "link" in rows.columns:
                columns.append(F.col("link").alias(parent.slot))
            columns += [F.col(ORIGIN)] if table.nested_time else []
            frames[name] = rows.select("subject", "holdout", "label", "time", *ORDERING, *columns)
    return frames


def closing_labels(events: Mapping[str, DataFrame]) -> list[str]:
    """Labels that no training subject has twice, or before another event. The commonest is last."""
    rows = union(
        [frame.where(~F.col("holdout")).select("subject", "label", "time") for frame in events.values()]
    )
    held = rows.groupBy("subject", "label").agg(F.count("*").alias("times"), F.max("time").alias("latest"))
    closes = (F.col("times") == 1) & (F.col("latest") == F.max("latest").over(Window.partitionBy("subject")))
    labels = held.select("label", closes.cast("int").alias("closes")).groupBy("label")
    found = labels.agg(F.min("closes").alias("always"), F.count("*").alias("subjects")).where("always = 1")
    return [row.label for row in sorted(found.collect(), key=lambda row: (row.subjects, row.label))]


def write_frame(
    events: Mapping[str, DataFrame], layout: Layout, buckets: int, table: UPath, scratch: UPath
) -> None:
    # Spelt out, since Sail gives the nulls of a union no type.
    types = {field.name: field.dataType for frame in events.values() for field in frame.schema}
    rows = union([frame.select(*_sparse(frame, types)) for frame in events.values()])
    bucketed = rows.withColumn("bucket", F.pmod(person_of(layout), F.lit(buckets)))
    bucketed.write.partitionBy("bucket").parquet(named_for(rows.sparkSession, scratch))
    schema = pa.schema([(field.name, field.type) for field in to_arrow_schema(rows.schema)])
    for_each_bucket(rows.sparkSession, buckets, partial(_write_bucket, layout, schema, scratch, table))
    commit(table)
    remove(scratch)


def _sparse(frame: DataFrame, types: Mapping[str, DataType]) -> list[Column]:
    own = set(frame.columns)
    return [
        F.col(name) if name in own else F.lit(None).cast(dtype).alias(name) for name, dtype in types.items()
    ]


def _write_bucket(layout: Layout, schema: pa.Schema, scratch: UPath, table: UPath, bucket: int) -> None:
    parts = [
        read_file(file, schema.names).cast(schema)
        for file in (scratch / f"bucket={bucket}").glob("*.parquet")
    ]
    rows = pa.concat_tables([schema.empty_table(), *parts]).combine_chunks()
    write_file(_with_sojourn(_in_order(rows, layout)), table / part_name(bucket))


def _in_order(rows: pa.Table, layout: Layout) -> pa.Table:
    """By subject and time, then by table, label and value. A visit's untimed rows follow it."""
    leads, lead = distinct(rows["lead"])
    tables = list(layout.tables)

    def precedence(index: int) -> tuple[bool, int, int, str]:
        label = leads[index] or ""
        closing = layout.closing.index(label) if label in layout.closing else -1
        return table_of(label) == SUBJECTS, closing, tables.index(table_of(label)), label

    rank = np.argsort(sorted(range(len(leads)), key=precedence))
    keys = rows.set_column(rows.column_names.index("lead"), "lead", pa.array(rank[lead]))
    first = ["subject", "time", *ORDERING, "label"]
    categories_first = sorted(rows.schema, key=lambda field: not pa.types.is_string(field.type))
    rest = [field.name for field in categories_first if field.name not in first]
    return rows.drop_columns(ORDERING).take(
        pc.sort_indices(keys, [(name, "ascending") for name in first + rest])
    )


def _with_sojourn(rows: pa.Table) -> pa.Table:
    """Add each event's position, and the time since the subject's previous event; 0 for the first."""
    subject, time = rows["subject"].to_numpy(), rows["time"].to_numpy()
    position = np.arange(len(subject)) - np.searchsorted(subject, subject)
    sojourn = np.where(position > 0, np.diff(time, prepend=0), 0.0)
    return rows.add_column(2, "position", pa.array(position)).add_column(5, "sojourn", pa.array(sojourn))
