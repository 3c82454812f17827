"""One row of numbers a subject: baseline values, event counts and times, and attribute summaries."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, Self

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from cohortsmith.columns.layout import Field
from cohortsmith.evaluation.cohort import Cohort

Part = Literal["baseline", "count", "time", "attribute"]

FIT_SUBJECTS = 20_000
MAX_LABELS = 40
MAX_MEANS = 40
MAX_CATEGORIES = 12
VALUES_COUNTED = 8


@dataclass(frozen=True)
class Feature:
    name: str
    """For people. A baseline feature has its column's name."""
    part: Part
    levels: tuple[str, ...] | None = None
    """A category's real values, commonest first. Its code is its index, or `len(levels)` if it is new."""
    absent: float = np.nan
    """The value of a subject with no event that bears on it."""


@dataclass(frozen=True)
class _Query:
    """SQL that gives `subject`, then one column a feature."""

    sql: str
    parameters: tuple[str, ...]
    features: tuple[Feature, ...]


@dataclass(frozen=True)
class Summaries:
    """The columns are fixed by the real side, so that the matrices of any two cohorts compare."""

    queries: tuple[_Query, ...]

    @classmethod
    def fit(cls, real: Cohort) -> Self:
        """Choose the columns. Among labels and attributes, the commonest are taken."""
        with real.connect() as database:
            queries = [_baseline(database, real.layout.baseline)]
        if real.layout.clock:
            [sample] = real.samples(min(len(real), FIT_SUBJECTS), seed=0)
            with sample.connect() as database:
                labels = _commonest(database, "frame.events", "label")
                queries += [_history(labels), _labels(labels[:MAX_LABELS])]
                queries += _attributes(database, real.layout.attributes, real.layout.clock == "calendar")
        return cls(tuple(query for query in queries if query.features))

    @property
    def features(self) -> list[Feature]:
        return [feature for query in self.queries for feature in query.features]

    def matrix(self, cohort: Cohort, *, threads: int = 1) -> NDArray[np.float32]:
        """A row for each of `cohort.subjects`, in that order, and a column a feature. NaN is missing."""
        absent = np.array([feature.absent for feature in self.features], dtype=np.float32)
        matrix = np.tile(absent, (len(cohort), 1))
        start = 0
        with cohort.connect(threads=threads) as database:
            for query in self.queries:
                subjects, *columns = database.sql(query.sql, params=query.parameters).to_arrow_table().columns
                rows = np.searchsorted(cohort.subjects, subjects.to_numpy())
                for index, (feature, values) in enumerate(zip(query.features, columns, strict=True), start):
                    matrix[rows, index] = _as_numbers(values, feature)
                start += len(columns)
        matrix[np.isinf(matrix)] = np.nan
        return matrix


def _as_numbers(values: pa.ChunkedArray, feature: Feature) -> NDArray[np.float64]:
    if feature.levels is None:
        return values.cast(pa.float64(), safe=False).fill_null(feature.absent).to_numpy()
    codes = pc.index_in(values, pa.array(feature.levels, pa.string())).fill_null(len(feature.levels))
    return np.where(values.is_null().to_numpy(), np.nan, codes.to_numpy())


def _commonest(database: duckdb.DuckDBPyConnection, view: str, slot: str) -> tuple[str, ...]:
    query = f"SELECT {slot} FROM {view} WHERE {slot} IS NOT NULL GROUP BY 1 ORDER BY count(*) DESC, 1"
    return tuple(value for (value,) in database.execute(query).fetchall())


def _baseline(database: duckdb.DuckDBPyConnection, fields: list[Field]) -> _Query:
    features = tuple(
        Feature(
            field.name,
            "baseline",
            _commonest(database, "frame.baseline", field.slot) if field.kind == "category" else None,
        )
        for field in fields
    )
    return _Query(f"SELECT subject, {', '.join(f.slot for f in fields)} FROM frame.baseline", (), features)


