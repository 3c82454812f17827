"""A shard's plans and histories as the source's tables, with fresh ids and keys."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cohortsmith.columns.arrays import Floats, Ints
from cohortsmith.columns.encodings import Encodings
from cohortsmith.columns.grid import DAY
from cohortsmith.columns.labels import value_of
from cohortsmith.columns.layout import Field
from cohortsmith.columns.typed import from_doubles, from_text
from cohortsmith.columns.variables import Categorical, Numeric
from cohortsmith.generation.orders import counted, rising
from cohortsmith.generation.shards import Shard
from cohortsmith.generation.visits import NO_VISIT, Visits, attach
from cohortsmith.model.histories import Histories
from cohortsmith.model.plan.plans import ENDING, LAST
from cohortsmith.study import SUBJECTS


@dataclass(frozen=True)
class Shaped:
    rows: pa.Table
    """Derived columns are still empty."""
    subject: Ints
    """Each row's subject, by its number in the whole output. Sorted."""


@dataclass
class _Rows:
    """One table's rows, as they are put together."""

    subject: Ints
    label: pa.Array
    """What a label column holds."""
    classes: Mapping[str, Ints]
    values: dict[str, Floats]
    """By slot, and `time`."""
    event: Ints = field(default_factory=lambda: np.empty(0, dtype=np.int64))
    visit: Ints | None = None


