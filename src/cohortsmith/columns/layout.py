"""The shape of a study's tables, as found in its sources."""

from base64 import b64decode, b64encode
from collections.abc import Iterable
from typing import Annotated, Any, Literal

import pyarrow as pa
from pydantic import BaseModel, PlainSerializer, PlainValidator

from cohortsmith.columns.arrays import Ints
from cohortsmith.columns.codebook import Codebook
from cohortsmith.columns.grid import DAY
from cohortsmith.columns.typed import is_date, is_number, is_text
from cohortsmith.study import SUBJECTS, Role

Kind = Literal["category", "number", "date"]
Clock = Literal["calendar", "number", "order"]

ORIGIN = "origin"  # The column of a nested row's frame that holds its parent's own time.
SUBJECT_BITS = 24  # Where people have several subjects, these last bits of `subject` tell theirs apart.


def natural_role(dtype: pa.DataType) -> Kind:
    """How to model a column that the study gives no type."""
    return "number" if is_number(dtype) else "date" if is_date(dtype) else "category"


def _read_type(value: Any) -> pa.DataType:
    if isinstance(value, str):
        return pa.ipc.read_schema(pa.py_buffer(b64decode(value))).field(0).type
    return value


def _write_type(dtype: pa.DataType) -> str:
    return b64encode(pa.schema([("", dtype)]).serialize()).decode()


ArrowType = Annotated[Any, PlainValidator(_read_type), PlainSerializer(_write_type)]


class Ordering(BaseModel, frozen=True):
    """How the values of a table's `order` column run."""

    first: int = 1
    """Where a counter starts."""
    per_time: bool = False
    """Whether they rise only among the rows of one time."""
    ties: bool = False


class Field(BaseModel, frozen=True):
    table: str
    name: str
    """The source's name for the column. It may be any text."""
    slot: str
    """Its name in the prepared tables: a plain identifier, unique in the study."""
    role: Role
    dtype: ArrowType
    ordering: Ordering | None = None
    sentinels: tuple[tuple[float, str], ...] = ()
    """Values such as 9999-12-31 that stand for no real one: each as a double, and as text."""
    marks: str | None = None
    """For a marker, which is no column of its own: the slot of the one whose sentinels it holds."""
    form_of: str | None = None
    """For the form of a censored, partial or missing value: its column. The two are written as one."""
    entity: str | None = None
    """For a column of fresh ids that stand for real ones: what they are ids of."""
    nested: bool = False
    """For a row's time: whether the model draws the row with its parent, and this as a gap from its time."""
    counts_within: Literal["subject", "parent"] | None = None
    """For the last column of a composite key, and references to it."""

    @property
    def marker(self) -> Field | None:
        """Frames hold a sentinel as a missing value, and say which it was in this category."""
        if not self.sentinels or (self.role == "time" and self.table != SUBJECTS):
            return None
        name, slot = f"{self.name} (sentinel)", f"sentinel__{self.slot}"
        return self.model_copy(
            update={"name": name, "slot": slot, "role": "category", "marks": self.slot, "ordering": None}
        )

    @property
    def kind(self) -> Kind:
        """How its values compare. Frames hold categories as text, and the rest as doubles."""
        if self.role in ("category", "code", "label", "follows"):
            return "category"
        return natural_role(self.dtype)

    @property
    def read_as(self) -> Kind | Literal["any"]:
        """How to read it from another file. A category that is not text has its type inferred."""
        return self.kind if self.kind != "category" or is_text(self.dtype) else "any"


class TableLayout(BaseModel, frozen=True):
    name: str
    format: str
    """The file extension of the synthetic table, such as csv or parquet."""
    fields: list[Field]
    """The listed columns, in the source's order."""
    codebook: Codebook = Codebook()

    @property
    def schema_(self) -> pa.Schema:
        return pa.schema([(field.name, field.dtype) for field in self.fields])

    @property
    def values(self) -> list[Field]:
        """The columns that describe a subject or an event, rather than link or place it. Markers last."""
        structure = ("id", "key", "parent", "order", "time", "label", "blank")
        markers = [field.marker for field in self.fields if field.marker]
        return [field for field in self.fields if field.role not in structure] + markers

    @property
    def ordered(self) -> bool:
        """Whether a column gives the order of its rows."""
        return any(field.role == "order" or field.ordering for field in self.fields)

    @property
    def nested_time(self) -> Field | None:
        return next((field for field in self.fields if field.nested), None)

    @property
    def is_timed(self) -> bool:
        """Whether its rows have a time of their own."""
        return bool(self.playing("time") or self.nested_time)

    def named(self, name: str) -> Field:
        return next(field for field in self.fields if field.name == name)

    def playing(self, role: Role) -> Field | None:
        return next((field for field in self.fields if field.role == role), None)


class Layout(BaseModel, frozen=True):
    tables: dict[str, TableLayout]
    """Subjects first, and each parent before its children."""
    clock: Clock | None
    """What event times are: seconds since 1970, the source's numbers, or ranks. None without events."""
    closing: list[str] = []
    """Labels that only ever close a history. Among events at one time they come last, in this order."""
    person: list[str] = []
    """The columns that tell which subjects are one person. Empty when each is their own."""

    @property
    def subject_bits(self) -> int:
        return SUBJECT_BITS if self.person else 0

    def person_of(self, subjects: Ints) -> Ints:
        """A number that a person's subjects share."""
        return subjects >> self.subject_bits

    def with_fields(self, fields: Iterable[Field]) -> Layout:
        """With these in place of the fields that have their slots."""
        new = {field.slot: field for field in fields}
        tables = {
            name: table.model_copy(update={"fields": [new.get(field.slot, field) for field in table.fields]})
            for name, table in self.tables.items()
        }
        return self.model_copy(update={"tables": tables})

    def overhang(self, end: Field) -> int:
        """The seconds by which an ending outlasts its value. Among timestamps, a date covers its day."""
        times = (table.playing("time") for table in self.tables.values())
        finer = any(time and pa.types.is_timestamp(time.dtype) for time in times)
        return DAY - 1 if finer and pa.types.is_date(end.dtype) else 0

    @property
    def baseline(self) -> list[Field]:
        return self.tables[SUBJECTS].values

    @property
    def attributes(self) -> list[Field]:
        return [field for name, table in self.tables.items() if name != SUBJECTS for field in table.values]
