"""Paths as Spark must be given them."""

import re
from collections.abc import Iterable
from functools import partial

from pyspark.sql import DataFrame, SparkSession
from upath import UPath

EMBEDDED = "is_embedded"  # Marks a session of the embedded engine, which has no other file system.


def named_for(spark: SparkSession, place: UPath | str) -> str:
    """A cluster takes a bare path for one on HDFS or DBFS, outside the run folder."""
    is_bare = not re.match(r"\w\w+:/", str(place)) and not hasattr(spark, EMBEDDED)
    return f"file:///{str(place).lstrip('/')}" if is_bare else str(place)


def read_files(spark: SparkSession, files: Iterable[UPath | str]) -> DataFrame:
    return spark.read.parquet(*map(partial(named_for, spark), files))
