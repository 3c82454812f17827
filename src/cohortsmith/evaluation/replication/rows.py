"""An analysis's cohort, read from one side's tables."""

from dataclasses import dataclass
from typing import Any, Literal

import duckdb
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from cohortsmith.errors import StudyError, did_you_mean
from cohortsmith.evaluation.cohort import Cohort
from cohortsmith.evaluation.replication.results import Sample
from cohortsmith.storage.sql import literal, quoted
from cohortsmith.study import SUBJECTS
from cohortsmith.study.analyses import Analysis, Boosted, Cox

Floats = NDArray[np.floating[Any]]
Integers = NDArray[np.integer[Any]]
Kind = Literal["level", "number", "date"]

_COHORT = quoted("analysis cohort")
_FRACTIONAL = ("float", "double", "decimal")
_WHOLE = ("tinyint", "smallint", "integer", "bigint", "hugeint")


class UnfitError(Exception):
    """These rows cannot give the analysis's estimates. The message says why."""


@dataclass(frozen=True, eq=False)
class Rows:
    """The usable rows, sorted, so that nothing depends on the order of a query's results."""

    outcome: NDArray[np.bool_]
    predictors: pd.DataFrame
    """Levels as text, numbers as doubles, and dates as days since 1970."""
    kinds: dict[str, Kind]
    clusters: Integers | None
    """Numbered from 0. None when every row stands alone."""
    times: pd.DataFrame
    """Cox only: `duration`, `stratum` and, if there is one, `entry`."""
    curves: pd.DataFrame
    sample: Sample


@dataclass(frozen=True)
class Side:
    """One data set's part in a replication."""

    rows: Rows | None
    """None when there is nothing to fit; the sample says why."""
    sample: Sample


def read_rows(name: str, analysis: Analysis, cohort: Cohort) -> Rows:
    key = f"analyses.{name}"
    subject = cohort.layout.tables[SUBJECTS].playing("id")
    with cohort.connect() as database:
        try:
            relation = _run_cohort(database, key, analysis.cohort)
            types = {
                column: str(kind.id) for column, kind in zip(relation.columns, relation.types, strict=True)
            }
            columns = _Columns(key, analysis, types, subject.name if subject else None)
            table = database.sql(columns.query()).df()
        except (duckdb.ParserException, duckdb.BinderException, duckdb.CatalogException) as error:
            raise StudyError(f"{key}.cohort", str(error).split("\n\n")[0]) from None
        except duckdb.PermissionException:
            raise StudyError(
                f"{key}.cohort", "may read the study's tables and lookups, but no file."
            ) from None
        except duckdb.Error as error:  # Its message may quote a value, and so an id.
            cause = f"the query stopped on some row ({type(error).__name__}). Check its casts and arithmetic."
            raise StudyError(f"{key}.cohort", cause) from None
    if not table["outcome"].dropna().isin([0, 1]).all():
        raise StudyError(f"{key}.outcome", _not_binary(analysis.outcome))
    return _usable(table, analysis, {column: columns.kind(column) for column in analysis.predictors})


def _run_cohort(database: duckdb.DuckDBPyConnection, key: str, query: str) -> duckdb.DuckDBPyRelation:
    database.execute("SET python_enable_replacements = false")  # Or a misspelt table finds a variable.
    kinds = [statement.type for statement in database.extract_statements(query)]
    if kinds not in ([duckdb.StatementType.SELECT], [duckdb.StatementType.MULTI]):  # The latter is a PIVOT.
        raise StudyError(f"{key}.cohort", "must be one SELECT query, or the name of a .sql file.")
    return database.execute(f"CREATE TEMP TABLE {_COHORT} AS {query}").sql(f"FROM {_COHORT}")


def _not_binary(outcome: str) -> str:
    return f'"{outcome}" holds values other than 0 and 1. Name the one that counts with `event`.'


