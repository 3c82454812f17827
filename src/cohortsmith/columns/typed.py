"""From the text and doubles of a frame back to a source's own types."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cohortsmith.columns.arrays import Floats
from cohortsmith.columns.grid import DAY
from cohortsmith.columns.vocabulary import OTHER


def is_text(dtype: pa.DataType) -> bool:
    if pa.types.is_dictionary(dtype):
        return is_text(dtype.value_type)
    return pa.types.is_string(dtype) or pa.types.is_large_string(dtype) or pa.types.is_string_view(dtype)


def is_clock(dtype: pa.DataType) -> bool:
    return pa.types.is_time(dtype) or pa.types.is_duration(dtype)


def is_number(dtype: pa.DataType) -> bool:
    """Durations and times of day count: they are numbers of their unit."""
    tests = pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, is_clock
    return any(test(dtype) for test in tests)


def is_date(dtype: pa.DataType) -> bool:
    return pa.types.is_date(dtype) or pa.types.is_timestamp(dtype)


def from_text(values: pa.Array, dtype: pa.DataType) -> pa.Array:
    if pa.types.is_null(dtype):
        return pa.nulls(len(values))
    if pa.types.is_dictionary(dtype):
        return from_text(values, dtype.value_type).dictionary_encode().cast(dtype)
    if not is_text(dtype):
        values = pc.if_else(pc.equal(values, OTHER), None, values)
    if pa.types.is_timestamp(dtype):
        values = values.cast(pa.timestamp("us"))  # Frames spell every timestamp in UTC, with no offset.
    return values.cast(dtype)


def from_doubles(values: Floats, dtype: pa.DataType) -> pa.Array:
    """NaN is missing. Dates and timestamps come as seconds since 1970."""
    missing = np.isnan(values)
    present = np.where(missing, 0, values)
    if missing.all():
        return pa.nulls(len(values), dtype)
    if pa.types.is_date(dtype):
        return pa.array((present // DAY).astype(np.int32), pa.date32(), mask=missing).cast(dtype)
    if pa.types.is_timestamp(dtype):
        micros = np.rint(present * 1e6).astype(np.int64)
        return pa.array(micros, pa.timestamp("us", dtype.tz), mask=missing).cast(dtype, safe=False)
    if is_clock(dtype):
        return from_doubles(values, pa.int32() if dtype.bit_width == 32 else pa.int64()).cast(dtype)
    if pa.types.is_integer(dtype):
        bounds = np.iinfo(
            dtype.to_pandas_dtype()
        )  # A double can round the largest integer up, past its type.
        present = np.clip(np.rint(present), bounds.min, np.nextafter(float(bounds.max + 1), 0) // 1)
    return pa.array(present, mask=missing).cast(dtype, safe=False)


def to_doubles(values: pa.Array) -> Floats:
    """Undo `from_doubles`."""
    if is_date(values.type):
        micros = values.cast(pa.timestamp("us", getattr(values.type, "tz", None))).cast(pa.int64())
        return micros.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False) / 1e6
    return values.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