@dataclass(frozen=True)
class Shaper:
    encodings: Encodings
    subjects: int
    events: int
    """With `subjects`, the size of the whole output, which fresh keys must have room for."""

    def shape(self, shard: Shard, histories: Histories | None, rng: np.random.Generator) -> dict[str, Shaped]:
        if histories is None:
            nothing = np.empty(0, dtype=np.int64)
            histories = Histories(
                nothing, nothing, np.empty(0), {v.slot: nothing for v in self.encodings.attributes}
            )
        tables = {SUBJECTS: self._subjects(shard)}
        for name in list(self.encodings.layout.tables)[1:]:
            tables[name] = self._events(name, histories, tables, rng)
        return {
            name: Shaped(self._table(name, shard, tables), shard.subjects[rows.subject])
            for name, rows in tables.items()
        }

    def _subjects(self, shard: Shard) -> _Rows:
        plans, labels = shard.plans, self.encodings.labels
        time, ending = np.full(plans.count, np.nan), np.full(plans.count, len(labels))
        if LAST in plans.values:
            label = self.encodings.label_of_ending(plans.classes[ENDING])
            closed = (plans.length > 0) & np.append(labels.of_table(SUBJECTS), False)[label]
            time = np.where(closed, plans.values[LAST], time)
            ending = np.where(closed, label, ending)
        status = pa.array([*map(value_of, labels.names), self.encodings.open_status], pa.string()).take(
            ending
        )
        return _Rows(np.arange(plans.count), status, plans.classes, plans.values | {"time": time})

    def _events(
        self, name: str, histories: Histories, tables: Mapping[str, _Rows], rng: np.random.Generator
    ) -> _Rows:
        encodings = self.encodings
        event = np.flatnonzero(encodings.labels.of_table(name)[histories.label])
        time, visit = histories.time[event], None
        if link := encodings.links.get(name):
            reference = encodings.layout.tables[name].playing("parent")
            assert reference
            wants_visit = (
                histories.classes[reference.slot][event] > 0
                if link.timed
                else np.ones(len(event), dtype=bool)
            )
            visits = self._visits(name, tables[link.parent])
            attached = attach(link, visits, histories.subject[event], event, time, wants_visit)
            kept = attached.kept & (
                (attached.time == time)
                | self._in_range(histories.label[event], attached.time)
                | (not link.timed)
            )
            order = np.flatnonzero(kept)[np.lexsort((attached.time[kept], histories.subject[event][kept]))]
            event, time, visit = event[order], attached.time[order], attached.visit[order]
        label, variables = histories.label[event], encodings.variables_of(name)
        classes = {variable.slot: histories.classes[variable.slot][event] for variable in variables}
        values = {"time": time}
        for variable in variables:
            if isinstance(variable, Numeric):
                groups = variable.groups(label, classes)
                modelled = variable.scales.decode(classes[variable.slot], groups, rng.random(len(event)))
                values[variable.slot] = variable.restore(modelled, groups, values)
                if variable.slot in encodings.within_endings:
                    ending = tables[SUBJECTS].values["time"][histories.subject[event]]
                    values[variable.slot] = _no_later(variable, groups, values, ending)
        texts = pa.array(map(value_of, encodings.labels.names), pa.string()).take(label)
        return _Rows(histories.subject[event], texts, classes, values, event, visit)

    def _visits(self, child: str, parent: _Rows) -> Visits:
        layout, link = self.encodings.layout, self.encodings.links[child]
        start, end = parent.values["time"], np.full(len(parent.subject), np.nan)
        if link.until:
            until = next(field for field in layout.tables[link.parent].fields if field.slot == link.until)
            end = parent.values[link.until] + layout.overhang(until)
        if (time := layout.tables[child].playing("time")) and pa.types.is_date(time.dtype):
            start, end = start // DAY * DAY, end // DAY * DAY
        return Visits(parent.subject, parent.event, start, end)

    def _in_range(self, label: Ints, time: Floats) -> np.ndarray:
        inside, known = np.ones(len(label), dtype=bool), self.encodings.times.has(label)
        if known.any():
            low, high = self.encodings.times.bounds(label[known])
            inside[known] = (low <= time[known]) & (time[known] <= high)
        return inside

    def _table(self, name: str, shard: Shard, tables: Mapping[str, _Rows]) -> pa.Table:
        layout, rows = self.encodings.layout.tables[name], tables[name]
        texts = {
            variable.slot: variable.vocabulary.decode(rows.classes[variable.slot])
            for variable in self.encodings.variables_of(name)
            if isinstance(variable, Categorical)
        }
        if label := layout.playing("label"):
            texts[label.slot] = rows.label
        siblings = rows.subject if rows.visit is None or layout.playing("time") else rows.visit
        columns = []
        for column in layout.fields:
            match column.role:
                case "id" | "key" | "parent":
                    columns.append(self._keys(column, shard, tables))
                case "time" | "number" | "date":
                    columns.append(
                        from_doubles(
                            rows.values["time" if column.role == "time" else column.slot], column.dtype
                        )
                    )
                case "order":
                    columns.append(counted(column, siblings))
                case "label" | "category" | "code":
                    columns.append(from_text(texts[column.slot], column.dtype))
                case "follows":
                    follower = self.encodings.followers[column.slot]
                    leaders, values = (
                        pa.array([pair[side] for pair in follower.pairs], pa.string()) for side in (0, 1)
                    )
                    found = pc.index_in(texts[layout.named(follower.leader).slot], leaders)
                    columns.append(from_text(values.take(found), column.dtype))
                case "derive" | "blank":
                    columns.append(pa.nulls(len(rows.subject), column.dtype))
            if column.marker:
                columns[-1] = pc.coalesce(columns[-1], from_text(texts[column.marker.slot], column.dtype))
            if column.ordering and column.role != "order":
                columns[-1] = rising(columns[-1], column.ordering, siblings, rows.values["time"])
        return pa.table(columns, [column.name for column in layout.fields])

    def _keys(self, column: Field, shard: Shard, tables: Mapping[str, _Rows]) -> pa.Array:
        rows, missing = tables[column.table], None
        if column.role == "id":
            owner, count, numbers = SUBJECTS, self.subjects, shard.subjects[rows.subject]
        elif column.role == "key":
            owner = column.table
            count = self.events
            numbers = shard.events_before + np.arange(len(rows.subject))
        else:
            assert rows.visit is not None
            owner = self.encodings.links[column.table].parent
            count = self.events
            numbers = shard.events_before + rows.visit
            missing = rows.visit == NO_VISIT
        return self.encodings.keys[owner].fresh(numbers, missing, count, column.dtype)


def _no_later(variable: Numeric, groups: Ints, values: Mapping[str, Floats], ending: Floats) -> Floats:
    """A column's values, with those past the ending moved back to it, or missing where that is too early."""
    assert variable.limits and variable.offset
    own = values[variable.slot].copy()
    if len(late := np.flatnonzero(own > ending)):
        grid, (earliest, _) = variable.limits.grid(groups[late]), variable.limits.bounds(groups[late])
        if variable.offset.never_before:
            earliest = np.fmax(earliest, variable.offset.origin(values[variable.offset.base][late]))
        moved = grid.at(grid.floor(ending[late]))
        own[late] = np.where(moved >= earliest, moved, np.nan)
    return own
