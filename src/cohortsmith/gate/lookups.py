"""Whether a lookup is public. Its rows are released as they are, wherever a synthetic key finds them."""

from collections.abc import Iterable
from itertools import product

import pyarrow as pa

from cohortsmith.columns.layout import Field
from cohortsmith.errors import StudyError
from cohortsmith.evaluation.cohort import Cohort
from cohortsmith.rules.rulebook import Rulebook
from cohortsmith.storage.lookups import LookupTable
from cohortsmith.study import Study

THRESHOLDED = ("category", "code", "label", "follows")


def check_public(study: Study, real: Cohort, lookups: Iterable[LookupTable]) -> None:
    """Refuse a lookup whose key, such as a chart number, mostly picks out single people."""
    least = study.privacy.min_subjects
    for lookup, table in product(lookups, real.layout.tables.values()):
        if lookup.adds_to(table) and _may_be_rare(study, real, field := table.named(lookup.key)):
            keys, holders = _holders(real, field).columns
            # Among all keys, as the lookup may list other people; and among its own, as it may list few.
            found = lookup.find(keys).is_valid()
            if _mostly_rare(holders, least) or _mostly_rare(holders.filter(found), least):
                raise StudyError(
                    f"lookups.{lookup.name}",
                    f'most values of "{lookup.key}" are held by fewer than {least} subjects, so its rows may '
                    "describe single people, and would be released as they are. Make the key a `category`, "
                    "or join it in an SQL source and list its columns to synthesize them.",
                )


def _holders(real: Cohort, field: Field) -> pa.Table:
    """Each value of a column, and how many people hold it."""
    with real.connect() as database:
        rows = database.read_parquet(real.files[field.table], hive_partitioning=False)
        people = f"count(DISTINCT subject >> {real.layout.subject_bits})"
        return rows.aggregate(f"{field.slot}, {people}", field.slot).to_arrow_table().drop_null()


def _mostly_rare(holders: pa.ChunkedArray, least: int) -> bool:
    return bool((holders.to_numpy() < least).sum() > len(holders) / 2)


def _may_be_rare(study: Study, real: Cohort, field: Field) -> bool:
    """A category only takes values that enough subjects hold, but a number takes any in its range."""
    if not (formula := study.formulas(field.table).get(field.name)):
        return field.role not in THRESHOLDED
    read = Rulebook(study).inputs(field.table, [formula])
    fields = (each for table in real.layout.tables.values() for each in table.fields)
    return any((f.table, f.name.lower()) in read and f.role not in THRESHOLDED for f in fields)
