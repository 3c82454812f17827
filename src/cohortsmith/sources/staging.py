"""From a source's files to typed Parquet, in bounded memory."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import chain, groupby

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from upath import UPath

from cohortsmith.columns.codebook import Codebook
from cohortsmith.errors import CohortsmithError, StudyError
from cohortsmith.sources.conversion import Expected, cast, portable
from cohortsmith.sources.delimited import NoHeaderError
from cohortsmith.sources.inference import TextColumn, UnfitError
from cohortsmith.sources.parts import Part, Source
from cohortsmith.sources.typed import ParquetFile
from cohortsmith.sources.writing import written_as
from cohortsmith.study.sources import Files

FILE_ROWS = 4_000_000


@dataclass(frozen=True)
class Staged:
    files: list[str]
    """Parquet files of one schema, with at least the wanted columns."""
    schema: pa.Schema
    """The wanted columns in the source's order, with the types of the synthetic table."""
    format: str
    """What the synthetic table is written as."""
    rows: int
    codebook: Codebook


def column_names(files: Files, key: str) -> list[str]:
    source = Source(files, key)
    return source.names(source.first)


def with_header(path: str, key: str) -> Files:
    """A table that must have a header, even one of numbers. The caller checks the names that it holds."""
    try:
        column_names(Files(path=path), key)
    except NoHeaderError as error:
        return Files(path=path, skip=error.line - 1)
    return Files(path=path)


def table_in(folder: UPath, name: str) -> Files:
    """The one file or folder of parts that bears a table's name."""
    found = [path for path in folder.glob(f"{name}*") if path.name.partition(".")[0] == name]
    if len(found) != 1:
        raise CohortsmithError(
            f'{folder} should hold one table named "{name}", such as {name}.csv or {name}.parquet, '
            f"and holds {len(found)}."
        )
    return with_header(str(found[0]), str(found[0]))


def stage(files: Files, wanted: Mapping[str, Expected], scratch: UPath, key: str) -> Staged:
    """Convert the wanted columns into `scratch`. Parquet that needs no change stays where it is."""
    table = _Table(Source(files, key), wanted)
    format, codebook = written_as(table.source.listing.format), table.source.codebook
    if rows := table.rows_in_place():
        return Staged([str(part.file) for part in table.parts], table.schema, format, rows, codebook)
    scratch.mkdir(parents=True, exist_ok=True)
    written, rows = _write(table, scratch)
    if not table.was_steady:
        for file in written:
            file.unlink()
        written, rows = _write(table, scratch)
    return Staged([str(file) for file in written], table.schema, format, rows, codebook)


def read(files: Files, key: str, wanted: Mapping[str, Expected] | None = None) -> pa.Table:
    """A whole table in memory, with the types that `stage` gives its files."""
    if wanted is None:
        wanted = dict.fromkeys(column_names(files, key), Expected(key))
    table = _Table(Source(files, key), wanted)
    batches = list(table.convert())
    if not table.was_steady:
        batches = list(table.convert())
    return pa.Table.from_batches(batches, table.staged)


class _Table:
    """The wanted columns of a source.

    Types are chosen on the first batch. Should a later batch change one, the rest is read only to
    settle them all, and the caller converts once more. So no source is read more than twice.
    """

    def __init__(self, source: Source, wanted: Mapping[str, Expected]) -> None:
        self.source, self.parts, self.was_steady = source, source.parts, True
        first = self.parts[0]
        stored = {name: source.stored_as(name, expected) for name, expected in wanted.items()}
        names = sorted(
            wanted, key=lambda name: first.schema.names.index(source.spelling(first, stored[name]))
        )
        self.columns = [source.column(name, wanted[name]) for name in names]
        self.names = list(dict.fromkeys(source.spelling(first, stored[name]) for name in names))
        self._places = [self.names.index(source.spelling(first, stored[name])) for name in names]

    @property
    def schema(self) -> pa.Schema:
        return pa.schema([(column.name, column.dtype) for column in self.columns])

    @property
    def staged(self) -> pa.Schema:
        return pa.schema([(column.name, column.staged) for column in self.columns])

    def rows_in_place(self) -> int:
        """The number of rows, if Spark can read the files as they are."""
        files = [part for part in self.parts if isinstance(part, ParquetFile)]
        if not files or any(p.partition or p.has_int96 or p.schema != files[0].schema for p in files):
            return 0
        stored = files[0].schema
        if len({name.lower() for name in stored.names}) < len(stored) or not set(self.names) <= set(
            stored.names
        ):
            return 0
        if any(portable(dtype) != dtype or pa.types.is_nested(dtype) for dtype in stored.types):
            return 0
        for column in self.columns:
            if isinstance(column, TextColumn) or column.expected.missing:
                return 0
            if column.staged != stored.field(column.name).type:
                return 0
        # Every column is read through, since Spark would not say which file is damaged.
        batches = chain.from_iterable(self.source.batches(part, self.names) for part in files)
        floats = (
            values for batch in batches for values in batch.columns if pa.types.is_floating(values.type)
        )
        if any(pc.is_finite(values).false_count for values in floats):
            return 0
        return sum(part.rows for part in files)

    def convert(self) -> Iterator[pa.RecordBatch]:
        """Yield batches for as long as the types hold, and set `was_steady` to whether they did."""
        chosen, self.was_steady = None, True
        for arrays in chain.from_iterable(map(self._convert_part, self.parts)):
            choices = [column.choice for column in self.columns]
            chosen = chosen or choices
            self.was_steady &= choices == chosen
            if self.was_steady:
                yield pa.record_batch(
                    list(map(cast, arrays, self.staged.types, strict=True)), schema=self.staged
                )
        for column in self.columns:
            column.settle()
        self.was_steady &= chosen in (None, [column.choice for column in self.columns])

    def _convert_part(self, part: Part) -> Iterator[list[pa.Array]]:
        rows = 0
        for batch in self.source.batches(part, self.names):
            try:
                yield [
                    column.convert(batch[place])
                    for column, place in zip(self.columns, self._places, strict=True)
                ]
            except UnfitError as unfit:
                place = f"in data row {rows + unfit.row + 1:,} of {part.file.name}"
                raise StudyError(unfit.key, f"{place}, {unfit.cause}") from None
            rows += len(batch)


def _write(table: _Table, scratch: UPath) -> tuple[list[UPath], int]:
    files: list[UPath] = []
    rows = 0

    def file_number(batch: pa.RecordBatch) -> int:
        nonlocal rows
        rows += len(batch)
        return (rows - len(batch)) // FILE_ROWS

    def write_file(schema: pa.Schema, batches: Iterator[pa.RecordBatch]) -> None:
        files.append(scratch / f"part-{len(files):05}.parquet")
        with files[-1].open("wb") as stream, pq.ParquetWriter(stream, schema, compression="snappy") as writer:
            for batch in batches:
                writer.write_batch(batch)

    for _, batches in groupby(table.convert(), file_number):
        write_file(table.staged, batches)
    if not files:
        write_file(table.staged, iter(()))
    return files, rows