def _history(labels: tuple[str, ...]) -> _Query:
    columns = {
        "count(*)": Feature("number of events", "count", absent=0),
        "count(*) FILTER (position = 0 OR sojourn > 0)": Feature("number of event times", "count", absent=0),
        "min(time)": Feature("first time", "time"),
        "max(time)": Feature("last time", "time"),
        "max(time) - min(time)": Feature("time from first to last event", "time"),
        "max(sojourn)": Feature("longest sojourn", "time"),
        "arg_min(label, position)": Feature("first label", "count", labels),
        "arg_max(label, position)": Feature("last label", "count", labels),
    }
    sql = f"SELECT subject, {', '.join(columns)} FROM frame.events GROUP BY subject"
    return _Query(sql, (), tuple(columns.values()))


def _labels(labels: tuple[str, ...]) -> _Query:
    columns = {}
    for number, label in enumerate(labels, 1):
        where = f"FILTER (label = ${number})"
        columns[f"min(events) {where}"] = Feature(f"{label}: count", "count", absent=0)
        columns[f"min(earliest) {where}"] = Feature(f"{label}: first time", "time")
        columns[f"min(latest) {where}"] = Feature(f"{label}: last time", "time")
    inner = "SELECT subject, label, count(*) AS events, min(time) AS earliest, max(time) AS latest"
    sql = (
        f"SELECT subject, {', '.join(columns)} FROM ({inner} FROM frame.events GROUP BY ALL) GROUP BY subject"
    )
    return _Query(sql, labels, tuple(columns.values()))


def _attributes(database: duckdb.DuckDBPyConnection, fields: list[Field], calendar: bool) -> Iterator[_Query]:
    if not fields:
        return
    counts = ", ".join(f"count({field.slot})" for field in fields)
    by_label = database.execute(f"SELECT label, {counts} FROM frame.events GROUP BY 1 ORDER BY 1").fetchall()
    filled = [(row[i], row[0], field) for row in by_label for i, field in enumerate(fields, 1) if row[i]]
    filled.sort(key=lambda entry: -entry[0])
    means = [(label, field) for _, label, field in filled if field.kind != "category"]
    yield _means(means[:MAX_MEANS], calendar)
    categories = {field.slot: field for _, _, field in filled if field.kind == "category"}
    for field in list(categories.values())[:MAX_CATEGORIES]:
        yield _values(field, _commonest(database, "frame.events", field.slot)[:VALUES_COUNTED])


def _means(pairs: list[tuple[str, Field]], calendar: bool) -> _Query:
    inner, outer = {}, {}
    for number, (label, field) in enumerate(pairs, 1):
        # A date such as a discharge says most as a gap from its event's time.
        value = f"{field.slot} - time" if calendar and field.kind == "date" else field.slot
        inner[field.slot] = f"avg({value}) AS {field.slot}"
        feature = Feature(f"{label}: mean {field.name}", "attribute")
        outer[f"min({field.slot}) FILTER (label = ${number})"] = feature
    by_label = f"SELECT subject, label, {', '.join(inner.values())} FROM frame.events GROUP BY ALL"
    sql = f"SELECT subject, {', '.join(outer)} FROM ({by_label}) GROUP BY subject"
    return _Query(sql, tuple(label for label, _ in pairs), tuple(outer.values()))


def _values(field: Field, values: tuple[str, ...]) -> _Query:
    name = f"{field.table}.{field.name}"
    columns = {"count(*)": Feature(f"{name}: distinct values", "attribute", absent=0)}
    for number, value in enumerate(values, 1):
        feature = Feature(f"{name}: count of {value}", "attribute", absent=0)
        columns[f"min(events) FILTER (value = ${number})"] = feature
    inner = f"SELECT subject, {field.slot} AS value, count(*) AS events FROM frame.events"
    sql = (
        f"SELECT subject, {', '.join(columns)} FROM ({inner} WHERE value IS NOT NULL GROUP BY ALL) GROUP BY 1"
    )
    return _Query(sql, values, tuple(columns.values()))
