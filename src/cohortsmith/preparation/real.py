"""From a study's sources to all that training needs."""

from collections.abc import Callable, Mapping
from dataclasses import asdict
from typing import Any

import numpy as np
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from upath import UPath

from cohortsmith import progress
from cohortsmith.columns.arrays import Ints
from cohortsmith.columns.encodings import Encodings
from cohortsmith.columns.layout import Layout
from cohortsmith.errors import StudyError
from cohortsmith.preparation.buckets import bucket_count
from cohortsmith.preparation.cleaning import RowCounts, clean
from cohortsmith.preparation.coarsening import coarsened_shares
from cohortsmith.preparation.delta import write_delta
from cohortsmith.preparation.endings import within_endings
from cohortsmith.preparation.entities import with_fresh_entities
from cohortsmith.preparation.fitting import Fitter
from cohortsmith.preparation.frame import baseline_of, closing_labels, events_of, write_frame
from cohortsmith.preparation.histories import write_histories
from cohortsmith.preparation.identifiers import key_spaces, refuse_ids
from cohortsmith.preparation.linking import Linker
from cohortsmith.preparation.listing import layout_of, list_sources
from cohortsmith.preparation.nesting import nest
from cohortsmith.preparation.opening import open_source
from cohortsmith.preparation.orders import with_orders
from cohortsmith.preparation.persons import with_persons
from cohortsmith.preparation.sampling import sample_subjects
from cohortsmith.preparation.sentinels import with_sentinels
from cohortsmith.sources import Expected
from cohortsmith.storage.delta import read_table
from cohortsmith.storage.prepared import Prepared
from cohortsmith.study import SUBJECTS, Study
from cohortsmith.study.study import NamedHoldout


def prepare_study(
    spark: SparkSession,
    study: Study,
    into: Prepared,
    rejected: UPath,
    scratch: UPath,
    check: Callable[[Layout], object],
    most_rows: int | None = None,
) -> dict[str, Any]:
    """Write the prepared tables and encodings. Returns the row counts, the split and the shares coarsened.

    `check` sees the layout before the long work starts, and raises what later stages would. With
    `most_rows`, a larger study is cut down to a sample of its subjects.
    """
    with progress.bar("Reading sources"):
        listed = with_fresh_entities(list_sources(spark, study, scratch / "sources"))
        layout, rows = layout_of(study, listed), {name: table.rows for name, table in listed.items()}
        check(layout)
        if not study.privacy.epsilon:  # Otherwise one person's rows could change how another's are read.
            layout = with_sentinels(study, with_orders(study, layout, rows), rows)
        layout, rows[SUBJECTS] = with_persons(study, layout, rows[SUBJECTS], listed[SUBJECTS].unlisted)
    linker = Linker(study, layout)
    rows, sample = sample_subjects(linker, rows, most_rows) if most_rows else (rows, 1)
    usable, counts = clean(linker, rows, _named_holdout(spark, linker, scratch / "holdout"), into, rejected)
    write_delta(baseline_of(usable[SUBJECTS], linker.layout), into.baseline)
    subjects, held_out = (column.to_numpy() for column in read_table(into.baseline, ["subject", "holdout"]))
    people, training = layout.person_of(subjects), int(np.count_nonzero(~held_out))
    _check_split(study, people[~held_out], people[held_out])

    buckets, coarsened = bucket_count(sum(count.usable for count in counts.values())), dict[str, Any]()
    if not study.privacy.epsilon:
        layout, coarsened = _encode(linker, usable, rows, counts, training, buckets, into, scratch)
    elif layout.clock:
        with progress.bar("Ordering events"):
            write_frame(events_of(usable, layout), layout, buckets, into.events, scratch / "buckets")
    into.layout_file.write_text(layout.model_dump_json(), encoding="utf-8")
    return {
        "subjects": {"training": training, "holdout": len(subjects) - training},
        "people": {"count": len(np.unique(people)), "columns": layout.person},
        "sample": sample,
        "rows": {name: asdict(count) for name, count in counts.items()},
        "coarsened": coarsened,
    }


def _encode(
    linker: Linker,
    usable: Mapping[str, DataFrame],
    listed: Mapping[str, DataFrame],
    counts: Mapping[str, RowCounts],
    training: int,
    buckets: int,
    into: Prepared,
    scratch: UPath,
) -> tuple[Layout, dict[str, Any]]:
    """Fit the encodings, and write events and their classes. Returns the layout and the shares coarsened."""
    with progress.bar("Fitting encodings"):
        modelled, modelled_rows = nest(linker, usable, counts)
        events = events_of(modelled_rows, modelled.layout) if linker.layout.clock else {}
        fitter = Fitter(modelled, usable[SUBJECTS], events, training)
        refuse_ids(fitter, usable[SUBJECTS])
        encodings = _fit(fitter, listed)
    layout, frame = linker.layout.model_copy(update={"closing": encodings.layout.closing}), into.events
    if events:
        with progress.bar("Ordering events"):
            write_frame(events_of(usable, layout), layout, buckets, frame, scratch / "buckets")
            if modelled is not linker:
                write_frame(
                    events, encodings.layout, buckets, frame := scratch / "nested", scratch / "buckets"
                )
        with progress.bar("Encoding histories"):
            write_histories(usable[SUBJECTS].sparkSession, encodings, buckets, frame, into.histories)
    into.encodings_file.write_text(encodings.model_dump_json(), encoding="utf-8")
    return layout, coarsened_shares(fitter, encodings)


def _fit(fitter: Fitter, listed: Mapping[str, DataFrame]) -> Encodings:
    has_endings = bool(fitter.study.subjects.ends)
    return Encodings(
        layout=fitter.layout.model_copy(
            update={"closing": closing_labels(fitter.events) if fitter.events else []}
        ),
        min_subjects=fitter.least,
        labels=fitter.labels,
        times=fitter.times(),
        variables=fitter.variables(),
        followers=fitter.followers(),
        links=fitter.links(),
        keys=key_spaces(fitter.linker, listed),
        open_status=fitter.open_status(),
        within_endings=within_endings(fitter.layout, fitter.columns, fitter.events, fitter.least)
        if has_endings
        else [],
    )


def _named_holdout(spark: SparkSession, linker: Linker, scratch: UPath) -> DataFrame | None:
    holdout, id_field = linker.study.holdout, linker.field(SUBJECTS, "id")
    if not (isinstance(holdout, NamedHoldout) and id_field):
        return None
    wanted = {id_field.name: Expected("holdout.ids", "key")}
    ids = open_source(spark, holdout.ids, wanted, [], scratch, "holdout.ids").rows.toDF(id_field.slot)
    return (
        ids.select(linker.subject(ids, id_field).alias("subject"))
        .where(F.col("subject").isNotNull())
        .distinct()
    )


def _check_split(study: Study, training: Ints, holdout: Ints) -> None:
    """From the person of each subject on either side."""
    people, needed = len(np.unique(training)), 2 * study.privacy.min_subjects
    if people < needed:
        raise StudyError(
            "subjects",
            f"{people} people in training are too few to hide among. It takes at least {needed}, "
            "twice `privacy.min_subjects`.",
        )
    if both := len(np.intersect1d(training, holdout)):
        cause = f"lists only some of the subjects of {both:,} people, who would be trained on and held out."
        raise StudyError("holdout.ids", f"{cause} List all of a person's subjects, or none.")
