"""Hellinger distances of histories: their labels, lengths, times, attributes and order."""

from collections.abc import Iterator, Mapping
from functools import partial

import duckdb
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from cohortsmith.columns.layout import Field, Kind, Layout
from cohortsmith.evaluation.utility.distributions import (
    LEVELS_DRAWN,
    Databases,
    Variable,
    by_block,
    fetch,
    measure_variable,
    measure_variables,
)
from cohortsmith.evaluation.utility.hellinger import conditional_hellinger
from cohortsmith.evaluation.utility.results import Histories, Matrices, Transitions
from cohortsmith.evaluation.utility.samples import (
    SYNTHETIC_BLOCK,
    Counts,
    as_figure,
    over_splits,
    reference_counts,
)
from cohortsmith.storage.sql import literal

MAX_SCALES = 8

_LENGTHS = """
    SELECT subject, count(position) AS value
    FROM frame.members LEFT JOIN frame.events USING (subject) GROUP BY subject
"""
_RUNS = """
    SELECT subject, lag(label, 2) OVER history AS earlier, lag(label) OVER history AS previous, label
    FROM frame.events WINDOW history AS (PARTITION BY subject ORDER BY position)
"""


def measure_histories(databases: Databases, layout: Layout, scales: Mapping[str, str]) -> Histories | None:
    """`scales` gives the slot of a number's `by` column. None when neither side has an event."""
    clock: Kind = "date" if layout.clock == "calendar" else "number"
    timing = measure_variables(databases, _timing(clock))
    if timing is None:
        return None
    attributes = (
        variable for field in layout.attributes for variable in _attribute(databases[0], field, clock, scales)
    )
    runs = fetch(databases, "block, earlier, previous, label, count(*) AS count", _RUNS, "GROUP BY ALL")
    event_mix = measure_variable(databases, Variable("event type", "category", _of_events("label")))
    return Histories(
        event_mix=event_mix,
        length=measure_variable(databases, Variable("events a subject", "number", _LENGTHS)),
        timing=timing,
        attributes=measure_variables(databases, attributes),
        transitions=[found for order in (1, 2) if (found := _transitions(runs, order))],
    )


def _of_events(value: str, where: str = "true") -> str:
    return f"SELECT subject, {value} AS value FROM frame.events WHERE {where}"


def _timing(clock: Kind) -> list[Variable]:
    name, sojourn = ("days between events", "sojourn / 86400") if clock == "date" else ("sojourn", "sojourn")
    return [
        Variable("time of event", clock, _of_events("time")),
        Variable(name, "number", _of_events(sojourn, "position > 0")),
        Variable("time of first event", clock, _of_events("time", "position = 0")),
        Variable("time of last event", clock, _of_events("max(time)") + " GROUP BY subject"),
    ]


def _attribute(
    real: duckdb.DuckDBPyConnection, field: Field, clock: Kind, scales: Mapping[str, str]
) -> Iterator[Variable]:
    """A number is compared on each of its commonest scales: a lab result within its test, say."""
    name = f"{field.table}.{field.name}"
    own = f"(label = {literal(field.table)} OR starts_with(label, {literal(field.table + ':')}))"
    if field.kind == clock == "date":  # By itself it would only repeat the events' times.
        yield Variable(
            f"{name} (days after the event)", "number", _of_events(f"({field.slot} - time) / 86400", own)
        )
        return
    scale = scales.get(field.slot, "label")
    groups = []
    if field.kind == "number":
        groups = real.execute(
            f"SELECT {scale} FROM frame.events WHERE {field.slot} IS NOT NULL AND {scale} IS NOT NULL "
            f"GROUP BY 1 HAVING count(DISTINCT subject) >= 20 ORDER BY count(*) DESC, 1 LIMIT {MAX_SCALES}"
        ).fetchall()
    if len(groups) > 1:
        for (group,) in groups:
            rows = _of_events(field.slot, f"{own} AND {scale} = {literal(group)}")
            yield Variable(f"{name} ({group.removeprefix(field.table + ':')})", field.kind, rows)
        name = f"{name} (rarer groups)"
        own += f" AND ({scale} IN ({', '.join(literal(group) for (group,) in groups)})) IS NOT TRUE"
    yield Variable(name, field.kind, _of_events(field.slot, own))


def _transitions(runs: pa.Table, order: int) -> Transitions | None:
    columns = ["earlier", "previous", "label"][-order - 1 :]
    runs = runs.select(["block", "count", *columns]).drop_null()
    if not len(runs):
        return None
    labels = pa.concat_arrays([runs[column].combine_chunks() for column in columns]).dictionary_encode()
    names = np.array(labels.dictionary.to_pylist())
    ranks = np.argsort(np.argsort(names))[labels.indices.to_numpy()].reshape(order + 1, -1)
    codes, classes = np.unique(np.ravel_multi_index(ranks, (len(names),) * (order + 1)), return_inverse=True)
    counts = by_block(runs, classes, len(codes))
    given = np.unique(codes // len(names), return_inverse=True)[1]
    plain, weighted = (
        as_figure(over_splits(counts, partial(conditional_hellinger, given=given, weighted=weighted)))
        for weighted in (False, True)
    )
    return Transitions(order, plain, weighted, _shares(np.sort(names), codes, counts) if order == 1 else None)


def _shares(names: NDArray[np.str_], codes: NDArray[np.intp], counts: Counts) -> Matrices:
    previous, following = np.divmod(codes, len(names))
    real = counts[:SYNTHETIC_BLOCK].sum(axis=0)
    common = np.bincount(previous, real, len(names)) + np.bincount(following, real, len(names))
    shown = np.argsort(-common, kind="stable")[:LEVELS_DRAWN]

    def matrix(side: Counts) -> list[list[float]]:
        rows = (np.bincount(following, side * (previous == label), len(names)) for label in shown)
        return [(row[shown] / max(row.sum(), 1)).tolist() for row in rows]

    return Matrices(names[shown].tolist(), matrix(reference_counts(counts)), matrix(counts[SYNTHETIC_BLOCK]))
