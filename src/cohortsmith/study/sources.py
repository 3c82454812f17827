"""Where a table comes from."""

import codecs
import re
from os import PathLike, fspath
from typing import Annotated, Any, Literal, Self

from pydantic import Discriminator, NonNegativeInt, Tag, ValidationInfo, field_validator, model_validator
from pydantic.json_schema import SkipJsonSchema

from cohortsmith.study.base import Location, Section, resolve

SQLITE = "sqlite:///"
PASSWORD = re.compile(r"(?i)(://[^:/@]*:)(.+)(?=@)|((?:password|passwd|pwd)(?:=|%3D))([^&;]+)")


class Files(Section):
    """A file, a folder, a glob or a Delta table. A bare path is short for `{path: ...}`."""

    path: Location
    missing: list[str] = []
    """Values that stand for missing in every column, such as "?" or NULL."""
    separator: str | None = None
    """What separates cells in a text file. A comma, semicolon, tab or | is recognised."""
    encoding: str = "utf-8"
    """The encoding of a text file, such as cp1252 or utf-16."""
    skip: NonNegativeInt | None = None
    """The number of lines above the header. A title is recognised."""
    header: list[str] | None = None
    """The column names of a text file that has no header."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark, where numbers such as 1,234 leave it open."""

    @model_validator(mode="before")
    @classmethod
    def _from_path(cls, value: Any) -> Any:
        return {"path": fspath(value)} if isinstance(value, str | PathLike) else value

    @field_validator("separator")
    @classmethod
    def _is_one_character(cls, separator: str | None) -> str | None:
        if separator in ("tab", r"\t"):
            return "\t"
        if separator is not None and not (len(separator) == 1 and separator.isascii()):
            raise ValueError('give one character, such as ";", or the word tab.')
        return separator

    @field_validator("encoding")
    @classmethod
    def _is_known(cls, encoding: str) -> str:
        try:
            return codecs.lookup(encoding).name.removesuffix("-sig")
        except LookupError:
            raise ValueError("not an encoding. Usual ones are utf-8, cp1252 and utf-16.") from None


class Database(Files):
    """A database's table, or a query in its own SQL. Each command first copies the rows to a file."""

    path: SkipJsonSchema[str] = ""
    database: str
    """An SQLAlchemy URL, such as postgresql://me:${PASSWORD}@host/name or sqlite:///clinic.db."""
    table: str | None = None
    """Its name, after its schema's and a dot if need be."""
    sql: str | None = None

    @field_validator("database")
    @classmethod
    def _keeps_no_password(cls, url: str, info: ValidationInfo) -> str:
        """Variables are filled in only on connecting, so that no study in memory or on disk has one."""
        if any(not re.fullmatch(r"\$\{\w+\}", found[2] or found[4]) for found in PASSWORD.finditer(url)):
            raise ValueError("keep the password in the environment, and write ${ITS_VARIABLE} in its place.")
        return SQLITE + resolve(url.removeprefix(SQLITE), info) if url.startswith(SQLITE) else url

    @model_validator(mode="after")
    def _names_its_rows(self) -> Self:
        if bool(self.table) == bool(self.sql):
            raise ValueError("give either `table` or `sql`.")
        return self


def _form(value: Any) -> str:
    keys = value.keys() if isinstance(value, dict) else getattr(type(value), "model_fields", ())
    return next((f"<{key}>" for key in ("database", "sql", "table") if key in keys), "<files>")


Stored = Annotated[
    Annotated[Files, Tag("<files>")] | Annotated[Database, Tag("<database>")],
    Discriminator(lambda value: "<database>" if _form(value) == "<database>" else "<files>"),
]


class Query(Section):
    """Spark SQL over named files. The synthetic table has the query's shape."""

    sql: str
    files: dict[str, Stored] = {}


class Catalog(Section):
    """A table in the Spark session's catalog."""

    table: str


Source = Annotated[
    Annotated[Files, Tag("<files>")]
    | Annotated[Database, Tag("<database>")]
    | Annotated[Query, Tag("<sql>")]
    | Annotated[Catalog, Tag("<table>")],
    Discriminator(_form),
]
