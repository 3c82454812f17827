"""A source of any format as parts that yield batches, all under the same column names."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import Protocol

import pyarrow as pa
from upath import UPath

from cohortsmith.columns.typed import is_number, is_text
from cohortsmith.errors import StudyError, did_you_mean
from cohortsmith.sources.conversion import Expected, TypedColumn, portable
from cohortsmith.sources.delimited import TextFile, open_text
from cohortsmith.sources.forms import SplitColumn
from cohortsmith.sources.inference import TextColumn, readings_for
from cohortsmith.sources.listing import find, reading
from cohortsmith.sources.typed import DeltaSource, ParquetFile
from cohortsmith.study.sources import Files


class Part(Protocol):
    @property
    def file(self) -> UPath: ...

    @property
    def schema(self) -> pa.Schema: ...

    def batches(self, columns: list[str]) -> Iterator[pa.RecordBatch]: ...


class Source:
    def __init__(self, settings: Files, key: str) -> None:
        self.settings, self.key = settings, key
        with reading(settings.path, key):
            self.listing = find(settings, key)
        self._files = [self.listing.root] if self.listing.format == "delta" else self.listing.files
        self.first = self._open(self._files[0])

    @cached_property
    def parts(self) -> list[Part]:
        return [self.first, *map(self._open, self._files[1:])]

    def _open(self, file: UPath) -> Part:
        with reading(file.name, self.key):
            match self.listing.format:
                case "csv" | "tsv":
                    return open_text(file, self.settings, self.key)
                case "parquet":
                    return ParquetFile(file, self.listing.root)
                case "delta":
                    return DeltaSource(file)
            from cohortsmith.sources.statistical import StatisticalFile

            return StatisticalFile(file, self.listing.format, self.settings)

    def column(self, name: str, expected: Expected) -> TextColumn | TypedColumn:
        """What converts a column's batches."""
        expected = replace(expected, missing=(*expected.missing, *self.settings.missing))
        dtype = self.stored_type(expected.form_of or name)
        plain = dtype.value_type if pa.types.is_dictionary(dtype) else dtype
        from_text = isinstance(self.first, TextFile) or name in getattr(self.first, "partition", ())
        if expected.has_form:
            return SplitColumn(name, expected, from_text=from_text)
        spelt = is_text(plain) and expected.kind in ("number", "date", "time")
        if from_text or spelt or (is_number(plain) and (expected.kind == "date" or expected.format)):
            continental = isinstance(self.first, TextFile) and self.first.continental
            readings = readings_for(expected, self.settings.decimal, continental=continental)
            return TextColumn(name, expected, readings, from_text=from_text)
        return TypedColumn(name, dtype, expected, loosely=self.listing.format not in ("parquet", "delta"))

    def stored_type(self, name: str) -> pa.DataType:
        types = {part.schema.field(self.spelling(part, name)).type: None for part in self.parts}
        if len(types) == 1:
            return next(iter(types))
        schemas = [pa.schema([(name, portable(dtype))]) for dtype in types if dtype != pa.null()]
        try:
            return pa.unify_schemas(schemas, promote_options="permissive").field(0).type
        except pa.ArrowInvalid, pa.ArrowTypeError:
            cause = f'the files store "{name}" as {" and ".join(map(str, types))}. Save them with one type.'
            raise StudyError(self.key, cause) from None

    def spelling(self, part: Part, name: str) -> str:
        """A column's name in one part, where it may be in another letter case."""
        if part.schema.get_field_index(name) >= 0:
            return name
        names = part.schema.names
        found = [own for own in names if own == name] or [own for own in names if own.lower() == name.lower()]
        if len(found) > 1:
            raise StudyError(
                self.key, f'{part.file.name} has {len(found)} columns named "{name}". Rename one.'
            )
        if not found:
            raise StudyError(self.key, f'{part.file.name} has no column "{name}".{did_you_mean(name, names)}')
        return found[0]

    def batches(self, part: Part, names: list[str]) -> Iterator[pa.RecordBatch]:
        with reading(part.file.name, self.key):
            yield from part.batches([self.spelling(part, name) for name in names])
