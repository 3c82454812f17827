"""Tables as users have them, tied to their parents by their keys."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from cohortsmith.columns.arrays import Ints
from cohortsmith.rules.parsing import ROW, SUBJECT
from cohortsmith.rules.scope import NO_ROW, Linked, Scope
from cohortsmith.storage import sql
from cohortsmith.study import Study


def link(study: Study, tables: Mapping[str, tuple[pa.Table, Ints]]) -> Scope:
    """From each table's rows in order, with their subjects."""
    linked = {}
    for name, (rows, subject) in tables.items():
        visit = np.full(len(rows), NO_ROW)
        if parent := study.parent_of(name):
            references = study.references(name)
            own = _keys(rows, list(references), subject)
            visit = _visits(own, _keys(tables[parent][0], list(references.values()), tables[parent][1]))
        linked[name] = Linked(rows, subject, visit)
    return Scope(study, linked)


def _keys(rows: pa.Table, columns: list[str], subject: Ints) -> pa.Table:
    keys = {f"key{place}": rows[column] for place, column in enumerate(columns)}
    return pa.table(keys | {SUBJECT: subject, ROW: np.arange(len(rows))})


def _visits(own: pa.Table, visits: pa.Table) -> Ints:
    """A key that stands twice refers to its earlier visit."""
    same = [f"{sql.as_key(f'own.{key}')} = {sql.as_key(f'visits.{key}')}" for key in own.column_names[:-2]]
    with sql.connect() as database:
        database.register("own", own)
        database.register("visits", visits)
        return (
            database.sql(
                f'SELECT coalesce(min(visits."{ROW}"), {NO_ROW}) AS visit FROM own LEFT JOIN visits '
                f'ON own."{SUBJECT}" = visits."{SUBJECT}" AND {" AND ".join(same)} '
                f'GROUP BY own."{ROW}" ORDER BY own."{ROW}"'
            )
            .to_arrow_table()[0]
            .to_numpy()
        )
