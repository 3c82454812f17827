"""Hellinger distances of single variables."""

from collections.abc import Iterable
from dataclasses import dataclass

import duckdb
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from cohortsmith.columns.layout import Kind
from cohortsmith.evaluation.utility.hellinger import hellinger, shares
from cohortsmith.evaluation.utility.results import Distribution, Variables
from cohortsmith.evaluation.utility.samples import (
    SYNTHETIC_BLOCK,
    Counts,
    as_figure,
    over_splits,
    reference_counts,
)

BINS = 20
BINS_DRAWN = 30
LEVELS_DRAWN = 12

Databases = list[duckdb.DuckDBPyConnection]
Measured = tuple[Distribution, NDArray[np.float64]]


@dataclass(frozen=True)
class Variable:
    name: str
    kind: Kind
    rows: str
    """SQL that gives `subject` and `value`."""


def measure_variables(databases: Databases, variables: Iterable[Variable]) -> Variables | None:
    """Each variable's distance, and their mean. One that is always missing on both sides is left out."""
    measured = [_measure(databases, variable) for variable in variables]
    measured = [(found, splits) for found, splits in measured if any(found.real) or any(found.synthetic)]
    if not measured:
        return None
    mean = np.mean([splits for _, splits in measured], axis=0)
    return Variables(as_figure(mean), [found for found, _ in measured])


def measure_variable(databases: Databases, variable: Variable) -> Distribution:
    return _measure(databases, variable)[0]


def fetch(databases: Databases, select: str, rows: str, rest: str = "") -> pa.Table:
    """The same query of both sides' rows, which may use `block`."""
    query = f"SELECT {select} FROM ({rows}) JOIN frame.blocks USING (subject) {rest}"
    return pa.concat_tables(database.sql(query).to_arrow_table() for database in databases)


def by_block(rows: pa.Table, classes: NDArray[np.integer], size: int) -> Counts:
    """Counts by block and class. Rows that have a `count` column stand for that many."""
    cells = rows["block"].to_numpy().astype(np.intp) * size + classes
    weights = rows["count"].to_numpy() if "count" in rows.column_names else None
    counts = np.bincount(cells, weights, minlength=(SYNTHETIC_BLOCK + 1) * size)
    return counts.reshape(SYNTHETIC_BLOCK + 1, size).astype(float)


def quantile_edges(values: NDArray[np.float64], bins: int = BINS) -> NDArray[np.float64]:
    """Lower edges of bins with even shares. A value that fills a bin by itself gets one of its own."""
    if not len(values):
        return values
    edges, repeats = np.unique(
        np.quantile(values, np.arange(1, bins) / bins, method="higher"), return_counts=True
    )
    return np.union1d(edges, np.nextafter(edges[repeats > 1], np.inf))


def _measure(databases: Databases, variable: Variable) -> Measured:
    """In both counts, the last class is the missing values."""
    levels: list[str] = []
    edges: list[float] = []
    if variable.kind == "category":
        counts, drawn, levels = _count_levels(databases, variable.rows)
    else:
        counts, drawn, edges = _count_bins(databases, variable.rows)
    splits = over_splits(counts, hellinger)
    *real, real_missing = shares(reference_counts(drawn)).tolist()
    *synthetic, synthetic_missing = shares(drawn[SYNTHETIC_BLOCK]).tolist()
    shown = levels, edges, real, synthetic, real_missing, synthetic_missing
    return Distribution(variable.name, variable.kind, as_figure(splits), *shown), splits


def _count_levels(databases: Databases, rows: str) -> tuple[Counts, Counts, list[str]]:
    cells = fetch(databases, "block, value, count(*) AS count", rows, "GROUP BY ALL").sort_by("value")
    values = cells["value"].combine_chunks().dictionary_encode()
    levels = values.dictionary.to_pylist()
    counts = by_block(cells, values.indices.fill_null(len(levels)).to_numpy(), len(levels) + 1)
    # A value is named only when most blocks have it, and so several subjects. The rest are pooled.
    common = np.flatnonzero((counts[:, :-1] > 0).sum(axis=0) > SYNTHETIC_BLOCK // 2)
    named = np.sort(common[np.argsort(-counts[:, common].sum(axis=0), kind="stable")[:LEVELS_DRAWN]])
    others = counts[:, :-1].sum(axis=1) - counts[:, named].sum(axis=1)
    return counts, np.column_stack([counts[:, named], others, counts[:, -1]]), [levels[i] for i in named]


def _count_bins(databases: Databases, rows: str) -> tuple[Counts, Counts, list[float]]:
    table = fetch(databases, "block, value::DOUBLE AS value", rows)
    values = table["value"].to_numpy()
    present = np.isfinite(values)
    real = values[present & (table["block"].to_numpy() != SYNTHETIC_BLOCK)]

    def count(inner: NDArray[np.float64]) -> Counts:
        classes = np.where(present, np.searchsorted(inner, values, side="right"), len(inner) + 1)
        return by_block(table, classes, len(inner) + 2)

    even = _even_edges(real)
    return count(quantile_edges(real)), count(even[1:-1]), even.tolist()


def _even_edges(values: NDArray[np.float64]) -> NDArray[np.float64]:
    """Bins to draw, which leave out the extremes and each span equally many rounded values."""
    low, high = np.quantile(values, [0.01, 0.99], method="nearest") if len(values) else (0, 0)
    places = next((n for n in range(4) if np.allclose(values.round(n), values, rtol=1e-7, atol=0)), None)
    step = 10.0**-places if places is not None else (high - low) / 1e6 or 1
    steps = np.round((high - low) / step) + 1
    width = np.ceil(steps / BINS_DRAWN)
    return low + step * (width * np.arange(np.ceil(steps / width) + 1) - 0.5)
