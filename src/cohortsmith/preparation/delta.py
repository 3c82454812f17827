"""Delta tables from Spark: by its own Delta where it has that, or else Parquet plus a delta-rs commit."""

import os

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.pandas.types import to_arrow_schema
from upath import UPath

from cohortsmith.errors import CohortsmithError
from cohortsmith.preparation.places import named_for, read_files
from cohortsmith.storage.delta import commit, data_files, write_file
from cohortsmith.storage.files import remove


def write_delta(rows: DataFrame, table: UPath) -> DataFrame:
    """Write a new table, and return its rows as read from there."""
    native = _has_delta(rows.sparkSession)
    if native:  # Later stages read the files as plain Parquet.
        plain = {"delta.enableDeletionVectors": "false", "delta.columnMapping.mode": "none"}
        rows.write.format("delta").options(**plain).save(named_for(rows.sparkSession, table))
    else:
        rows.write.parquet(named_for(rows.sparkSession, table))
    if not has_files(rows, table):  # Readers take a table's types from its files.
        remove(table)
        write_file(to_arrow_schema(rows.schema).empty_table(), table / "empty.parquet")
        commit(table)
    elif not native:
        commit(table)
    return read_delta(rows.sparkSession, table)


def has_files(written: DataFrame, folder: UPath) -> bool:
    """Whether writing these rows left any Parquet file. Only an empty frame may leave none."""
    if any(folder.rglob("*.parquet")):
        return True
    if not written.isEmpty():
        raise CohortsmithError(
            f"Spark wrote rows for {folder}, but this machine sees none there. "
            "Put the run folder on a store or mount that both reach by the same name."
        )
    return False


def read_delta(spark: SparkSession, table: UPath) -> DataFrame:
    if _has_delta(spark):
        return spark.read.format("delta").load(named_for(spark, table))
    return read_files(spark, data_files(table))


def _has_delta(spark: SparkSession) -> bool:
    extensions = spark.conf.get("spark.sql.extensions", "") or ""
    return "DeltaSparkSessionExtension" in extensions or "DATABRICKS_RUNTIME_VERSION" in os.environ
