"""What the first rows of a table show about its columns."""

import re
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cohortsmith.columns import names
from cohortsmith.columns.arrays import Floats, Ints
from cohortsmith.columns.grid import DAY
from cohortsmith.columns.typed import is_clock, is_date, is_number, is_text
from cohortsmith.errors import StudyError
from cohortsmith.sources import Expected
from cohortsmith.sources.forms import NUMBER, PARTIAL_DATE
from cohortsmith.sources.inference import NO_VALUE
from cohortsmith.sources.sampling import Sample

Kind = Literal["text", "number", "date", "clock", "empty", "nested"]

_NUMERIC = r"^[-+(]?[$\x{20ac}\x{a3}]?\d[\d., ]*\)?$"
_DAY_AND_MONTH = r"^\d\d?[-/.]\d\d?[-/.](\d\d|\d{4})($|[ T])"
_CENSORED = r"^[<>\x{2264}\x{2265}]=? ?-?\.?\d"
_SENTINELS = (-1, -9, -99, -999, -9999)


@dataclass(frozen=True, eq=False)
class Column:
    name: str
    kind: Kind
    values: pa.Array
    stored: pa.Array
    dtype: pa.DataType
    missing: tuple[Any, ...] = ()
    remark: str = ""
    has_form: bool = False
    """Whether some numbers are censored, or some dates partial."""
    has_missing_kinds: bool = False
    is_key: bool = False
    """Whether a database declares it a primary or foreign key."""
    refers_to: tuple[str, str] | None = None
    """The table and column that a foreign key refers to."""

    @cached_property
    def _coded(self) -> pa.DictionaryArray:
        return self.values.dictionary_encode()

    @cached_property
    def classes(self) -> Ints:
        """Each row's value as a number from 1, or 0 for none."""
        return self._coded.indices.fill_null(-1).to_numpy().astype(np.int64) + 1

    @property
    def distinct(self) -> int:
        return len(self._coded.dictionary)

    @cached_property
    def common(self) -> int:
        """How many of its values may be common enough to keep."""
        return int(np.count_nonzero(np.bincount(self.classes) >= 5))

    @property
    def present(self) -> int:
        return len(self.values) - self.values.null_count

    @property
    def filled(self) -> float:
        return self.present / max(len(self.values), 1)

    @property
    def is_unique(self) -> bool:
        return self.distinct >= 0.99 * self.present

    @cached_property
    def numbers(self) -> Floats:
        """Dates are seconds since 1970."""
        if self.kind != "date":
            return self.values.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
        counts = self.values.view(pa.int32() if self.values.type == pa.date32() else pa.int64())
        unit = DAY if self.values.type == pa.date32() else 1e-6
        return counts.to_numpy(zero_copy_only=False) * float(unit)

    @property
    def is_whole(self) -> bool:
        return self.kind == "number" and not np.any(self.numbers % 1 > 0)

    @cached_property
    def text(self) -> pa.Array:
        """As the source spells it."""
        return pc.if_else(
            self.values.is_valid(), pc.utf8_trim_whitespace(self.stored.cast(pa.string())), None
        )

    @cached_property
    def keys(self) -> pa.Array:
        """As text in which 7, 7.0 and 007 are one id."""
        spelt = self.values.cast(pa.int64(), safe=False).cast(pa.string()) if self.is_whole else self.text
        return pc.utf8_ltrim(spelt, "0")

    def share_like(self, pattern: str) -> float:
        """The share of its distinct values that match."""
        spellings = self.text.drop_null().unique()
        return pc.match_substring_regex(spellings, pattern).true_count / max(len(spellings), 1)


@dataclass(frozen=True, eq=False)
class Table:
    name: str
    source: str | dict[str, Any]
    """Its `source` in the study."""
    columns: list[Column]
    rows: int
    is_whole: bool
    """Whether these rows are all that it has."""
    remark: str = ""

    def get(self, name: str) -> Column | None:
        return next((column for column in self.columns if column.name.lower() == name.lower()), None)


