"""The settings of each column type. A bare type name is short for `{type: ...}`."""

from datetime import date
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Discriminator, Field, PositiveInt, Tag, model_validator
from pydantic.json_schema import SkipJsonSchema

from cohortsmith.study.base import Section

System = Literal["icd9", "icd10", "atc"]


class Read(Section):
    """A column whose values are read from the source."""

    missing: list[str] = []
    """Values that stand for missing, such as "?" or -1."""
    missing_kinds: bool = False
    """Whether to model a statistical file's kinds of missing value, such as .a, and write them back."""


class Listed(Read):
    """A column of a set of values."""

    values: list[str] | None = Field(None, min_length=1)
    """With `privacy.epsilon`: all that it may hold, as is publicly known. None must then be paid for."""


class Category(Listed):
    type: Literal["category"] = "category"
    by: str | None = None
    """A category or code column. Each of its values occurs only with values that it has in the source."""
    form_of: SkipJsonSchema[str | None] = None
    """Set on the column that is added for `censored`, `partial` and `missing_kinds`."""


class Entity(Read):
    """Ids of providers, sites or payers: a category whose values are replaced by fresh ones."""

    type: Literal["entity"] = "entity"
    of: str | None = None
    """What they are ids of. Columns with the same get the same fresh ids. By default, the column's name."""


class Code(Listed):
    """A category with a hierarchy: a rare code rises to its nearest common ancestor."""

    type: Literal["code"] = "code"
    system: System | dict[str, System] | None = None
    """The code system, or one for each value of the `by` column."""
    prefixes: list[PositiveInt] = []
    """The lengths of a code's ancestors, for any other hierarchy."""
    by: str | None = None
    """The column that says which system a row uses."""

    @model_validator(mode="after")
    def _has_one_hierarchy(self) -> Self:
        if bool(self.system) == bool(self.prefixes):
            raise ValueError("give either `system` (icd9, icd10 or atc) or `prefixes`.")
        if isinstance(self.system, dict) != bool(self.by):
            raise ValueError("`by` goes with one system for each of its values: {9: icd9, 10: icd10}.")
        return self


class Measured(Read):
    """A column whose values lie on a line."""

    after: str | None = None
    """A column that this one never precedes. The gap between them is modelled."""
    near: str | None = None
    """A column that this one keeps close to, on either side. The gap between them is modelled."""

    bounds: tuple[float, float] | tuple[date, date] | None = None
    """With `privacy.epsilon`: its lowest and highest value, as are publicly known."""

    @property
    def limits(self) -> tuple[float, float] | None:
        """The bounds, with dates as seconds since 1970."""
        if not self.bounds:
            return None
        low, high = (
            (own - date(1970, 1, 1)).total_seconds() if isinstance(own, date) else own for own in self.bounds
        )
        return low, high

    @model_validator(mode="after")
    def _has_one_base(self) -> Self:
        if self.after and self.near:
            raise ValueError("give either `after` or `near`.")
        if self.limits and self.limits[0] > self.limits[1]:
            raise ValueError("`bounds` are the lowest value, then the highest.")
        return self


class Number(Measured):
    type: Literal["number"] = "number"
    by: str | None = None
    """A category or code column. Each of its values gets a scale of its own."""
    censored: bool = False
    """Whether some values are text, such as <0.2. They are modelled, and the column is written as text."""


class Date(Measured):
    """A date or a timestamp, as the source has it."""

    type: Literal["date"] = "date"
    format: str | None = None
    """How the source spells it, such as dd/MM/yyyy."""
    partial: bool = False
    """Whether some ISO dates stop short, as 2013-07 does. That is modelled, and they are written so."""


class Follows(Read):
    follows: str
    """The category or code column that fixes this one."""


class Derive(Section):
    derive: str
    """DuckDB SQL over the row and its relatives, computed after generation."""


class Blank(Section):
    """Kept in the schema, always empty."""

    type: Literal["blank"] = "blank"


def type_of(column: Any) -> str | None:
    settings = column if isinstance(column, dict) else getattr(column, "__dict__", {})
    return next((key for key in ("derive", "follows") if key in settings), settings.get("type"))


Column = Annotated[
    Annotated[Category, Tag("<category>")]
    | Annotated[Entity, Tag("<entity>")]
    | Annotated[Code, Tag("<code>")]
    | Annotated[Number, Tag("<number>")]
    | Annotated[Date, Tag("<date>")]
    | Annotated[Follows, Tag("<follows>")]
    | Annotated[Derive, Tag("<derive>")]
    | Annotated[Blank, Tag("<blank>")],
    Discriminator(
        lambda column: f"<{type_of(column)}>",
        custom_error_type="column_type",
        custom_error_message="give a type (category, code, number, date or blank), `derive` or `follows`.",
    ),
    BeforeValidator(lambda column: {"type": column} if isinstance(column, str) else column),
]
