"""Categories that few real subjects hold, and numbers that few reach."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from scipy.sparse import coo_array, csr_array, hstack

from cohortsmith.columns.histograms import Tally
from cohortsmith.columns.layout import Field
from cohortsmith.evaluation.cohort import Cohort
from cohortsmith.evaluation.privacy.per_subject import per_subject
from cohortsmith.evaluation.privacy.results import RareValues

EVENTS = "events"


@dataclass(frozen=True)
class _Column:
    table: str
    name: str
    slot: str
    role: str = ""


@dataclass(frozen=True)
class _Held:
    """Subjects, by row, each beside a rare value that it holds."""

    rows: NDArray[np.intp]
    values: NDArray[Any]

    def matrix(self, subjects: int, vocabulary: NDArray[Any]) -> coo_array:
        known = np.isin(self.values, vocabulary)
        cells = self.rows[known], np.searchsorted(vocabulary, self.values[known])
        return coo_array((np.ones(known.sum(), dtype=bool), cells), shape=(subjects, len(vocabulary)))


def find_rare(real: Cohort, synthetic: Cohort, least: int) -> tuple[csr_array, csr_array, list[RareValues]]:
    """Who holds each rare real value, on each side, and how many got through in each column."""
    ours, theirs = [coo_array((len(real), 0), dtype=bool)], [coo_array((len(synthetic), 0), dtype=bool)]
    through = []
    for column, in_real, in_synthetic in _rare_by_column(real, synthetic, least):
        vocabulary = np.unique(in_real.values)
        ours.append(in_real.matrix(len(real), vocabulary))
        theirs.append(in_synthetic.matrix(len(synthetic), vocabulary))
        if count := len(np.unique(in_synthetic.values)):
            through.append(RareValues(column.table, column.name, count))
    return hstack(ours, format="csr"), hstack(theirs, format="csr"), through


def _rare_by_column(real: Cohort, synthetic: Cohort, least: int) -> Iterator[tuple[_Column, _Held, _Held]]:
    layout = real.layout
    views = {"frame.baseline": _by_kind(layout.baseline)}
    if layout.clock:
        categories, numbers = _by_kind(layout.attributes)
        label, time = _Column(EVENTS, "label", "label"), _Column(EVENTS, "time", "time")
        views["frame.events"] = [*categories, label], [*numbers, time]
    for view, (categories, numbers) in views.items():
        yield from _rare_categories(real, synthetic, view, categories, least)
        yield from _extremes(real, synthetic, view, numbers, least)


def _by_kind(fields: list[Field]) -> tuple[list[_Column], list[_Column]]:
    """Categories and numbers. A derived column is left out, since it is computed from synthetic values."""
    own = [(_Column(f.table, f.name, f.slot, f.role), f.kind) for f in fields if f.role != "derive"]
    return [c for c, kind in own if kind == "category"], [c for c, kind in own if kind != "category"]


def _rare_categories(
    real: Cohort, synthetic: Cohort, view: str, columns: list[_Column], least: int
) -> Iterator[tuple[_Column, _Held, _Held]]:
    bits = real.layout.subject_bits
    with real.connect() as ours, synthetic.connect() as theirs:
        for column in columns:
            values = f"""(SELECT subject, subject >> {bits} AS person, {column.slot} AS value
                FROM {view} WHERE {column.slot} IS NOT NULL)"""
            # A rough count narrows the values down, so that the exact one needs little memory.
            counts = f"""SELECT value, approx_count_distinct(person) AS holders,
                lead(value) OVER (ORDER BY value) AS next FROM {values} GROUP BY value"""
            few = f"SELECT value FROM ({counts}) WHERE holders < {3 * least}"
            if column.role == "code":  # One that begins another also stands for its descendants.
                few += " AND starts_with(next, value) IS NOT TRUE"
            ours.execute(f"CREATE OR REPLACE TEMP TABLE few AS {few}")
            if not ours.table("few").shape[0]:
                continue
            holders = f"SELECT DISTINCT *, hash(value) AS key FROM {values} SEMI JOIN few USING (value)"
            rare = f"FROM ({holders}) QUALIFY count(DISTINCT person) OVER (PARTITION BY value) < {least}"
            held = ours.sql(rare).to_arrow_table()
            theirs.register("few", held.select(["value"]))
            yield column, _held(real, held), _held(synthetic, theirs.sql(holders).to_arrow_table())


def _held(cohort: Cohort, holders: pa.Table) -> _Held:
    return _Held(np.searchsorted(cohort.subjects, holders["subject"].to_numpy()), holders["key"].to_numpy())


def _extremes(
    real: Cohort, synthetic: Cohort, view: str, columns: list[_Column], least: int
) -> Iterator[tuple[_Column, _Held, _Held]]:
    aggregates = [f"{end}({column.slot})" for column in columns for end in ("min", "max")]
    ours, theirs = (per_subject(cohort, view, aggregates, np.float32) for cohort in (real, synthetic))
    for index, column in enumerate(columns):
        ends = slice(2 * index, 2 * index + 2)
        known = np.isfinite(ours[:, ends])
        reach = Tally.of(ours[:, ends][known].astype(float), real.people[np.nonzero(known)[0]], least)
        low, high = (np.inf, -np.inf) if np.isnan(reach.floor) else (reach.floor, reach.ceiling)
        yield column, _beyond(ours[:, ends], low, high), _beyond(theirs[:, ends], low, high)


def _beyond(ends: NDArray[np.float32], low: float, high: float) -> _Held:
    outside = (ends < low) | (ends > high)
    return _Held(np.nonzero(outside)[0], ends[outside])