def profile(sample: Sample, name: str) -> Column:
    stored = sample.rows[name].combine_chunks()
    if pa.types.is_nested(stored.type) or pa.types.is_binary(stored.type):
        return Column(name, "nested", pa.nulls(len(stored), pa.string()), stored, stored.type)

    def read(kind: Any, missing: tuple[Any, ...] = (), format: str | None = None) -> Column:
        values, dtype = sample.read(name, Expected(name, kind, tuple(map(str, missing)), format))
        return Column(name, _kind(values, dtype), values, stored, dtype, missing)

    column = read("any")
    if is_text(stored.type) and (kind := _formed(Column(name, "text", stored, stored, stored.type), column)):
        with suppress(StudyError):
            values, dtype = sample.read(name, Expected(name, kind, has_form=True))
            return Column(name, kind, values, stored, dtype, has_form=True)
    if column.kind == "date":
        return read("date", _open_dates(column)) if _open_dates(column) else column
    if names.ID(name) or column.kind not in ("text", "number"):
        return column
    if column.kind == "text" or (column.is_whole and column.share_like(r"^\d{8}$") > 0.9):
        odd = (*(_odd_values(column, r"\d") or ()), *_open_dates(column))
        with suppress(StudyError):
            if (dates := read("date", odd)).kind == "date":
                return dates
        if column.share_like(_DAY_AND_MONTH) > 0.8:
            for format in ("d/M/yyyy", "d/M/yy", "M/d/yy"):
                with suppress(StudyError):
                    remark = "EDIT: its dates can be read in two ways. Add `format: dd/MM/yyyy` or the like."
                    return replace(read("date", odd, format), remark=remark)
    if column.kind == "text" and not names.CODED(name) and not column.share_like(r"^0\d+(\.\d*)?$"):
        with suppress(StudyError):
            column = read("number", _odd_values(column, _NUMERIC + r"|^\d+:\d\d") or ())
        numeric = pc.match_substring_regex(column.text, _NUMERIC).true_count / max(column.present, 1)
        if column.kind == "text" and numeric >= (0.98 if column.distinct > 150 else 1):
            return _roughly_numbers(column)
    sentinel = column.kind == "number" and _sentinel(column)
    return read("number", (*column.missing, sentinel)) if sentinel else column


def _formed(text: Column, read: Column) -> Literal["number", "date"] | None:
    """Numbers of which some are censored, or ISO dates of which some stop short."""
    spellings = text.text.drop_null().unique()
    spellings = spellings.filter(pc.invert(pc.is_in(pc.ascii_lower(spellings), pa.array(["", *NO_VALUE]))))
    if not len(spellings) or read.kind == "number":
        return None
    lengths = set(pc.utf8_length(spellings).to_pylist())
    if pc.match_substring_regex(spellings, PARTIAL_DATE).true_count == len(spellings):
        return "date" if len(lengths) > 1 and min(lengths) <= 10 else None
    numbers, censored = (pc.match_substring_regex(spellings, each).true_count for each in (NUMBER, _CENSORED))
    return (
        "number"
        if censored and numbers > max(10, 0.7 * len(spellings)) and not names.CODED(text.name)
        else None
    )


def _roughly_numbers(column: Column) -> Column:
    """Numbers that cannot be read as they stand. As a category they would be lost with no word why."""
    digits = pc.replace_substring(column.text, ",", "")
    values = pc.if_else(pc.match_substring_regex(digits, r"^-?\d+(\.\d+)?$"), digits, None).cast(pa.float64())
    remark = "EDIT: some values are not plain numbers. `check` says which, and what to set."
    return replace(column, kind="number", values=values, dtype=pa.float64(), remark=remark)


def _kind(values: pa.Array, dtype: pa.DataType) -> Kind:
    if values.null_count == len(values):
        return "empty"
    return (
        "date" if is_date(dtype) else "clock" if is_clock(dtype) else "number" if is_number(dtype) else "text"
    )


def _odd_values(column: Column, usual: str) -> tuple[str, ...] | None:
    """The few short values, such as "?", that keep a column from being numbers or dates."""
    spellings = column.text.drop_null().unique()
    odd = spellings.filter(pc.invert(pc.match_substring_regex(spellings, usual)))
    if len(odd) > min(4, len(spellings) // 4):
        return None
    words = [value for value in odd.to_pylist() if value.lower() not in NO_VALUE]
    # "> 89" says something, so its column is better off as a category.
    return None if any(re.search(r"^[^#]*\d|.{16}", word) for word in words) else tuple(sorted(words))


def _open_dates(column: Column) -> tuple[str, ...]:
    """Such as 9999-12-31 and 00000000, which say that there is no date."""
    spellings = column.text.drop_null().unique()
    found = spellings.filter(pc.match_substring_regex(spellings, r"^(9999.*|.*\D9999|[0/.-]+)$"))
    return tuple(sorted(found.to_pylist())) if len(found) <= 3 else ()


def _sentinel(column: Column) -> int | None:
    """A -1 or -99 among numbers that are otherwise not negative."""
    negative = column.numbers[column.numbers < 0]
    values, counts = np.unique(negative, return_counts=True)
    if not len(values) or column.distinct < 10 or names.ELAPSED(column.name):
        return None
    commonest = values[counts.argmax()]
    return int(commonest) if commonest in _SENTINELS and counts.max() > 0.95 * len(negative) else None
