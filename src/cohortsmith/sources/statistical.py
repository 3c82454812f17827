"""Reads SAS, Stata and SPSS files, through pyreadstat."""

from collections.abc import Iterator
from itertools import count
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyreadstat
from upath import UPath

from cohortsmith.columns.codebook import Codebook, Description
from cohortsmith.sources.serials import serial_of
from cohortsmith.sources.transport import read_kinds
from cohortsmith.study.sources import Files
from cohortsmith.study.tables import FORM

BATCH_CELLS = 4_000_000
_READERS: dict[str, Any] = {
    "sas7bdat": pyreadstat.read_sas7bdat,
    "xpt": pyreadstat.read_xport,
    "dta": pyreadstat.read_dta,
    "sav": pyreadstat.read_sav,
}


class StatisticalFile:
    """Beside each of its numbers it offers a form: which kind of missing value that is, if any."""

    def __init__(self, file: UPath, format: str, settings: Files) -> None:
        self.file, self._format = file, format
        # These files state their own encoding.
        self._encoding = settings.encoding if "encoding" in settings.model_fields_set else None
        self._stated = stated = self._read(metadataonly=True)[1]
        self._columns = {
            name: Description(
                label=stated.column_names_to_labels[name],
                format=stated.original_variable_types[name],
                is_text=kind == "string",
                value_labels=list(stated.variable_value_labels.get(name, {}).items()),
                missing=stated.missing_ranges.get(name, []),
            )
            for name, kind in stated.readstat_variable_types.items()
        }
        is_sas = format in ("sas7bdat", "xpt")
        self.codebook = Codebook(
            format="xpt" if is_sas else format,
            member=stated.table_name if is_sas else None,
            label=stated.file_label if is_sas else None,
            columns={name.lower(): own for name, own in self._columns.items()},
        )
        forms = [(name + FORM, pa.string()) for name, own in self._columns.items() if not own.is_text]
        self.schema = pa.schema([*((name, self._split(name, [])[0].type) for name in self._columns), *forms])

    def _read(self, **options: Any) -> tuple[dict[str, list[Any]], Any]:
        options |= {"output_format": "dict", "encoding": self._encoding, "disable_datetime_conversion": True}
        options |= {} if self._format == "xpt" else {"user_missing": True}
        with self.file.open("rb") as stream:
            return _READERS[self._format](stream, **options)

    def batches(self, columns: list[str]) -> Iterator[pa.RecordBatch]:
        stored = list(dict.fromkeys(name.removesuffix(FORM) for name in columns))
        for start in count(0, rows := BATCH_CELLS // len(stored)):
            arrays = {}
            for name, cells in self._read(usecols=stored, row_offset=start, row_limit=rows)[0].items():
                arrays[name], arrays[name + FORM] = self._split(name, cells)
                if self._format == "xpt" and name + FORM in columns and arrays[name].null_count:
                    with self.file.open("rb") as stream:
                        widths = self._stated.variable_storage_width
                        arrays[name + FORM] = read_kinds(stream, widths, name, start, len(cells))
            yield (batch := pa.record_batch([arrays[name] for name in columns], names=columns))
            if len(batch) < rows:
                return

    def _split(self, name: str, cells: list[Any]) -> tuple[pa.Array, pa.Array]:
        """Values, and kinds of missing value."""
        own, kinds = self._columns[name], pa.nulls(len(cells), pa.string())
        if own.is_text:  # In these formats missing text is blank.
            return pc.if_else(pc.equal(text := pa.array(cells, pa.string()), ""), None, text), kinds
        if str in set(map(type, cells)):
            kinds = pa.array([f".{cell}" if isinstance(cell, str) else None for cell in cells])
            cells = [None if isinstance(cell, str) else cell for cell in cells]
        numbers = np.array(cells, dtype=float)
        if self._stated.readstat_variable_types[name] == "float":  # Or 250.83 would be 250.8300018.
            numbers = numbers.astype(np.float32).astype(str).astype(float)
        for span in own.missing:
            inside = (span["lo"] <= numbers) & (numbers <= span["hi"])
            kinds = pc.coalesce(kinds, pa.array(numbers, mask=~inside).cast(pa.string()))
            numbers[inside] = np.nan
        serial = serial_of(self.codebook.format, own.format)
        return serial.decode(numbers) if serial else pa.array(numbers, from_pandas=True), kinds
