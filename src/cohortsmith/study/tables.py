"""The tables of a study: subjects, events and lookups."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, field_validator

from cohortsmith.study.base import Names, Section
from cohortsmith.study.columns import Category, Column
from cohortsmith.study.sources import Source, Stored

FORM = " (form)"
WITH_FORMS = "censored", "partial", "missing_kinds"


class Ends(Section):
    """A subject's closing event. A bare column name is short for `{time: ...}`."""

    time: str
    status: str | None = None
    """A column that says how follow-up ended."""


class Parent(Section):
    """The visit that a row belongs to. A bare table name is short for `{table: ...}`."""

    table: str
    column: Names | None = Field(None, min_length=1)
    """The column or columns that hold the visit's key, when they are not named as in that table."""


def _short_for(key: str) -> BeforeValidator:
    def expand(value: Any) -> Any:
        return {key: value} if isinstance(value, str) else value

    return BeforeValidator(expand)


class Table(Section):
    source: Source
    id: str | None = None
    """The subject's id. In an event table it defaults to the subjects' own."""
    where: str | None = None
    """A Spark SQL condition. Other rows are ignored."""
    columns: dict[str, Column] = {}
    """A column that is not listed is never modelled or released."""
    rules: dict[str, str | Literal[False]] = {}
    """DuckDB conditions that no row may break, by name. `false` switches off a rule that was found."""

    @field_validator("columns")
    @classmethod
    def _with_forms(cls, columns: dict[str, Column]) -> dict[str, Column]:
        """How a value is written is a category of its own."""
        return columns | {
            name + FORM: Category(form_of=name, by=getattr(column, "by", None))
            for name, column in columns.items()
            if any(getattr(column, setting, False) for setting in WITH_FORMS)
        }


class Subjects(Table):
    person: Names | None = Field(None, min_length=1)
    """The column, or columns, that subjects share when they are one person or household."""
    ends: Annotated[Ends, _short_for("time")] | None = None
    order: str | None = None
    """With several rows a subject, each column takes its first value in this order."""


class Events(Table):
    time: str | None = None
    """A date, timestamp or number. List it under `columns` only to give its format or missing values."""
    key: Names | None = Field(None, min_length=1)
    """The row's own key, which other tables may refer to. Of several columns, the last gets fresh values."""
    parent: Annotated[Parent, _short_for("table")] | None = None
    order: str | None = None
    """Orders rows that have no time, or the same time."""
    labels: str | dict[str, str] | None = None
    """Event types: a column, or names with Spark SQL conditions. The first match wins."""

    @property
    def end(self) -> str | None:
        """Where a row ends: the first column declared to come after its time."""
        ends = (name for name, column in self.columns.items() if getattr(column, "after", "") == self.time)
        return next(ends, None) if self.time else None


class Lookup(Section):
    """A public table, joined after synthesis to every table that lists its key."""

    source: Stored
    key: str
    columns: list[str] | None = None
    """The columns to add. All of them by default."""
