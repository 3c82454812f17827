"""The yes-or-no facts that are counted: common categories and codes, and bands of numbers."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cohortsmith.columns import names
from cohortsmith.columns.arrays import Floats, Ints
from cohortsmith.columns.grid import DAY
from cohortsmith.columns.labels import table_of, value_of
from cohortsmith.columns.layout import Field, Layout
from cohortsmith.study import SUBJECTS

LEAST_HOLDERS = 20
MOST_TRAITS, MOST_CODES, MOST_MEASURES = 1200, 1000, 150
BANDS = 5


@dataclass(frozen=True)
class Trait:
    """A fact about a subject's baseline."""

    text: str
    slot: str
    holds: Callable[[pa.ChunkedArray], np.ndarray]


@dataclass(frozen=True)
class Code:
    """A label, a value of an event's category, or (with the slot `table`) any event of a table."""

    text: str
    slot: str
    value: str


@dataclass(frozen=True)
class Measure:
    """An event's number on one scale, such as a lab test, with its lower and upper quartiles."""

    text: str
    slot: str
    scale: str
    """The slot of the column that says which."""
    group: str
    from_time: bool
    """Whether it is taken as its distance from the event's time, as a discharge is."""
    low: float
    high: float


@dataclass(frozen=True)
class Terms:
    """Chosen on the real subjects. An event's terms are the codes, then three for each measure."""

    layout: Layout
    traits: list[Trait]
    codes: list[Code]
    measures: list[Measure]

    @classmethod
    def fit(
        cls,
        layout: Layout,
        baseline: pa.Table,
        events: pa.Table,
        scales: Mapping[str, str],
        min_subjects: int,
    ) -> Self:
        """The tables have `person`. `scales` gives the slot of a number's `by` column."""
        least, most = max(LEAST_HOLDERS, min_subjects), max(2, MOST_TRAITS // max(len(layout.baseline), 1))
        traits = [
            trait for field in layout.baseline for trait in list(_traits(field, baseline, least))[:most]
        ]
        if not len(events):
            return cls(layout, traits, [], [])
        codes = _commonest(_codes(layout, events, least), MOST_CODES)
        return cls(layout, traits, codes, _commonest(_measures(layout, events, scales, least), MOST_MEASURES))

    @property
    def texts(self) -> list[str]:
        """Of each event term."""
        bands = [
            text
            for own in self.measures
            for text in (
                own.text,
                f"{own.text} of {_number(own.low)} or less",
                f"{own.text} over {_number(own.high)}",
            )
        ]
        return [code.text for code in self.codes] + bands

    @property
    def measured(self) -> Ints:
        """Each measure's own term. Those for a low and a high value follow it."""
        return len(self.codes) + 3 * np.arange(len(self.measures))


def values_of(events: pa.Table, slot: str, from_time: bool, layout: Layout) -> Floats:
    values = events[slot].to_numpy()
    if not from_time:
        return values
    return (values - events["time"].to_numpy()) / (DAY if layout.clock == "calendar" else 1)


def is_timed(field: Field, layout: Layout) -> bool:
    """Whether an attribute is a time on the events' own clock."""
    if layout.clock == "calendar":
        return field.kind == "date"
    return field.kind == "number" and names.END(field.name)


def on_weekend(seconds: Floats) -> np.ndarray:
    return (seconds // DAY + 3) % 7 >= 5  # 1 January 1970 was a Thursday.


def _commonest[Term](found: Iterator[tuple[int, Term]], most: int) -> list[Term]:
    return [term for _, term in sorted(found, key=lambda pair: -pair[0])[:most]]


def _holders(rows: pa.Table, slot: str, least: int) -> list[tuple[str, int]]:
    """The values that enough people hold, commonest first."""
    counts = (
        rows.select([slot, "person"]).group_by(slot).aggregate([("person", "count_distinct")]).drop_null()
    )
    pairs = zip(counts[slot].to_pylist(), counts["person_count_distinct"].to_pylist(), strict=True)
    return sorted((pair for pair in pairs if pair[1] >= least), key=lambda pair: (-pair[1], pair[0]))


def _traits(field: Field, baseline: pa.Table, least: int) -> Iterator[Trait]:
    values, trait = baseline[field.slot], partial(Trait, slot=field.slot)
    if field.kind == "category":
        for value, _ in _holders(baseline, field.slot, least):
            yield trait(_named(field.name, value), holds=partial(_equals, value))
    elif len(known := values.drop_null().to_numpy()) >= BANDS * least:
        cuts = np.unique(
            _rounded(np.quantile(known, np.arange(1, BANDS) / BANDS, method="lower"), known, field)
        )
        spelt = partial(_spelt, field)
        bands = list(pairwise([-np.inf, *cuts[cuts < known.max()], np.inf]))
        for low, high in bands[::-1] if len(bands) > 1 else ():
            text = f"over {spelt(low)}" * bool(low > -np.inf), f"up to {spelt(high)}" * bool(high < np.inf)
            if np.count_nonzero((known > low) & (known <= high)) >= least:
                yield trait(
                    f"{field.name} {', '.join(filter(None, text))}", holds=partial(_within, low, high)
                )
        if field.kind == "date":
            yield trait(f"{field.name} on a weekend", holds=lambda own: on_weekend(own.to_numpy()))
    if values.null_count >= least:
        yield trait(f"no {field.name}", holds=lambda own: own.is_null().to_numpy())


def _equals(value: str, values: pa.ChunkedArray) -> np.ndarray:
    return pc.equal(values, value).fill_null(False).to_numpy()


def _within(low: float, high: float, values: pa.ChunkedArray) -> np.ndarray:
    return (values.to_numpy() > low) & (values.to_numpy() <= high)


def _codes(layout: Layout, events: pa.Table, least: int) -> Iterator[tuple[int, Code]]:
    labels = _holders(events, "label", least)
    for label, holders in labels:
        yield holders, Code(_label(label, layout), "label", label)
    for table, holders in _holders(events, "table", least):
        if table != SUBJECTS and sum(table_of(label) == table for label, _ in labels) > 1:
            yield holders, Code(table, "table", table)
    for field in (field for field in layout.attributes if field.kind == "category"):
        for value, holders in _holders(events, field.slot, least):
            yield holders, Code(_named(_column(field, layout), value), field.slot, value)


def _measures(
    layout: Layout, events: pa.Table, scales: Mapping[str, str], least: int
) -> Iterator[tuple[int, Measure]]:
    for field in (field for field in layout.attributes if field.kind != "category"):
        scale, timed = scales.get(field.slot, "label"), is_timed(field, layout)
        rows = events.select([field.slot, scale, "time", "person"]).filter(events[field.slot].is_valid())
        groups, values = (
            _holders(rows, scale, 4 * least)[:MOST_MEASURES],
            values_of(rows, field.slot, timed, layout),
        )
        for group, holders in groups:
            inside = _equals(group, rows[scale])
            own, name = values[inside], _column(field, layout)
            if timed:
                name = f"{'days' if layout.clock == 'calendar' else 'time'} to {name}"
            if len(groups) > 1:
                name += f" ({_label(group, layout) if scale == 'label' else group})"
            # Quartiles of people, not of rows, so that no one long history sets them.
            first = np.unique(rows["person"].to_numpy()[inside], return_index=True)[1]
            low, high = _rounded(np.quantile(own[first], [0.25, 0.75], method="lower"), own)
            yield holders, Measure(name, field.slot, scale, group, timed, low, high)


def _rounded(cuts: Floats, values: Floats, field: Field | None = None) -> Floats:
    """To a hundredth of the spread or so, so that a cut is no one subject's value."""
    spread = np.ptp(np.quantile(values, [0.1, 0.9])) or np.abs(cuts).max() or 1
    step = DAY if field and field.kind == "date" else 10.0 ** (np.floor(np.log10(spread)) - 1)
    return np.array([float(f"{cut:.12g}") for cut in np.round(cuts / step) * step])


def _spelt(field: Field, value: float) -> str:
    if field.kind == "date" and np.isfinite(value):
        return str(np.datetime64(int(value), "s").astype("datetime64[M]"))
    return _number(value)


def _number(value: float) -> str:
    return f"{value:,.6g}"


def _label(label: str, layout: Layout) -> str:
    table, value = table_of(label), value_of(label)
    column = layout.tables[table].playing("label")
    if value is None:
        return "an ending" if table == SUBJECTS else table
    return _named(column.name, value) if column and not value[:1].isalpha() else value


def _column(field: Field, layout: Layout) -> str:
    """With its table, where another has a column of that name."""
    is_alone = sum(other.name == field.name for other in (*layout.baseline, *layout.attributes)) == 1
    return field.name if is_alone else f"{field.table}.{field.name}"


def _named(column: str, value: str) -> str:
    """A description speaks for itself, but a short value needs its column."""
    return value if " " in value and len(value) > 12 else f"{column} {value}"
