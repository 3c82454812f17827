"""Which dates of an event, such as a discharge, keep within the subject's follow-up."""

from collections.abc import Mapping

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from cohortsmith.columns.layout import ORIGIN, Layout
from cohortsmith.columns.modelled import Modelled
from cohortsmith.preparation.persons import person_of
from cohortsmith.study import SUBJECTS


def within_endings(
    layout: Layout, columns: list[Modelled], events: Mapping[str, DataFrame], min_subjects: int
) -> list[str]:
    """The slots of the times that too few training subjects have after their ending."""
    moving = [c for c in columns if c.field.table != SUBJECTS and c.offset]
    timed: list[str] = []
    for column in moving:  # Each comes after its base.
        timed += (
            [column.field.slot] if column.offset and column.offset.base in ("time", ORIGIN, *timed) else []
        )
    endings = events[SUBJECTS].where(~F.col("holdout")).select("subject", F.col("time").alias("ending"))
    kept = []
    for rows in events.values():
        if slots := [slot for slot in timed if slot in rows.columns]:
            late = (
                F.count_distinct(F.when(F.col(slot) > F.col("ending"), person_of(layout))) for slot in slots
            )
            counts = rows.join(F.broadcast(endings), "subject").agg(*late).collect()[0]
            kept += [slot for slot, count in zip(slots, counts, strict=True) if count < min_subjects]
    return kept