@dataclass(frozen=True)
class _Columns:
    """The SQL that reads an analysis's columns from its cohort. Ids stay in the database."""

    key: str
    analysis: Analysis
    types: dict[str, str]
    subject: str | None

    def query(self) -> str:
        analysis = self.analysis
        selected = {"outcome": self._outcome()}
        for index, column in enumerate(analysis.predictors):
            read = self._level if self.kind(column) == "level" else self._number
            selected[f"predictor {index}"] = read("predictors", column)
        if isinstance(analysis, Cox):
            selected["duration"] = self._number("duration", analysis.duration)
            if analysis.entry:
                selected["entry"] = self._number("entry", analysis.entry)
            selected["stratum"] = self._rank("strata", analysis.strata) if analysis.strata else "1"
            for index, column in enumerate(analysis.curves):
                selected[f"curve {index}"] = self._level("curves", column)
        if analysis.cluster:
            selected["cluster"] = self._rank("cluster", [analysis.cluster])
        if self.subject and self.subject in self.types:
            selected["subject"] = self._rank("cohort", [self.subject])
        listed = ", ".join(f"{sql} AS {quoted(alias)}" for alias, sql in selected.items())
        return f"SELECT * FROM (SELECT {listed} FROM {_COHORT} own) ORDER BY ALL"

    def kind(self, column: str) -> Kind:
        dtype = self.types.get(column, "")
        if column in (*self.analysis.categorical, *getattr(self.analysis, "reference", ())):
            return "level"
        if dtype.startswith(("date", "timestamp")):
            return "date"
        return "number" if dtype.removeprefix("u") in (*_WHOLE, *_FRACTIONAL, "boolean") else "level"

    def _outcome(self) -> str:
        column, event = self.analysis.outcome, self.analysis.event
        if event is not None:
            return f"({self._level('outcome', column)} = {literal(event)})::DOUBLE"
        if column in self.types and self.kind(column) != "number":
            raise StudyError(f"{self.key}.outcome", _not_binary(column))
        return self._number("outcome", column)

    def _column(self, setting: str, column: str) -> str:
        if column not in self.types:
            cause = f'the cohort has no column "{column}".{did_you_mean(column, self.types)}'
            raise StudyError(f"{self.key}.{setting}", cause)
        if column == self.subject and setting in ("predictors", "curves"):
            raise StudyError(f"{self.key}.{setting}", f'"{column}" is the subject id. Leave it out.')
        return f"own.{quoted(column)}"

    def _level(self, setting: str, column: str) -> str:
        sql = self._column(setting, column)
        if self.types[column] in _FRACTIONAL:
            return rf"regexp_replace({sql}::DOUBLE::VARCHAR, '\.0$', '')"
        return f"{sql}::VARCHAR"

    def _number(self, setting: str, column: str) -> str:
        sql, kind = self._column(setting, column), self.kind(column)
        if kind == "level":
            raise StudyError(f"{self.key}.{setting}", f'"{column}" must be a number.')
        if kind == "date" and setting == "duration" and not getattr(self.analysis, "entry", None):
            raise StudyError(f"{self.key}.{setting}", f'"{column}" is a date, so `entry` must be one too.')
        number = f"epoch({sql}) / 86400" if kind == "date" else f"{sql}::DOUBLE"
        return f"CASE WHEN isfinite({number}) THEN {number} END"

    def _rank(self, setting: str, columns: list[str]) -> str:
        names = [self._column(setting, column) for column in columns]
        known = " AND ".join(f"{name} IS NOT NULL" for name in names)
        return f"CASE WHEN {known} THEN dense_rank() OVER (ORDER BY {', '.join(names)}) END"


def _usable(table: pd.DataFrame, analysis: Analysis, kinds: dict[str, Kind]) -> Rows:
    optional = ("subject", "curve", "predictor") if isinstance(analysis, Boosted) else ("subject", "curve")
    used = table.dropna(subset=[column for column in table if not column.startswith(optional)])
    if "entry" in used:
        used = used[used["duration"] > used["entry"]]
    elif "duration" in used:
        used = used[used["duration"] >= 0]
    used = used.reset_index(drop=True)

    def numbered(column: str) -> Integers:
        codes = pd.factorize(used[column])[0] if column in used else np.full(len(used), -1)
        return np.where(codes < 0, codes.max(initial=-1) + np.cumsum(codes < 0), codes)

    outcome = used["outcome"].to_numpy() == 1
    clusters = numbered("cluster" if analysis.cluster else "subject")
    subjects = int(numbered("subject").max(initial=-1)) + 1
    return Rows(
        outcome=outcome,
        predictors=used.filter(like="predictor").set_axis(analysis.predictors, axis=1),
        kinds=kinds,
        clusters=clusters if analysis.cluster or subjects < len(used) else None,
        times=used.filter(["duration", "entry", "stratum"]),
        curves=used.filter(like="curve").set_axis(getattr(analysis, "curves", []), axis=1),
        sample=Sample(len(used), subjects, int(outcome.sum()), len(table) - len(used)),
    )


def in_order(levels: list[str]) -> list[str]:
    """Levels by the number that they start with ("<20" before "20s"), then as text."""
    names = pd.Series(levels, dtype=object)
    number = names.str.extract(r"^[<>= ]*(-?[0-9]+\.?[0-9]*)")[0].astype(float)
    keys = pd.DataFrame({"number": number, "later": [name[:1] != "<" for name in levels], "name": names})
    return list(keys.sort_values(list(keys))["name"])
