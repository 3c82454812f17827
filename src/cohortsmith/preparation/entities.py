"""Fresh ids for providers, sites and payers, given on reading, so that no later stage sees real ones."""

import re
from collections import defaultdict
from dataclasses import replace

import numpy as np
import pyarrow as pa
from pyspark.sql import functions as F

from cohortsmith.columns.keys import PREFIX, KeySpace
from cohortsmith.columns.layout import Field
from cohortsmith.columns.typed import is_number
from cohortsmith.preparation.listing import Listed
from cohortsmith.preparation.values import as_key, union
from cohortsmith.study import SUBJECTS


def with_fresh_entities(listed: dict[str, Listed]) -> dict[str, Listed]:
    families: dict[str, list[Field]] = defaultdict(list)
    for field in (field for table in listed.values() for field in table.layout.fields if field.entity):
        families[field.entity or ""].append(field)
    for family in families.values():
        numeric = any(is_number(field.dtype) for field in family)
        keys = {field.slot: as_key(listed[field.table].rows, field.slot, numeric) for field in family}
        found = union([listed[f.table].rows.select(keys[f.slot].alias("real")).distinct() for f in family])
        real = sorted(found.dropna().distinct().toArrow()["real"].to_pylist())
        # Only the real rows give this order, so it is the same at each run, and nobody else can work it out.
        subjects = listed[SUBJECTS].rows
        [(secret,)] = subjects.agg(F.sum(F.xxhash64(*subjects.columns).cast("decimal(38, 0)"))).collect()
        order = np.random.default_rng(abs(int(secret or 0))).permutation(len(real))
        lengths = {len(digits[1]) for key in real if (digits := re.fullmatch(rf"(?:{PREFIX})?0*(\d+)", key))}
        dtype = pa.int64() if numeric else pa.string()
        fresh = KeySpace(lengths_taken=sorted(lengths), prefixed=not numeric).fresh(
            order, None, len(real), dtype
        )
        pairs = subjects.sparkSession.createDataFrame(
            pa.table({"real": pa.array(real, pa.string()), "fresh": fresh})
        )
        for field in family:
            table = listed[field.table]
            rows = table.rows.join(F.broadcast(pairs), keys[field.slot] == F.col("real"), "left")
            fields = [
                own.model_copy(update={"dtype": dtype}) if own == field else own
                for own in table.layout.fields
            ]
            listed = listed | {
                field.table: replace(
                    table,
                    rows=rows.withColumn(field.slot, F.col("fresh")).drop("real", "fresh"),
                    layout=table.layout.model_copy(update={"fields": fields}),
                )
            }
    return listed
