"""CSV and TSV files, as batches of text."""

import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial, reduce
from itertools import chain, islice, pairwise
from unicodedata import normalize

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from upath import UPath

from cohortsmith.errors import StudyError
from cohortsmith.sources.formulas import restore
from cohortsmith.sources.headers import header_line, holds_values, likeliest_separator, rows_in, shape
from cohortsmith.sources.listing import extension, open_bytes
from cohortsmith.study.sources import Files

SAMPLE_LINES = 100
BLOCK_BYTES = 4 << 20
# Blank lines, and the row count that database consoles print under a result.
_NOT_A_ROW = re.compile(r"[\s,;|\x1a]*|\(\d+ rows?( affected)?\)\s*")
_DECIMAL_COMMA = re.compile(r"-?[\d.]*\d,\d\d?")
_TOTAL = re.compile(r"\s*(grand )?totals?:?\s*", re.IGNORECASE)


class NoHeaderError(StudyError):
    line: int
    width: int


@dataclass(frozen=True)
class TextFile:
    file: UPath
    encoding: str
    key: str
    separator: str
    names: list[str]
    first_line: int
    """The number of lines above the first row."""
    has_rows: bool
    continental: bool
    """Whether it shows the habits of a place where 1.250 is a whole number."""
    content: bytes | None = None
    """For a sheet, the text that stands in for the file's bytes."""

    @cached_property
    def schema(self) -> pa.Schema:
        return pa.schema([(name, pa.string()) for name in self.names])

    def batches(self, columns: list[str]) -> Iterator[pa.RecordBatch]:
        if not self.has_rows:
            return
        filled = filter(len, map(_without_empty_rows, self._blocks()))
        rows = 0
        for batch, following in pairwise(chain(filled, [None])):
            assert batch is not None
            if following is None:
                if (batch.columns[-1][-1].as_py() or "").endswith(("\n", "\r")):
                    raise self._open_quote()
                batch = _without_totals(batch)
            if (row := self._swallowing(batch)) is not None:
                cause = f"a quotation mark in data row {rows + row + 1:,} of {self.file.name} is not closed "
                raise StudyError(
                    self.key, cause + 'in that row, and takes in others. Remove it, or write "" for it.'
                )
            rows += len(batch)
            yield batch.select([self.names.index(name) for name in columns])

    def _open_quote(self) -> StudyError:
        return StudyError(self.key, f"{self.file.name} has a quotation mark that is never closed.")

    def _swallowing(self, batch: pa.RecordBatch) -> int | None:
        """The first row with a cell whose further lines are rows, as between two stray quotation marks."""
        for place, cells in enumerate(batch.columns):
            text = np.frombuffer(cells.buffers()[2] or b"", np.uint8)
            if not ((text == ord("\n")) | (text == ord("\r"))).any():
                continue
            for row in pc.indices_nonzero(pc.match_substring_regex(cells, "[\r\n]")).to_pylist():
                own = [column[row].as_py() or "" for column in batch.columns]
                if _holds_rows(own, place, self.separator):
                    return row
        return None

    def _blocks(self) -> Iterator[pa.RecordBatch]:
        ragged = []

        def on_ragged(row: pyarrow.csv.InvalidRow) -> str:
            if _NOT_A_ROW.fullmatch(row.text):
                return "skip"
            ragged.append(row)
            return "error"

        places = [str(place) for place in range(len(self.names))]
        reading = pyarrow.csv.ReadOptions(
            column_names=places, skip_rows=self.first_line, encoding=self.encoding,
            block_size=BLOCK_BYTES, use_threads=False,
        )  # fmt: skip
        parsing = pyarrow.csv.ParseOptions(
            delimiter=self.separator, newlines_in_values=True, invalid_row_handler=on_ragged
        )
        converting = pyarrow.csv.ConvertOptions(
            column_types=dict.fromkeys(places, pa.string()), null_values=[""],
            strings_can_be_null=True, quoted_strings_can_be_null=False,
        )  # fmt: skip
        try:
            with pyarrow.csv.open_csv(
                open_bytes(self.file, self.content), reading, parsing, converting
            ) as blocks:
                yield from blocks
        except (pa.ArrowInvalid, UnicodeError) as error:  # Their own words would quote the row.
            if ragged:
                raise StudyError(self.key, self._ragged(ragged[0])) from None
            if isinstance(error, UnicodeError) or "UTF8" in str(error):
                raise _wrong_encoding(self.file, self.encoding, self.key) from None
            if self._has_long_line():
                cause = f"{self.file.name} has a line of over {BLOCK_BYTES >> 20} MiB, the limit for a row."
                raise StudyError(self.key, f"{cause} Shorten or remove it.") from None
            raise self._open_quote() from None

    def _has_long_line(self) -> bool:
        with io.TextIOWrapper(open_bytes(self.file, self.content), self.encoding, "replace") as stream:
            return any(len(line) == BLOCK_BYTES for line in iter(partial(stream.readline, BLOCK_BYTES), ""))

    def _ragged(self, row: pyarrow.csv.InvalidRow) -> str:
        return (
            f"row {row.number} of {self.file.name} has {row.actual_columns} cells where the header has "
            f"{row.expected_columns}. Quote values that hold {self.separator!r}, and remove notes. "
            "If the header was mistaken, set `skip` or `separator`."
        )


