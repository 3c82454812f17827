"""Any tool's synthetic tables, framed exactly as the real ones were."""

from dataclasses import asdict
from typing import Any

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from upath import UPath

from cohortsmith import sources
from cohortsmith.columns.layout import Field, TableLayout
from cohortsmith.errors import CohortsmithError
from cohortsmith.preparation.buckets import bucket_count
from cohortsmith.preparation.cleaning import clean
from cohortsmith.preparation.delta import read_delta, write_delta
from cohortsmith.preparation.frame import baseline_of, events_of, write_frame
from cohortsmith.preparation.linking import Linker
from cohortsmith.preparation.listing import KINDS, select_listed
from cohortsmith.preparation.opening import open_source
from cohortsmith.preparation.values import named
from cohortsmith.sources import Expected
from cohortsmith.sources.forms import with_forms
from cohortsmith.storage.prepared import Prepared
from cohortsmith.study import SUBJECTS, Study
from cohortsmith.study.sources import Files


def prepare_synthetic(
    spark: SparkSession, study: Study, real: Prepared, folder: UPath, into: Prepared, scratch: UPath
) -> dict[str, Any]:
    """Prepare the tables in a folder, each named by its key in the study. Returns their row counts.

    Nothing is filtered or held out. Rows that no real subject could have are set aside, however many.
    """
    layout = real.layout().model_copy(update={"person": []})
    files = {name: sources.table_in(folder, name) for name in layout.tables}
    subjects = study.subjects.model_copy(update={"order": None})
    if (
        subjects.id
        and not study.events
        and subjects.id not in sources.column_names(files[SUBJECTS], str(folder))
    ):
        subjects = subjects.model_copy(update={"id": None})  # Tools for flat tables often drop it.
    study = study.model_copy(update={"subjects": subjects, "holdout": 0.0, "max_rejected": 1.0})
    listed = {
        name: select_listed(study, table, _read(spark, study, table, files[name], real, scratch / name))
        for name, table in layout.tables.items()
    }
    usable, counts = clean(Linker(study, layout), listed, None, into, into.folder / "rejected")
    if not counts[SUBJECTS].usable:
        raise CohortsmithError(f"{files[SUBJECTS].path} has no subjects.")
    write_delta(baseline_of(usable[SUBJECTS], layout), into.baseline)
    if layout.clock:
        buckets = bucket_count(sum(count.usable for count in counts.values()))
        write_frame(events_of(usable, layout), layout, buckets, into.events, scratch / "buckets")
    into.layout_file.write_text(layout.model_dump_json(), encoding="utf-8")
    return {"rows": {name: asdict(count) for name, count in counts.items()}}


def _read(
    spark: SparkSession, study: Study, table: TableLayout, files: Files, real: Prepared, scratch: UPath
) -> DataFrame:
    """A table under the source's column names, with categories in the real table's types."""
    absent = [f for f in table.fields if f.role == "blank" or (f.role == "id" and not study.subjects.id)]
    wanted = {field.name: _expected(field, files.path) for field in table.fields if field not in absent}
    wanted = with_forms(wanted, {field.name: field.form_of for field in table.fields})
    rows = open_source(spark, files, wanted, [], scratch, files.path).rows
    real_types = read_delta(spark, real.table(table.name)).schema
    columns = []
    for field in table.fields:
        column = F.lit(None) if field in absent else named(field.name)
        if field in absent or (
            field.kind == "category" and field.role not in ("id", "key", "parent", "order")
        ):
            column = column.try_cast(real_types[field.slot].dataType)
        columns.append(column.alias(field.name))
    return rows.select(*columns)


def _expected(field: Field, path: str) -> Expected:
    if field.role in ("id", "key", "parent", "order"):
        return Expected(path, KINDS.get(field.role, "any"))
    return Expected(path, field.read_as)
