"""A source of any format as parts that yield batches, all under the same column names."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import cached_property, partial
from typing import Protocol

import pyarrow as pa
from upath import UPath

from cohortsmith.columns.codebook import Codebook
from cohortsmith.columns.typed import is_number, is_text
from cohortsmith.errors import StudyError, did_you_mean
from cohortsmith.sources.conversion import Expected, TypedColumn, portable
from cohortsmith.sources.delimited import TextFile, open_text
from cohortsmith.sources.forms import SplitColumn
from cohortsmith.sources.inference import TextColumn, readings_for
from cohortsmith.sources.listing import Listing, find, reading
from cohortsmith.sources.typed import DeltaSource, MemoryTable, ParquetFile
from cohortsmith.sources.workbooks import NOTES, sheet_names, sheet_text
from cohortsmith.study.sources import Files
from cohortsmith.study.tables import FORM


class Part(Protocol):
    @property
    def file(self) -> UPath: ...

    @property
    def schema(self) -> pa.Schema: ...

    def batches(self, columns: list[str]) -> Iterator[pa.RecordBatch]: ...


class Source:
    def __init__(self, settings: Files, key: str, rows: pa.Table | None = None) -> None:
        """`rows` stand in for the files."""
        self.settings, self.key = settings, key
        if rows is not None:
            self.listing = Listing(UPath(settings.path), [], "parquet")
            self._openers: list[Callable[[], Part]] = [partial(MemoryTable, self.listing.root, rows)]
        else:
            with reading(settings.path, key):
                self.listing = find(settings, key)
                files = [self.listing.root] if self.listing.format == "delta" else self.listing.files
                self._openers = [
                    partial(self._open, file, own) for file in files for own in self._sheets(file)
                ]
        self.first = self._openers[0]()
        self.codebook: Codebook = getattr(self.first, "codebook", Codebook())

    @cached_property
    def parts(self) -> list[Part]:
        return [self.first, *(opener() for opener in self._openers[1:])]

    def names(self, part: Part) -> list[str]:
        """Without the forms that a statistical file offers."""
        return [name for name in part.schema.names if not (self.codebook.format and name.endswith(FORM))]

    def _sheets(self, file: UPath) -> list[str]:
        if self.listing.format != "workbook":
            return [""]
        names, wanted = sheet_names(file.read_bytes()), self.listing.sheet.lower()
        if NOTES.fullmatch(wanted):  # Asked for by name, it is a table after all.
            return [self.listing.sheet]
        found = [name for name in names if fnmatchcase(name.lower(), wanted or "*")]
        if not found or (len(found) > 1 and not wanted):
            cause = f"{file.name} has the sheets {', '.join(names)}. Name one, as in {file.name}/SHEET."
            raise StudyError(self.key, cause if names else f"{file.name} is empty.")
        return found

    def _open(self, file: UPath, sheet: str) -> Part:
        with reading(file.name, self.key):
            match self.listing.format:
                case "csv" | "tsv":
                    return open_text(file, self.settings, self.key)
                case "workbook":
                    settings = self.settings.model_copy(update={"separator": ",", "encoding": "utf-8"})
                    return open_text(file / sheet, settings, self.key, sheet_text(file.read_bytes(), sheet))
                case "parquet":
                    return ParquetFile(file, self.listing.root)
                case "delta":
                    return DeltaSource(file)
            from cohortsmith.sources.statistical import StatisticalFile

            return StatisticalFile(file, self.listing.format, self.settings)

    def stored_as(self, name: str, expected: Expected) -> str:
        """A form is part of a value's text, unless the file keeps it apart."""
        offered = self.codebook.format and name.lower() in map(str.lower, self.first.schema.names)
        return name if offered else expected.form_of or name

    def column(self, name: str, expected: Expected) -> TextColumn | TypedColumn:
        """What converts a column's batches."""
        expected = replace(expected, missing=(*expected.missing, *self.settings.missing))
        if expected.form_of and self.stored_as(name, expected) == name:
            return TypedColumn(name, pa.string(), Expected(expected.key), loosely=False)
        dtype = self.stored_type(expected.form_of or name)
        plain = dtype.value_type if pa.types.is_dictionary(dtype) else dtype
        from_text = isinstance(self.first, TextFile) or name in getattr(self.first, "partition", ())
        if expected.has_form and (is_text(plain) or not self.codebook.format):
            return SplitColumn(name, expected, from_text=from_text)
        spelt = is_text(plain) and expected.kind in ("number", "date", "time")
        if from_text or spelt or (is_number(plain) and (expected.kind == "date" or expected.format)):
            continental = isinstance(self.first, TextFile) and self.first.continental
            readings = readings_for(expected, self.settings.decimal, continental=continental)
            return TextColumn(name, expected, readings, from_text=from_text)
        return TypedColumn(name, dtype, expected, loosely=bool(self.codebook.format))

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