def _holds_rows(row: list[str], place: int, separator: str) -> bool:
    """Whether a row, with the quotation marks around one cell taken as text, is several whole rows."""
    lines = [line.split(separator) for line in separator.join(row).splitlines()]
    whole = [cells for cells in lines if len(cells) == len(row)]
    if len(whole) < max(2, len(lines) / 2):
        return False
    # A note may have as many commas by chance, but not an id or a number in just the right place.
    others = [other for other in range(len(row)) if other != place] or [place]
    return any(
        shape(whole[0][other]) == shape(whole[1][other]) == shape(row[other]) != "" for other in others
    )


def _without_empty_rows(batch: pa.RecordBatch) -> pa.RecordBatch:
    """Spreadsheets save an empty row as bare separators."""
    if not batch.column(0).null_count:
        return batch
    return batch.filter(reduce(pc.or_, map(pc.is_valid, batch.columns)))


def _without_totals(batch: pa.RecordBatch) -> pa.RecordBatch:
    title = batch.column(0)[-1]
    if _TOTAL.fullmatch(title.as_py() or "") and pc.equal(batch.column(0), title).true_count == 1:
        return batch[:-1]
    return batch


def open_text(file: UPath, settings: Files, key: str, content: bytes | None = None) -> TextFile:
    """Find the separator and the header from a file's first lines."""
    skip = settings.skip or 0
    try:
        encoding = "utf-8-sig" if settings.encoding == "utf-8" else settings.encoding
        with io.TextIOWrapper(open_bytes(file, content), encoding, newline="") as stream:
            lines = list(islice(stream, skip, skip + SAMPLE_LINES))
    except UnicodeError:
        raise _wrong_encoding(file, settings.encoding, key) from None
    if any("\0" in line for line in lines):
        raise _wrong_encoding(file, settings.encoding, key)
    usual = "\t" if extension(file) in (".tsv", ".tab") else ","
    separator = settings.separator or likeliest_separator(lines, usual)
    rows = rows_in(lines, separator)
    continental = separator == ";" or any(_DECIMAL_COMMA.fullmatch(c) for row in rows.values() for c in row)
    if settings.header:
        return TextFile(
            file, settings.encoding, key, separator, settings.header, skip, bool(rows), continental, content
        )
    if not rows:
        raise StudyError(key, f"{file.name} is empty: it has no header.")
    line = min(rows) if settings.skip is not None else header_line(rows)
    cells, below = rows[line], [row for number, row in rows.items() if number > line]
    if settings.skip is None and holds_values(cells, below):
        cause = f"line {line} of {file.name} looks like values, not column names. List the names under "
        error = NoHeaderError(key, cause + f"`header`, or set `skip: {line - 1}` if it is the header.")
        error.line, error.width = line, len(cells)
        raise error
    if below and not any(any(row[len(cells) :]) for row in below):  # A separator may end every line.
        cells = cells + [""] * (len(below[0]) - len(cells))
        cells = cells if any(cells[len(below[0]) :]) else cells[: len(below[0])]
    names = restore(pa.array(cells, pa.string())).to_pylist()
    names = [normalize("NFC", name) or f"column_{place}" for place, name in enumerate(names, 1)]
    has_rows = bool(below) or len(lines) == SAMPLE_LINES
    return TextFile(
        file, settings.encoding, key, separator, names, skip + line, has_rows, continental, content
    )


def _wrong_encoding(file: UPath, encoding: str, key: str) -> StudyError:
    cause = f"{file.name} is not {encoding} text."
    return StudyError(key, f"{cause} Set `encoding`: Windows programs often write cp1252 or utf-16.")
