"""Which timed rows the model writes with their parent, rather than at their own time.

On a timeline, a row belongs to the visit that is open. Where visits overlap, as orders of drugs do, that does
not say which, and where every visit has some rows it would leave some with none. Such rows then follow their
parent, and their own time is drawn as a gap from its time.
"""

from collections.abc import Mapping

from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

from cohortsmith.columns.layout import natural_role
from cohortsmith.preparation.cleaning import RowCounts
from cohortsmith.preparation.linking import Linker
from cohortsmith.study import SUBJECTS

AMBIGUOUS, DIRT = 0.02, 0.01  # Shares of rows.
MOST_CHILDREN = 30  # On average. More are a series in time, which only the timeline can learn.
SAMPLE_ROWS = 200_000


def nest(
    linker: Linker, usable: Mapping[str, DataFrame], counts: Mapping[str, RowCounts]
) -> tuple[Linker, dict[str, DataFrame]]:
    """The linker and rows that the model is fitted to. The linker is the same one if nothing is nested."""
    modelled, rows, moved = linker, dict(usable), set[str]()
    for name in linker.study.tables:
        if not (parent := linker.study.parent_of(name)):
            continue
        time = linker.field(name, "time")
        if time and (parent in moved or _needs_parent(linker, name, usable, counts[name].usable)):
            study, layout = modelled.study, modelled.layout
            events = study.events | {name: study.events[name].model_copy(update={"time": None})}
            field = time.model_copy(
                update={"role": natural_role(time.dtype), "nested": True, "sentinels": ()}
            )
            modelled = Linker(study.model_copy(update={"events": events}), layout.with_fields([field]))
        elif parent not in moved:
            continue
        listed = usable[name].select(
            *(field.slot for field in linker.layout.tables[name].fields),
            "label",
            F.col("time").alias("moment"),
        )
        rows[name] = modelled.events(name, listed, rows).where(F.col("reason").isNull()).drop("reason")
        moved.add(name)
    return modelled, rows


def _needs_parent(linker: Linker, name: str, usable: Mapping[str, DataFrame], size: int) -> bool:
    parent = linker.study.parent_of(name) or SUBJECTS
    sampled = ~F.col("holdout") & (F.pmod("subject", F.lit(1 + size // SAMPLE_ROWS)) == 0)
    visits, end, time = usable[parent].where(sampled), linker.visit_end(parent), linker.field(name, "time")
    assert time
    later = Window.partitionBy("subject").orderBy("time", "place")
    following = visits.select(
        "subject",
        F.col("place").alias("parent_place"),
        F.lead("time").over(later).alias("next_time"),
        F.lead(linker.last_moment(visits, end) if end else F.lit(float("inf"))).over(later).alias("next_end"),
    )
    rows = linker.with_parent(name, usable[name].where(sampled), {parent: visits})
    rows = rows.join(following, ["subject", "parent_place"], "left")
    taken = (F.col("time") >= F.col("next_time")) & ~F.coalesce(
        F.col("time") > F.col("next_end"), F.lit(False)
    )
    early = F.col("time") + linker.layout.overhang(time) < F.col("parent_time")
    visit = F.when(F.col("parent_time").isNotNull(), F.xxhash64("subject", "parent_place"))
    found = rows.select(visit.alias("visit"), (taken | early).alias("ambiguous")).toArrow()
    linked, parents = len(found) - found["visit"].null_count, len(found["visit"].drop_null().unique())
    if not (1 - DIRT) * len(found) <= linked <= MOST_CHILDREN * parents:
        return False
    ambiguous = found["ambiguous"].combine_chunks().true_count
    return bool(ambiguous > AMBIGUOUS * len(found) or parents > (1 - DIRT) * visits.count())
