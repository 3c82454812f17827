"""The first rows of a source, to try types on."""

from collections.abc import Iterator

import pyarrow as pa

from cohortsmith.errors import StudyError
from cohortsmith.sources.conversion import Expected, cast, portable
from cohortsmith.sources.inference import UnfitError
from cohortsmith.sources.parts import Source
from cohortsmith.study.sources import Files
from cohortsmith.study.tables import FORM

MOST_FILES = 12


class Sample:
    def __init__(self, files: Files, key: str, cells: int, rows: pa.Table | None = None) -> None:
        """`rows` stand in for the files."""
        self._source = Source(files, key, rows)
        self.format = self._source.listing.format
        self.names = self._source.names(self._source.first)
        self.is_whole = True
        stored = {name: self._source.stored_type(name) for name in self._source.first.schema.names}
        self._schema = pa.schema((name, portable(dtype)) for name, dtype in stored.items())
        self.rows = pa.Table.from_batches(
            self._batches(cells // len(self.names)), self._schema
        ).combine_chunks()
        """The values as the files hold them, so all text for a text file."""

    def _batches(self, rows: int) -> Iterator[pa.RecordBatch]:
        """The first rows of several files, since a folder is often split by year or site."""
        parts = self._source.parts[:: -(-len(self._source.parts) // MOST_FILES)]
        self.is_whole = len(parts) == len(self._source.parts)
        for place, part in enumerate(parts):
            share = rows // (len(parts) - place)
            for batch in self._source.batches(part, self._schema.names):
                kept = batch[:share]
                yield pa.record_batch(
                    list(map(cast, kept.columns, self._schema.types, strict=True)), self._schema
                )
                share, rows = share - len(kept), rows - len(kept)
                if len(kept) < len(batch):
                    self.is_whole = False
                    break

    def has_missing_kinds(self, name: str) -> bool:
        return name + FORM in self._schema.names and self.rows[name + FORM].null_count < len(self.rows)

    def read(self, name: str, expected: Expected) -> tuple[pa.Array, pa.DataType]:
        """A column's values and type as `stage` would give them, or its `StudyError`."""
        column, stored = self._source.column(name, expected), self.rows[name].combine_chunks()
        try:
            values, choice = column.convert(stored), column.choice
        except UnfitError as unfit:
            raise StudyError(unfit.key, unfit.cause) from None
        column.settle()
        return cast(
            values if choice == column.choice else column.convert(stored), column.staged
        ), column.dtype
