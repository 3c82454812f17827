"""The released encodings. A type that was inferred from real values would give them away, so none is kept."""

import re
from collections.abc import Collection, Mapping

import numpy as np
import pyarrow as pa

from cohortsmith.columns.encodings import INSIDE, LATE, Encodings, Follower, Link
from cohortsmith.columns.grid import DAY
from cohortsmith.columns.keys import KeySpace
from cohortsmith.columns.labels import Labels, table_of, value_of
from cohortsmith.columns.layout import Field, Layout
from cohortsmith.columns.scales import Scales
from cohortsmith.columns.typed import is_clock, is_date, is_text
from cohortsmith.columns.variables import Categorical, Numeric
from cohortsmith.columns.vocabulary import OTHER
from cohortsmith.private.domains import Found
from cohortsmith.private.encoding import Column
from cohortsmith.private.facts import TIME
from cohortsmith.study import Study
from cohortsmith.study.sources import Catalog, Files

KEY_DIGITS = list(range(1, 12))  # Fresh keys are longer.


def encodings_of(
    study: Study, layout: Layout, labels: Labels, columns: Mapping[str, Column], found: Found
) -> Encodings:
    """`study` has its sources as the user gave them."""
    fields = [field for table in layout.tables.values() for field in table.fields]
    followers = {
        field.slot: _follower(study, layout, field, found) for field in fields if field.role == "follows"
    }
    typed = {
        name
        for name, table in study.tables.items()
        if type(table.source) is Catalog
        or (type(table.source) is Files and layout.tables[name].format in ("parquet", "delta"))
    }
    timed = found.get(TIME, {}).get((None, None), {}).get("timed", [])

    def public(field: Field) -> Field:
        if field.table in typed and (field.role not in ("id", "key", "parent") or is_text(field.dtype)):
            return field
        own = columns.get(TIME if field.role == "time" else field.slot)
        match field.role:
            case "id" | "key" | "parent" | "order":
                dtype = pa.int64()
            case "label":
                dtype = _category([value_of(name) for name in labels.names if table_of(name) == field.table])
            case "follows":
                dtype = _category([value for _, value in followers[field.slot].pairs])
            case _ if own and isinstance(own.variable, Categorical):
                dtype = pa.string() if field.role == "code" else _category(own.variable.vocabulary.values)
            case _ if own and isinstance(own.variable, Numeric):
                by_day = field.role == "time" and not any(
                    table_of(str(name)) == field.table for name in timed
                )
                dtype = _number(field.dtype, own.variable.limits or own.variable.scales, by_day=by_day)
            case _:  # A formula's own type is taken.
                dtype = pa.null() if field.role == "derive" else pa.string()
        return field.model_copy(update={"dtype": dtype})

    layout, slots = layout.with_fields(map(public, fields)), {field.slot for field in fields}
    every_text = all(
        is_text(f.dtype)
        for t in layout.tables.values()
        for f in t.fields
        if f.role in ("id", "key", "parent")
    )
    return Encodings(
        layout=layout,
        min_subjects=study.privacy.min_subjects,
        labels=labels,
        times=Scales.joined({}, 1),
        variables=[own.variable for slot, own in columns.items() if slot in slots],
        followers=followers,
        links={name: _link(study, layout, name, columns) for name in study.events if study.parent_of(name)},
        keys=dict.fromkeys(layout.tables, KeySpace(lengths_taken=KEY_DIGITS, prefixed=every_text)),
        open_status=None,
    )


def _category(values: Collection[str | None]) -> pa.DataType:
    known = set(filter(None, values)) - {OTHER}
    return (
        pa.int64() if known and all(re.fullmatch(r"0|-?[1-9]\d{0,17}", own) for own in known) else pa.string()
    )


def _number(real: pa.DataType, scales: Scales, *, by_day: bool) -> pa.DataType:
    step, _, zoom, *_ = scales.grids.reshape(-1, 5).T
    if is_date(real):
        return (
            pa.date32()
            if by_day or (step >= DAY).all()
            else pa.timestamp("us", getattr(real, "tz", None) and "UTC")
        )
    return pa.duration("s") if is_clock(real) else pa.int64() if (zoom == 1).all() else pa.float64()


def _follower(study: Study, layout: Layout, field: Field, found: Found) -> Follower:
    leader = layout.tables[field.table].named(
        getattr(study.tables[field.table].columns[field.name], "follows", "")
    )
    pairs = {
        value_of(by or "") if leader.role == "label" else by: keys["value"][0]
        for (_, by), keys in found[field.slot].items()
    }
    return Follower(leader=leader.name, pairs=list(pairs.items()))


def _link(study: Study, layout: Layout, name: str, columns: Mapping[str, Column]) -> Link:
    parent, reference = study.parent_of(name) or "", layout.tables[name].playing("parent")
    column, end = columns.get(reference.slot if reference else ""), study.events[parent].end
    if not (column and isinstance(column.variable, Categorical)):
        return Link(parent=parent, timed=False, optional=False, until=None)
    rows = dict(zip(column.variable.vocabulary.values, np.round(column.counts.sum(axis=0)), strict=True))
    until = (
        layout.tables[parent].named(end).slot if end and rows.get(LATE, 0) < rows.get(INSIDE, 0) / 4 else None
    )
    return Link(parent=parent, timed=True, optional=rows[None] > 0, until=until)
