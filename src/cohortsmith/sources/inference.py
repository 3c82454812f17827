"""The type of a column of text, decided on all its values.

A column starts with every reading that its kind allows, and each batch strikes out those that do not
fit. If the readings left at the end give different values, the study has to choose.
"""

import re
import zlib
from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from unicodedata import normalize

import pyarrow as pa
import pyarrow.compute as pc

from cohortsmith.columns.typed import is_clock, is_date
from cohortsmith.errors import StudyError
from cohortsmith.sources import dates, numbers
from cohortsmith.sources.conversion import Expected, cast, portable
from cohortsmith.sources.formulas import restore

# What R, SAS, databases and spreadsheets write for a missing number or date. In a category they are text.
NO_VALUE = ["na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "none", "\\n", ".", "-", "inf", "-inf"]
_EMPTY_TYPES = {"number": pa.float64(), "date": pa.date32(), "time": pa.date32()}


@dataclass
class Reading:
    setting: str
    """What selects this reading in a study, if anything does."""
    parse: Callable[[pa.Array], pa.Array]
    dtype: pa.DataType | None = None
    digest: int = 0

    def read(self, text: pa.Array) -> pa.Array | None:
        try:
            self.parse(text[:8])  # Most readings fail at once, and a failing cast is slow.
            values = self.parse(text)
            self.dtype = _wider(self.dtype or values.type, values.type)
        except pa.ArrowInvalid:
            return None
        return values


class UnfitError(Exception):
    """A value that no reading fits, by its row in the batch."""

    def __init__(self, key: str, row: int, cause: str) -> None:
        self.key, self.row, self.cause = key, row, cause


class TextColumn:
    def __init__(self, name: str, expected: Expected, readings: list[Reading], *, from_text: bool) -> None:
        self.name, self.expected, self._readings, self._from_text = name, expected, readings, from_text
        self._may_be_text = expected.kind in ("key", "category", "any")
        self._markers = pa.array(["", *(marker.strip() for marker in expected.missing)])

    @property
    def dtype(self) -> pa.DataType:
        found = self._readings[0].dtype if self._readings else None
        return found or _EMPTY_TYPES.get(self.expected.kind, pa.string())

    @property
    def staged(self) -> pa.DataType:
        return portable(self.dtype)

    @property
    def choice(self) -> object:
        """While this stays the same, so does the way that values are converted."""
        return self.dtype, self._readings and self._readings[0].setting

    def convert(self, values: pa.Array) -> pa.Array:
        coded = cast(values, pa.string()).dictionary_encode()  # Each distinct value is parsed once.
        text = (
            _cell_values(coded.dictionary) if self._from_text else pc.utf8_trim_whitespace(coded.dictionary)
        )
        text = pc.if_else(self._is_missing(text), None, text)
        usable = text.is_valid()
        if self._readings and self.expected.kind not in ("key", "category"):
            usable = pc.and_not(usable, pc.is_in(pc.ascii_lower(text), pa.array(NO_VALUE)))
            if self._may_be_text and not usable.true_count and text.null_count < len(text):
                self._readings = [r for r in self._readings if r.dtype]  # Nothing but "NA" so far.
        if not self._readings:
            return text.take(coded.indices)
        if not usable.true_count:
            return pa.nulls(len(values), self.staged)
        before, present = self._readings, text.filter(usable)
        parsed = self._narrow(present)
        if parsed is None:
            if self._may_be_text:
                return text.take(coded.indices)
            raise self._unfit(before, present, text.take(coded.indices))
        places = pc.if_else(usable, pc.subtract(pc.cumulative_sum(usable.cast(pa.int32())), 1), None)
        return cast(parsed, self.staged).take(places).take(coded.indices)

    def _is_missing(self, text: pa.Array) -> pa.Array:
        if self.expected.missing and self.expected.kind in ("number", "time"):  # -1 also stands for -1.0.
            return pc.or_(
                pc.is_in(text, self._markers),
                pc.is_in(pc.replace_substring_regex(text, r"[.,]0{1,2}$", ""), self._markers),
            )
        return pc.is_in(text, self._markers)

    def _narrow(self, text: pa.Array) -> pa.Array | None:
        results = [(r, values) for r in self._readings if (values := r.read(text)) is not None]
        self._readings = [reading for reading, _ in results]
        if len(results) > 1:
            for reading, values in results:
                reading.digest = zlib.crc32(values.to_numpy(zero_copy_only=False).tobytes(), reading.digest)
        return results[0][1] if results else None

    def settle(self) -> None:
        """After the last batch: keep the one reading, or ask which is meant."""
        if not self._readings:
            return
        first = self._readings[0]
        setting = first.setting.partition(":")[0]
        rivals = [
            r for r in self._readings if r.setting.startswith(f"{setting}:") and r.digest != first.digest
        ]
        if rivals and self._may_be_text:
            self._readings = []
        elif rivals:
            example, where = ("03/04/2021", "") if setting == "format" else ("1,234 or 1.234", " in `source`")
            cause = f'the values in "{self.name}" can be read in two ways, like {example}.'
            raise StudyError(
                self.expected.key, f"{cause} Set `{first.setting}` or `{rivals[0].setting}`{where}."
            )
        else:
            self._readings = [first]

    def _unfit(self, readings: list[Reading], distinct: pa.Array, rows: pa.Array) -> UnfitError:
        """Blame the value at which the longest-lived reading fails."""

        def reach(reading: Reading) -> int:
            return bisect_left(
                range(len(distinct)), True, key=lambda n: reading.read(distinct[: n + 1]) is None
            )

        value = distinct[min(max(map(reach, readings)), len(distinct) - 1)]
        shown = _shown(value.as_py())
        what = {"number": "a number", "date": "a date"}.get(self.expected.kind, "a date or number")
        way_out = "make it a `category`" if self.expected.kind == "number" else "give the column's `format`"
        if re.fullmatch(r"\d\d?\W?(\d\d?\W|[A-Za-z]{3}\W?)\d\d(\s.*)?", value.as_py()):
            way_out += ", such as dd/MM/yy: a year of two digits is not guessed"
        elif self.expected.kind == "date" and re.fullmatch(r"\d{5}(\.\d+)?", value.as_py()):
            way_out = "show these day numbers as dates before you export the file"
        cause = f'"{self.name}" has {shown}, which is not {what} like those above it.'
        cause = cause.replace(" like those above it", "") if value == distinct[0] else cause
        cause += f" If it means no value, list it under `missing`. Otherwise correct it, or {way_out}."
        return UnfitError(self.expected.key, pc.index(rows, value).as_py(), cause)


def _cell_values(cells: pa.Array) -> pa.Array:
    if pc.starts_with(cells, ' "').true_count:  # After a space, the reader takes quotes for text.
        cells = pc.replace_substring_regex(cells, '^ "(.*)"$', r"\1")
    if pc.match_substring_regex(cells, r"\p{Mn}").true_count:  # macOS saves accents apart from their letters.
        cells = pa.array([normalize("NFC", cell) for cell in cells.to_pylist()])
    return restore(pc.utf8_trim_whitespace(cells))


def _shown(value: str) -> str:
    """A value as a message may show it: only its shape, unless it says nothing of anyone."""
    if re.fullmatch(r"#(DIV/0|NAME|NULL|NUM|REF|VALUE)[!?]", value):
        return f'the spreadsheet error "{value}"'
    if not re.search(r"\w", value):
        return f'"{value[:40]}"'
    return 'a value shaped like "' + re.sub(r"[^\W\d_]", "a", re.sub(r"\d", "9", value[:40])) + '"'


def _wider(one: pa.DataType, other: pa.DataType) -> pa.DataType:
    if one == other:
        return one
    if is_clock(one):
        return pa.duration("s")
    if not is_date(one):
        return pa.float64()
    zoned = {bool(getattr(dtype, "tz", None)) for dtype in (one, other)}
    if len(zoned) > 1:
        raise pa.ArrowInvalid
    return pa.timestamp("us", "UTC" if True in zoned else None)


def readings_for(expected: Expected, decimal: str | None, *, continental: bool) -> list[Reading]:
    """The ways to read a kind of column, the preferred first."""
    if expected.kind in ("key", "category"):
        return [Reading("", numbers.keys if expected.kind == "key" else numbers.exact_integers)]
    marks = [
        Reading(f'decimal: "{mark}"', partial(numbers.numbers, decimal=mark)) for mark in decimal or ".,"
    ]
    if not (decimal or continental):  # Then 1.234 is not a thousand and more.
        marks[1].parse = _with_commas
    clock, iso = Reading("clock", numbers.clock_times), Reading("iso", dates.iso_dates)
    if expected.kind == "number":
        return [*marks, clock]
    if expected.format:
        try:
            pattern = dates.pattern_of(expected.format)
        except ValueError as error:
            raise StudyError(f"{expected.key}.format", f"{error}. Write it like dd/MM/yyyy HH:mm.") from None
        return [Reading("given", partial(dates.dates, pattern=pattern)), iso]  # Synthetic tables hold ISO.
    spelt = [
        Reading(f"format: {format}", partial(dates.dates, pattern=pattern))
        for format, pattern in dates.SPELLINGS.items()
        if format != "yyyy/MM/dd" and (expected.kind != "any" or not format.startswith("yyyy"))
    ]
    if expected.kind == "any":
        european = marks[-1:] if decimal == "," or (continental and not decimal) else []
        european = [Reading(mark.setting, partial(_unpadded, parse=mark.parse)) for mark in european]
        plain = [] if decimal == "," else [Reading('decimal: "."', numbers.plain_numbers)]
        return [*plain, *european, iso, *spelt]
    counts = [Reading(mark.setting, partial(_not_dates, parse=mark.parse)) for mark in marks]
    return [iso, *spelt] if expected.kind == "date" else [iso, *spelt, *counts, clock]


def _not_dates(text: pa.Array, parse: Callable[[pa.Array], pa.Array]) -> pa.Array:
    """One 99999999 must not turn a column of dates like 20210331 into numbers."""
    dated = pc.match_substring_regex(text, r"^(19|20)\d\d(0[1-9]|1[0-2])([0-2]\d|3[01])$")
    if dated.true_count > len(text) / 2:
        raise pa.ArrowInvalid
    return parse(text)


def _with_commas(text: pa.Array) -> pa.Array:
    numbers.require(pc.invert(pc.match_substring_regex(text, r"^[^,]*\.[^,]*$")))
    return numbers.numbers(text, ",")


def _unpadded(text: pa.Array, parse: Callable[[pa.Array], pa.Array]) -> pa.Array:
    numbers.require(pc.invert(pc.match_substring_regex(text, r"^0\d|\d{16}")))
    return parse(text)
