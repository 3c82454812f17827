"""Faults to plant in real subjects' tables, one at a time. Each picks its own codes from the data."""

from dataclasses import replace

import numpy as np
import pandas as pd
from support.leaks import Tables

KEYS = ["id", "time", "event"]


def _texts(events):
    return [name for name in events if name not in KEYS and events[name].dtype == object]


def _numbers(events):
    return [name for name in events if name not in KEYS and events[name].dtype.kind == "f"]


def _codes(events):
    """Each row's finest code: its last text value, or else its label."""
    return events[["event", *_texts(events)]].ffill(axis=1).iloc[:, -1]


def _common(tables, rank=0, most=0.6):
    """A code that many subjects have, but not most."""
    holders = (
        tables.events.groupby(_codes(tables.events)).id.nunique().sort_values(ascending=False, kind="stable")
    )
    return holders.index[holders <= most * len(tables.subjects)][rank]


def _shuffled(rows, columns, groups, rng):
    """These columns moved together among the rows of each group."""
    order = np.lexsort((rng.random(len(rows)), groups))
    moved = rows.copy()
    moved.iloc[np.argsort(groups, kind="stable"), [rows.columns.get_loc(name) for name in columns]] = rows[
        columns
    ].iloc[order]
    return moved


def _with_events(tables, events):
    return replace(tables, events=events.sort_values(["id", "time"], kind="stable"))


def baselines_unrelated(tables, rng):
    columns = {name: rng.permutation(values) for name, values in tables.subjects.drop(columns="id").items()}
    return None if tables.events is not None else Tables(tables.subjects.assign(**columns))


def histories_of_others(tables, rng):
    return replace(tables, subjects=tables.subjects.assign(id=rng.permutation(tables.ids)))


def code_lost_in_a_group(tables, rng):
    first = tables.subjects.drop(columns="id").iloc[:, 0]
    group = tables.subjects.id[
        first > first.quantile(0.6) if first.nunique() > 9 else first == first.mode()[0]
    ]
    events = tables.events
    return _with_events(tables, events[~((_codes(events) == _common(tables)) & events.id.isin(group))])


def code_too_rare(tables, rng):
    events = tables.events
    return _with_events(
        tables, events[(_codes(events) != _common(tables, 1)) | events.id.isin(tables.ids[::3])]
    )


def codes_of_others(tables, rng):
    events = tables.events
    columns = [name for name in events if name not in ("id", "time")]
    return _with_events(tables, _shuffled(events, columns, np.zeros(len(events)), rng))


def columns_unrelated(tables, rng):
    events = tables.events
    if len(events.columns) < len(KEYS) + 2:
        return None
    labels = events.event.factorize()[0]
    for name in events.columns.drop(KEYS):
        events = _shuffled(events, [name], labels, rng)
    return _with_events(tables, events)


def order_shuffled(tables, rng):
    occasions = tables.events[["id", "time"]].drop_duplicates()
    moved = occasions.assign(moved=_shuffled(occasions, ["time"], occasions.id.to_numpy(), rng).time)
    return _with_events(
        tables,
        tables.events.merge(moved)
        .assign(time=lambda rows: rows.pop("moved"))
        .drop(columns="moved", errors="ignore"),
    )


def values_of_others(tables, rng):
    events = tables.events
    if not _numbers(events):
        return None
    return _with_events(tables, _shuffled(events, _numbers(events), _codes(events).factorize()[0], rng))


def once_only_repeated(tables, rng):
    events, codes = tables.events, _codes(tables.events)
    most = events.groupby([codes, "id"]).size().groupby(level=0).agg(["max", "size"])
    if not len(once := most[most["max"] == 1]) or once["size"].max() < 100:
        return None
    again = events[codes == once["size"].idxmax()][::3]
    return _with_events(
        tables, pd.concat([events, again.assign(time=again.id.map(events.groupby("id").time.min()))])
    )


def spacing_doubled(tables, rng):
    start = tables.events.groupby("id").time.transform("min")
    return _with_events(tables, tables.events.assign(time=start + 2 * (tables.events.time - start)))


def calendar_ignored(tables, rng):
    """Each history moves by up to half a year, and to any hour."""
    events = tables.events
    if events.time.dtype.kind != "M":
        return None
    hours = pd.Series(rng.integers(-182 * 24, 182 * 24, len(tables.ids)), tables.ids)
    return _with_events(tables, events.assign(time=events.time + pd.to_timedelta(events.id.map(hours), "h")))


def code_in_the_wrong_sex(tables, rng):
    sex = next((name for name in ("sex", "gender") if name in tables.subjects), None)
    if not sex:
        return None
    events, sexes = tables.events, tables.subjects.set_index("id")[sex]
    holders = (
        events.assign(code=_codes(events), sex=events.id.map(sexes))
        .groupby("code")
        .agg(sexes=("sex", "nunique"), holders=("id", "nunique"), sex=("sex", "first"))
    )
    if not len(own := holders[(holders.sexes == 1) & (holders.holders >= 50)]):
        return None
    code = own.holders.idxmax()
    ids = events.id[_codes(events) == code].unique()[::5]
    other = sexes[sexes != own.sex[code]].iloc[0]
    return replace(
        tables, subjects=tables.subjects.assign(**{sex: sexes.mask(sexes.index.isin(ids), other).to_numpy()})
    )


def runs_overlap(tables, rng):
    events = tables.events
    if "days" not in events or events.time.dtype.kind != "M":
        return None
    return _with_events(tables, events.assign(days=events.days.mask(rng.random(len(events)) < 0.1, 3000)))


# Each with the kinds of finding that would name it.
DAMAGE = {
    baselines_unrelated: {"Baseline columns together"},
    histories_of_others: {"Codes and baseline", "Codes and age"},
    code_lost_in_a_group: {"Codes and baseline"},
    code_in_the_wrong_sex: {"Codes and baseline"},
    code_too_rare: {"Prevalence"},
    codes_of_others: {"Codes of one subject", "Codes at one time"},
    columns_unrelated: {"Columns of one event", "Values", "Values at one time"},
    order_shuffled: {"Codes in succession", "Codes in order"},
    values_of_others: {"Values at one time", "Values along a history"},
    once_only_repeated: {"Repeats"},
    spacing_doubled: {"Spacing"},
    calendar_ignored: {"Calendar"},
    runs_overlap: {"Overlaps"},
}
