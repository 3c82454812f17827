"""The training subjects' events as classes, one file a bucket."""

from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import SparkSession
from upath import UPath

from cohortsmith.columns.encodings import Encodings
from cohortsmith.columns.labels import LEFT_OUT
from cohortsmith.columns.layout import ORIGIN
from cohortsmith.columns.variables import encode
from cohortsmith.preparation.buckets import for_each_bucket, part_name
from cohortsmith.storage.delta import commit, read_file, write_file


def write_histories(
    spark: SparkSession, encodings: Encodings, buckets: int, frame: UPath, table: UPath
) -> None:
    for_each_bucket(spark, buckets, partial(_encode_bucket, encodings, frame, table))
    commit(table)


def _encode_bucket(encodings: Encodings, frame: UPath, table: UPath, bucket: int) -> None:
    rows = read_file(frame / part_name(bucket))
    rows = rows.filter(pc.invert(rows["holdout"]))
    labels = encodings.labels.encode(rows["label"])
    rows, labels = rows.filter(labels != LEFT_OUT), labels[labels != LEFT_OUT]
    # Ranks say nothing that the order of the rows does not.
    time = np.zeros(len(rows)) if encodings.layout.clock == "order" else rows["time"]
    columns = {"subject": rows["subject"], "label": labels.astype(np.int32), "time": time}
    for name in encodings.layout.tables:
        if variables := [variable for variable in encodings.attributes if variable.table == name]:
            own = encodings.labels.of_table(name)[labels]
            times = ["time", *([ORIGIN] if encodings.layout.tables[name].nested_time else [])]
            needed = rows.select([*times, *(variable.slot for variable in variables)])
            for slot, classes in encode(variables, needed.filter(own), labels[own]).items():
                columns[slot] = np.zeros(len(rows), dtype=np.int32)
                columns[slot][own] = classes
    write_file(pa.table(columns), table / part_name(bucket))
