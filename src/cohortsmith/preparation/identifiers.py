"""Keeps real ids out of the model: finds room for fresh ones, and refuses columns that hold real ones."""

import re
from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from cohortsmith.columns.arrays import Floats
from cohortsmith.columns.keys import PREFIX, KeySpace
from cohortsmith.columns.typed import is_number
from cohortsmith.errors import StudyError
from cohortsmith.preparation.fitting import Fitter
from cohortsmith.preparation.linking import Linker
from cohortsmith.preparation.values import as_double, union
from cohortsmith.study import SUBJECTS

ENOUGH_VALUES = 10
ID_LIKE = re.compile(r"(?i:(?<![a-z])ids?(?![a-z]))|[a-z]I[dD](?![a-z])")


def key_spaces(linker: Linker, listed: Mapping[str, DataFrame]) -> dict[str, KeySpace]:
    """From every listed row, so that holdout subjects and orphans count too."""
    families = {name: family for name in linker.layout.tables if (family := linker.family(name))}
    if not families:
        return {}
    frames = []
    for name, family in families.items():
        for field in family:
            keys = listed[field.table].select(field.slot).distinct()
            key = linker.key(keys, field)
            digits = F.length(F.regexp_extract(key, rf"^(?:{PREFIX})?0*(\d+)$", 1))
            shape = F.lit(name).alias("table"), digits.alias("digits"), key.rlike(r"\D").alias("lettered")
            frames.append(keys.where(key.isNotNull()).select(*shape))
    shapes = union(frames).distinct().collect()
    return {
        name: KeySpace(
            lengths_taken=sorted({row.digits for row in shapes if row.table == name}),
            prefixed=any(row.lettered for row in shapes if row.table == name)
            and not any(is_number(field.dtype) for field in family),
        )
        for name, family in families.items()
    }


def refuse_ids(fitter: Fitter, subjects: DataFrame) -> None:
    id_field = fitter.linker.field(SUBJECTS, "id")
    if not id_field:
        return
    columns = [c.field for c in fitter.columns if c.field.role in ("category", "code", "number")]
    columns = [field for field in columns if not (field.marks or field.entity)]
    own = [field for field in columns if field.table == SUBJECTS]
    key = fitter.linker.key(subjects, id_field)
    same = [
        key.try_cast("double") == as_double(subjects, field.slot)
        if field.role == "number"
        else key == F.col(field.slot).cast("string")
        for field in own
    ]
    rows = subjects.select(
        key.alias("id"), *(test.alias(field.slot) for field, test in zip(own, same, strict=True))
    ).toArrow()
    ids = _Ids(rows["id"].combine_chunks())
    for field in columns:
        # Ids that run 1, 2, 3 include any small number, so there it takes more than that to tell.
        named = bool(ID_LIKE.search(field.name))
        if field.role == "number":
            tallies = fitter.tallies[field.slot].values()
            found = any(ids.include_numbers(np.union1d(tally.low, tally.high), named) for tally in tallies)
        else:
            by_label = fitter.holdings[field.slot].values()
            found = any(
                ids.include({held.value for held in holdings if held.value}, named) for holdings in by_label
            )
        if found or (
            field in own and (pc.sum(rows[field.slot]).as_py() or 0) >= max(ENOUGH_VALUES, len(rows) / 10)
        ):
            raise StudyError(
                fitter.key_of(field.slot),
                "this column holds subject ids, in all its rows or in one of its groups. "
                "Unlist it, make it `blank`, or leave those rows out with `where`.",
            )


class _Ids:
    def __init__(self, ids: pa.Array) -> None:
        self.texts = ids
        self.numbers = np.sort(
            ids.filter(pc.match_substring_regex(ids, r"^\d+$")).cast(pa.float64()).to_numpy()
        )

    def include(self, values: set[str], named: bool) -> bool:
        if all(value.isdecimal() for value in values):
            return self.include_numbers(np.array(sorted(map(float, values))), named)
        found = pc.sum(pc.is_in(pa.array(values), self.texts)).as_py()
        return found >= max(ENOUGH_VALUES, len(values) / 2)

    def include_numbers(self, values: Floats, named: bool) -> bool:
        if len(values) < ENOUGH_VALUES or not len(self.numbers):
            return False
        nearest = self.numbers[np.minimum(np.searchsorted(self.numbers, values), len(self.numbers) - 1)]
        if (nearest == values).mean() < 0.9:
            return False
        low, high = np.quantile(values, [0.1, 0.9])
        by_chance = np.ptp(np.searchsorted(self.numbers, [low, high])) / (high - low)
        spans_the_ids = high - low > np.ptp(self.numbers) / 2
        return by_chance < 0.5 or (named and spans_the_ids)
