"""The part that each table of an extract plays."""

from dataclasses import dataclass

import numpy as np

from cohortsmith.columns import names
from cohortsmith.drafting import times
from cohortsmith.drafting.links import Key, composite_keys, visit_keys
from cohortsmith.drafting.profiles import Column, Table
from cohortsmith.drafting.relations import Pairs


@dataclass(eq=False)
class History:
    """An event table's structure."""

    table: Table
    id: Column | None
    """None when only its visits say whose a row is."""
    time: Column | None = None
    year: Column | None = None
    """Stands in for a time."""
    order: Column | None = None
    key: Column | None = None
    scope: tuple[str, ...] = ()
    """The other columns of its key."""
    parent: Key | None = None

    @property
    def is_placed(self) -> bool:
        return bool(self.time or self.year or self.parent)

    @property
    def reference(self) -> Column | None:
        return self.parent.references[self.table] if self.parent else None


class Structure:
    def __init__(self, tables: list[Table], key: Key) -> None:
        self.people, self.id = key.table, key.column
        self.ids = dict(key.references)
        self.baseline = [column for column in self.people.columns if column is not self.id]
        if not self.id.is_unique:
            self.baseline = _constant(self.baseline, self.id)
            if len(self.baseline) < len(self.people.columns) - 1:
                self.ids = {self.people: self.id} | self.ids
        dated, numbered = (
            any(self._time(t, calendar) for t in self.ids if t.rows) for calendar in (True, False)
        )
        self.calendar = dated or not numbered
        others = [table for table in tables if table in self.ids or table is not self.people]
        self._all = {table: self._history(table) for table in others}
        self.joined = [
            table
            for table, ids in key.references.items()
            if not self._all[table].time and ids.distinct == table.rows
        ]
        """Further tables with one row a subject."""
        self._link([table for table in others if table not in self.joined])
        linked = [h for h in self._all.values() if (h.id or h.parent) and h.table not in self.joined]
        are_sets = bool(self._undated and not self._undated.order)
        self.histories = [
            h for h in linked if h.is_placed or h is self._undated or (are_sets and not h.order)
        ]
        self.unplaced = [history.table for history in linked if history not in self.histories]
        self.unlinked = [table for table, h in self._all.items() if not (h.id or h.parent)]

    def _time(self, table: Table, calendar: bool) -> Column | None:
        time = times.time_of(table, calendar)
        return None if time in self.baseline else time

    def _history(self, table: Table) -> History:
        time = self._time(table, self.calendar)
        year = times.year_of(table) if self.calendar and not time and table in self.ids else None
        return History(table, self.ids.get(table), time, None if year in self.baseline else year)

    def _link(self, tables: list[Table]) -> None:
        """Tie rows to their visits. With no times at all, one table may be a history by its order alone."""
        own = [self._all[table] for table in tables if table in self.ids]
        visits = visit_keys(tables, set(self.ids.values()))
        visits = visits or composite_keys({table: self.ids[table] for table in tables if table in self.ids})
        first = [self._all[visit.table] for visit in visits if visit.table in self.ids]
        self._undated = None if any(h.is_placed for h in own) else next(iter(first + own), None)
        for visit in visits:
            history = self._all[visit.table]
            if history.id and (history.is_placed or history is self._undated):
                history.key, history.scope = visit.column, visit.scope
                for table in visit.references:
                    self._all[table].parent, self._all[table].year = visit, None
        for history in self._all.values():
            if not (history.time or history.year):
                history.order = times.order_of(history.table, history.id)
        if (undated := self._undated) and not undated.order:
            counters = (c for c in undated.table.columns if c.is_whole and c.is_unique and names.ID(c.name))
            undated.order = undated.key = undated.key or next(counters, None)

    def subject_order(self) -> Column | None:
        """What says which of a subject's rows comes first: a time, or failing all else any column."""
        if self.id.distinct == self.id.present:
            return None
        history = self._all.get(self.people) or self._history(self.people)
        others = (c for c in self.people.columns if c is not self.id and c.kind != "nested")
        return history.time or history.year or history.order or next(others, None)


def _constant(columns: list[Column], ids: Column) -> list[Column]:
    """The columns that stay the same over a subject's rows."""
    pairs = Pairs(ids)

    def is_constant(column: Column) -> bool:
        if column.kind == "date" and (names.BIRTH(column.name) or names.DEATH(column.name)):
            return True
        return pairs.disagreement(column.classes, least=min(20, len(pairs.one) // 4 + 1)) <= 0.03

    same = all(np.array_equal(c.classes[pairs.one], c.classes[pairs.other]) for c in columns)
    return columns if same else list(filter(is_constant, columns))
