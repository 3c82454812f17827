"""A column's way from the values in a file to a type that every Spark engine reads."""

from dataclasses import dataclass
from typing import Literal

import pyarrow as pa
import pyarrow.compute as pc

from cohortsmith.columns.typed import is_clock, is_date, is_number, is_text
from cohortsmith.errors import StudyError


@dataclass(frozen=True)
class Expected:
    """What the study says of a column."""

    key: str
    """Its place in the study file, for errors."""
    kind: Literal["key", "category", "number", "date", "time", "any"] = "any"
    """A time is a date, a timestamp or a number. With "any", the values decide."""
    missing: tuple[str, ...] = ()
    format: str | None = None
    has_form: bool = False
    """Whether it is a censored number or a partial date."""
    form_of: str | None = None
    """For the form of one: that column's name. The rest is then as for that column."""


def portable(dtype: pa.DataType) -> pa.DataType:
    """The nearest type that Sail and JVM Spark both read. Times and durations are counts of their unit."""
    if pa.types.is_dictionary(dtype):
        return portable(dtype.value_type)
    if pa.types.is_timestamp(dtype):
        return pa.timestamp("us", dtype.tz and "UTC")
    if dtype == pa.uint64():
        return pa.decimal128(20, 0)
    if pa.types.is_unsigned_integer(dtype) or is_clock(dtype):
        return pa.int64()
    if is_text(dtype) or isinstance(dtype, pa.BaseExtensionType):
        return pa.string()
    return {pa.null(): pa.string(), pa.float16(): pa.float32(), pa.date64(): pa.date32()}.get(dtype, dtype)


def cast(values: pa.Array, dtype: pa.DataType) -> pa.Array:
    """A cast that may drop nanoseconds, and knows the detours that Arrow needs."""
    if values.type == dtype:
        return values
    if values.null_count == len(values):
        return pa.nulls(len(values), dtype)
    if pa.types.is_dictionary(values.type):
        return cast(values.dictionary_decode(), dtype)
    if isinstance(values.type, pa.BaseExtensionType):
        return pa.array([value and str(value) for value in values.to_pylist()], dtype)
    pair = (values.type, dtype)
    if any(map(pa.types.is_time32, pair)) and not any(map(pa.types.is_time64, pair)) and not is_text(dtype):
        values = values.cast(pa.int32())
        values = values if pa.types.is_time32(dtype) else values.cast(pa.int64())
    return values.cast(options=pc.CastOptions(dtype, allow_time_truncate=True, allow_float_truncate=True))


class TypedColumn:
    """A column that its file already types."""

    def __init__(self, name: str, dtype: pa.DataType, expected: Expected, *, loosely: bool) -> None:
        """`loosely` is for formats that keep every number as a double."""
        self.name, self.expected, self._loosely = name, expected, loosely
        self._own = dtype
        if pa.types.is_null(dtype):
            self._own = {"number": pa.float64(), "date": pa.date32(), "time": pa.date32()}.get(
                expected.kind, dtype
            )
        self._check(dtype.value_type if pa.types.is_dictionary(dtype) else self._own)
        self._whole = pa.types.is_floating(dtype) and (loosely or expected.kind == "key")
        self._markers = pa.array([], portable(self._own))
        for marker in expected.missing:
            try:
                self._markers = pa.concat_arrays([self._markers, pa.array([marker]).cast(self._markers.type)])
            except pa.ArrowInvalid, pa.ArrowNotImplementedError:
                continue  # "?" cannot occur among numbers.

    def _check(self, dtype: pa.DataType) -> None:
        kind, countable = self.expected.kind, is_number(dtype)
        fits = {"number": countable, "date": is_date(dtype), "time": countable or is_date(dtype)}
        if not fits.get(kind, not pa.types.is_nested(dtype)):
            cause = f'"{self.name}" is stored as {dtype}, which this column type cannot use.'
            raise StudyError(
                self.expected.key, f"{cause} Give it another type, or convert it in a `sql` source."
            )

    @property
    def dtype(self) -> pa.DataType:
        return pa.int64() if self._whole and self._loosely else self._own

    @property
    def staged(self) -> pa.DataType:
        return pa.int64() if self._whole else portable(self._own)

    @property
    def choice(self) -> object:
        return self._whole

    def convert(self, values: pa.Array) -> pa.Array:
        values = cast(values, portable(self._own))
        if len(self._markers):
            values = pc.if_else(pc.is_in(values, self._markers), None, values)
        if pa.types.is_floating(values.type):
            values = pc.if_else(pc.is_finite(values), values, None)
        if self._whole:
            try:
                return values.cast(pa.int64())
            except pa.ArrowInvalid:
                self._whole = False
        return values

    def settle(self) -> None:
        """The file's own type leaves nothing open."""
