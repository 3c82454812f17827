"""Which subjects are one person, so that the threshold and the holdout count people."""

from collections.abc import Mapping

import numpy as np
import pyarrow.compute as pc
from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F

from cohortsmith.columns import names
from cohortsmith.columns.layout import SUBJECT_BITS, Layout
from cohortsmith.columns.persons import MOST_COLUMNS, person_columns
from cohortsmith.errors import StudyError
from cohortsmith.preparation.values import as_key, as_text
from cohortsmith.study import SUBJECTS, Study


def with_persons(
    study: Study, layout: Layout, subjects: DataFrame, unlisted: Mapping[str, str]
) -> tuple[Layout, DataFrame]:
    """Add `person`, by the study's columns or by any that plainly repeat people.

    `unlisted` gives the slot of each further column that may say who a subject is.
    """
    table = layout.tables[SUBJECTS]
    slots = {**unlisted, **{field.name: field.slot for field in table.fields if field.role != "blank"}}
    chosen = study.subjects.person or _found(study, layout, subjects, slots)
    if chosen in ([], [study.subjects.id]):
        return layout, subjects
    if len(chosen) == 1 and chosen[0] not in unlisted:
        raise StudyError(
            f"subjects.columns.{chosen[0]}",
            "this column identifies people, some of whom are several subjects. "
            f"Unlist it, or make it `blank`, and set `person: {chosen[0]}`.",
        )
    if study.privacy.epsilon and not study.subjects.person:
        cause = f"subjects seem to repeat people, by {', '.join(chosen)}. The guarantee is for each person"
        raise StudyError("subjects.person", f"{cause}, so name those columns here, or else the id.")
    parts = [
        as_key(subjects, slots[name], False) if len(chosen) == 1 else as_text(F.col(slots[name]))
        for name in chosen
    ]
    whole = F.concat(*(F.concat(part, F.lit("\x1f")) for part in parts))  # Missing if any part is.
    person = F.when(whole.isNotNull(), F.xxhash64(whole))
    return layout.model_copy(update={"person": chosen}), subjects.withColumn("person", person)


def grouped(subjects: DataFrame) -> DataFrame:
    """Rewrite `subject` so that a person's subjects share all but its last bits."""
    own = F.min(F.coalesce("person", "subject")).over(Window.partitionBy("subject"))
    subjects = subjects.withColumn("person", F.shiftright(own, SUBJECT_BITS))
    rank = F.dense_rank().over(Window.partitionBy("person").orderBy("subject"))
    # Samples go by the last bits, so those must be spread evenly too.
    last = F.pmod(F.pmod(F.xxhash64("person"), F.lit(1 << SUBJECT_BITS)) + rank, F.lit(1 << SUBJECT_BITS))
    subject = F.col("person") * (1 << SUBJECT_BITS) + last
    return subjects.withColumn("subject", F.when(F.col("subject").isNotNull(), subject))


def person_of(layout: Layout) -> Column:
    """As `Layout.person_of`, on the column `subject`."""
    return F.shiftright("subject", SUBJECT_BITS) if layout.person else F.col("subject")


def _found(study: Study, layout: Layout, subjects: DataFrame, slots: Mapping[str, str]) -> list[str]:
    listed = [field.name for field in layout.tables[SUBJECTS].fields]
    wanted = [
        name
        for name in slots
        if name not in listed[MOST_COLUMNS:]
        or name == study.subjects.id
        or names.SEX(name)
        or names.BIRTH(name)
        or names.AGE(name)
    ]
    rows = subjects.select(*(slots[name] for name in wanted)).toArrow().rename_columns(wanted)
    if id_name := study.subjects.id:
        ids = pc.dictionary_encode(rows[id_name].combine_chunks(), null_encoding="encode").indices
        rows = rows.take(np.unique(ids.to_numpy(), return_index=True)[1]).drop_columns(id_name)
    return person_columns({name: rows[name].combine_chunks() for name in rows.column_names})
