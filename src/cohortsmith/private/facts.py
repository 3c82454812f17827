"""The columns whose values are learnt, and the keys by which a value makes itself known."""

import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cohortsmith.columns.arrays import Floats, Ints
from cohortsmith.columns.grid import DAY
from cohortsmith.columns.labels import table_of
from cohortsmith.columns.layout import Layout
from cohortsmith.columns.modelled import modelled_columns
from cohortsmith.columns.variables import Numeric, Offset
from cohortsmith.columns.vocabulary import distinct
from cohortsmith.model.plan.plans import FIRST, LAST, OCCASIONS
from cohortsmith.private.clipping import Keys
from cohortsmith.private.records import Records
from cohortsmith.study import SUBJECTS, Study

LABEL, TIME, EVENTS = "label", "time", "(events)"
YEAR = 365.25 * DAY
STEPS: dict[str, list[float]] = {
    "number": [1, 0.1, 0.01, 1e-3, 1e-6, 1e-12],
    "date": [DAY, 60, 1],
    "duration": [DAY, 60, 1],
}
FINE = 16  # Cells in a coarse one.

Kind = Literal["category", "number", "date", "duration"]
Key = tuple[str, str | None, str | None, str, str | float | None]
"""A fact's name, the row's label and `by` value, the key's type, and its value."""


@dataclass(frozen=True)
class Fact:
    name: str
    table: str
    """`EVENTS` for what every event has."""
    slot: str
    kind: Kind
    by: str | None = None
    offset: Offset | None = None
    """With one, the fact is the gap."""

    def numbers(self, rows: pa.Table) -> Floats:
        return Numeric.model_construct(slot=self.slot, offset=self.offset).modelled(rows)  # type: ignore[call-arg]


def facts_of(study: Study, layout: Layout) -> list[Fact]:
    # Whether a column has hours is inferred from everyone's values, so each is taken to have them.
    dates = (f for table in layout.tables.values() for f in table.fields if f.kind == "date")
    layout, facts = layout.with_fields(f.model_copy(update={"dtype": pa.timestamp("us")}) for f in dates), []
    for column in modelled_columns(study, layout):
        field = column.field
        kind: Kind = "category" if column.categorical else "date" if field.role == "date" else "number"
        facts.append(Fact(field.slot, field.table, field.slot, kind, column.by))
        if column.offset:
            gap: Kind = "duration" if kind == "date" else kind
            facts.append(Fact(gap_of(field.slot), field.table, field.slot, gap, column.by, column.offset))
    for name, table in layout.tables.items():
        for field in (field for field in table.fields if field.role == "follows"):
            leader = table.named(getattr(study.tables[name].columns[field.name], "follows", ""))
            facts.append(
                Fact(
                    field.slot, name, field.slot, "category", LABEL if leader.role == "label" else leader.slot
                )
            )
    if layout.clock:
        kind = "date" if layout.clock == "calendar" else "number"
        facts += [Fact(slot, SUBJECTS, slot, kind) for slot in (LAST, FIRST)]
        facts += [Fact(OCCASIONS, SUBJECTS, OCCASIONS, "number"), Fact(TIME, EVENTS, TIME, kind)]
        facts.append(Fact(LABEL, EVENTS, LABEL, "category"))
    return facts


def gap_of(slot: str) -> str:
    return f"{slot}:gap"


def rows_of(records: Records, table: str) -> tuple[pa.Table, Ints]:
    """With each row's subject. The subjects' rows have the outline of their histories, and their ending."""
    labels, label = distinct(records.events[LABEL])
    own = np.array([table in (EVENTS, table_of(name or "")) for name in labels], dtype=bool)[label]
    if table != SUBJECTS:
        return records.events.filter(own), records.subject[own]
    timeline, count = records.timeline, len(records.baseline)
    first, last, occasions = np.full((3, count), np.nan)
    subjects, ending = timeline.subject[timeline.starts], np.full(count, len(labels))
    first[subjects], last[subjects] = timeline.time[timeline.starts], timeline.time[timeline.ends]
    occasions[subjects] = np.bincount(timeline.owner, timeline.opens, len(subjects))
    ending[timeline.subject[own]] = label[own]
    added = {
        FIRST: np.where(occasions > 1, first, np.nan),
        LAST: last,
        OCCASIONS: occasions,
        LABEL: pa.array([*labels, None], pa.string()).take(ending),
    }
    return pa.table(
        {name: records.baseline[name] for name in records.baseline.column_names} | added
    ), np.arange(count)


def keys_of(facts: Sequence[Fact], rename: Callable[[Fact, Key], Key | None], records: Records) -> Keys:
    """Each key that a row holds, as `rename` would have it, if at all."""
    people, cells, names = [np.empty(0, dtype=np.int64)], [np.empty(0, dtype=np.int64)], list[str]()
    for table in dict.fromkeys(fact.table for fact in facts):
        rows, subject = rows_of(records, table)
        for fact in (fact for fact in facts if fact.table == table and len(rows)):
            nothing = pa.chunked_array([pa.nulls(len(rows), pa.string())])
            labels, label = distinct(nothing if table in (SUBJECTS, EVENTS) else rows[LABEL])
            groups, group = distinct(rows[fact.by] if fact.by else nothing)
            for kind, column in _key_columns(fact, rows):
                values, value = distinct(column)
                found, place = np.unique(
                    (value * len(labels) + label) * len(groups) + group, return_inverse=True
                )
                own = np.full(len(found), -1)
                for index, (v, a, b) in enumerate(
                    zip(*np.unravel_index(found, (len(values), len(labels), len(groups))), strict=True)
                ):
                    if (values[v] is not None or kind == "value") and (
                        key := rename(fact, (fact.name, labels[a], groups[b], kind, values[v]))
                    ):
                        own[index] = len(names)
                        names.append(json.dumps(key))
                people.append(records.person[subject][own[place] >= 0])
                cells.append(own[place][own[place] >= 0])
    return Keys(np.concatenate(people), np.concatenate(cells), names)


def _key_columns(fact: Fact, rows: pa.Table) -> Iterator[tuple[str, pa.ChunkedArray]]:
    if fact.kind == "category":
        yield "value", rows[fact.slot]
        return
    numbers = fact.numbers(rows)
    steps = np.array(STEPS[fact.kind], dtype=float)
    off = np.abs(numbers[:, None] / steps - np.rint(numbers[:, None] / steps)) > 1e-4
    step = steps[np.minimum(off.cumprod(axis=1).sum(axis=1), len(steps) - 1)] + 0 * numbers
    columns = {
        "coarse": cell_of(numbers, fact.kind, 1),
        "step": step,
        "fine": cell_of(numbers, fact.kind, FINE),
        "exact": numbers,
    }
    for kind, values in columns.items():
        yield kind, pa.chunked_array([pa.array(values + 0.0, from_pandas=True)])
    if fact.name == TIME and fact.kind == "date":  # Which tables have the hour.
        yield "timed", pc.if_else(step < DAY, pc.replace_substring_regex(rows[LABEL], "(?s):.*", ""), None)


def cell_of(values: Floats, kind: Kind, parts: int) -> Floats:
    """The end nearer 0 of a value's cell: a decade of dates or a doubling of numbers, or a part of one."""
    width = cell_width(values, kind, parts)
    return (np.floor if kind == "date" else np.trunc)(values / np.where(width > 0, width, 1)) * width


def cell_width(values: Floats, kind: Kind, parts: int) -> Floats:
    if kind == "date":
        return np.full(len(values), 10 * YEAR / parts)
    return np.ldexp(0.5 / parts, np.frexp(values)[1]) * (values != 0)
