"""Censored results and partial dates: read as two columns, a value and its form, and written as one."""

from collections.abc import Mapping
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from cohortsmith.columns.typed import is_date
from cohortsmith.columns.vocabulary import OTHER
from cohortsmith.sources.conversion import Expected, cast
from cohortsmith.sources.inference import NO_VALUE, TextColumn, readings_for

NUMBER = r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"
PARTIAL_DATE = r"^\d{4}(-\d\d(-\d\d([T ]\d\d(:\d\d(:\d\d)?)?)?)?)?$"
PRECISIONS = {"year": 4, "month": 7, "day": 10, "hour": 13, "minute": 16, "second": 19}  # In characters.
START = "0000-01-01T00:00:00"


def with_forms(wanted: dict[str, Expected], forms: Mapping[str, str | None]) -> dict[str, Expected]:
    """`forms` says of each column which other it is the form of, if any."""
    split = {name: replace(wanted[name], has_form=True) for name in filter(None, forms.values())}
    return wanted | split | {form: replace(split[name], form_of=name) for form, name in forms.items() if name}


class SplitColumn(TextColumn):
    """The value, or the form, of a column of text."""

    def __init__(self, name: str, expected: Expected, *, from_text: bool) -> None:
        plain = replace(expected, kind="category") if expected.form_of else expected
        readings = [] if expected.form_of else readings_for(plain, ".", continental=False)
        super().__init__(name, plain, readings, from_text=from_text)
        self._is_date = expected.kind in ("date", "time")

    def convert(self, values: pa.Array) -> pa.Array:
        text = pc.utf8_trim_whitespace(cast(values, pa.string()))
        no_value = pc.or_(self._is_missing(text), pc.is_in(pc.ascii_lower(text), pa.array(NO_VALUE)))
        text = pc.if_else(no_value, None, text)
        value, form = _split_dates(text) if self._is_date else _split_numbers(text)
        return super().convert(form if self.expected.form_of else value)


def _split_numbers(text: pa.Array) -> tuple[pa.Array, pa.Array]:
    is_number = pc.match_substring_regex(text, NUMBER)
    return pc.if_else(is_number, text, None), pc.if_else(is_number, None, text)


def _split_dates(text: pa.Array) -> tuple[pa.Array, pa.Array]:
    """A partial date stands for the start of its period."""
    place = pc.index_in(pc.utf8_length(text), pa.array(list(PRECISIONS.values()), pa.int32()))
    rests = pa.array(START[length : 10 if length <= 10 else None] for length in PRECISIONS.values())
    filled = pc.binary_join_element_wise(text, rests.take(place).fill_null(""), "")
    return filled, pa.array(list(PRECISIONS)).take(place)


def joined(values: pa.Array, forms: pa.Array) -> pa.Array:
    forms = cast(forms, pa.string())
    if not is_date(values.type):
        return pc.coalesce(pc.if_else(pc.equal(forms, OTHER), None, forms), cast(values, pa.string()))
    text = pc.strftime(values.cast(pa.timestamp("s"), safe=False), "%Y-%m-%dT%H:%M:%S")
    cut = pc.utf8_slice_codeunits(text, 0, PRECISIONS["day"])
    for form, length in PRECISIONS.items():
        cut = pc.if_else(
            pc.equal(forms, form).fill_null(False), pc.utf8_slice_codeunits(text, 0, length), cut
        )
    return cut
