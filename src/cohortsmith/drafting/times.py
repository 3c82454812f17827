"""The columns that place rows in time."""

from collections.abc import Iterable
from difflib import SequenceMatcher

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cohortsmith.columns import names
from cohortsmith.columns.grid import DAY
from cohortsmith.drafting.profiles import Column, Table


def is_time(column: Column, calendar: bool) -> bool:
    if calendar:
        return column.kind == "date"
    elapsed = column.kind == "number" and names.ELAPSED(column.name) and not names.ID(column.name)
    return elapsed or pa.types.is_duration(column.dtype)


def time_of(table: Table, calendar: bool) -> Column | None:
    """The fullest column that reads like a start. Of a date and its timestamp, the one that says more."""
    if not table.rows:
        named = [column for column in table.columns if names.DATED(column.name) or names.ELAPSED(column.name)]
        return next(iter(named), None)
    columns = [
        c for c in table.columns if is_time(c, calendar) and c.filled > 0.5 and not names.BIRTH(c.name)
    ]

    def merit(column: Column) -> tuple[float, ...]:
        has_hours = calendar and bool(np.any(column.numbers % DAY > 0))
        return not names.END(column.name), round(column.filled, 2), names.START(column.name), has_hours

    return max(columns, key=merit, default=None)


def year_of(table: Table) -> Column | None:
    years = (c for c in table.columns if c.is_whole and c.filled == 1 and names.YEAR(c.name))
    return next((column for column in years if column.share_like(r"^(19|20|21)\d\d$") == 1), None)


def order_of(table: Table, ids: Column | None) -> Column | None:
    return next(
        (c for c in table.columns if c is not ids and c.kind == "number" and names.SEQUENCE(c.name)), None
    )


def ending_of(
    columns: list[Column], ids: Column, events: Iterable[tuple[Column, Column]], calendar: bool
) -> tuple[Column, Column | None] | None:
    """The baseline columns that say when and how follow-up ends. `events` pairs tables' ids and times."""
    events = [(subject, time) for subject, time in events if time.present]
    times = [column for column in columns if is_time(column, calendar)]
    death = next((time for time in times if names.DEATH(time.name)), None)
    for time in times:
        closes = time is not death and time.filled > 0.99 and names.FOLLOW_UP(time.name)
        if closes and all(_late_share(time, ids, *table) <= 0.01 for table in events):
            statuses = [c for c in columns if 2 <= c.distinct <= 5 and names.OUTCOME(c.name)]
            likeness = {c: SequenceMatcher(None, c.name, time.name).ratio() for c in statuses}
            status = max(statuses, key=likeness.__getitem__, default=None)
            if status or not death:
                return time, status
    return (death, None) if death else None


def _late_share(end: Column, ids: Column, subjects: Column, times: Column) -> float:
    row = pc.index_in(subjects.keys, ids.keys).fill_null(-1).to_numpy()
    overhang = DAY - 1 if end.values.type == pa.date32() else 0
    return float(np.mean(times.numbers > np.append(end.numbers + overhang, np.nan)[row]))
