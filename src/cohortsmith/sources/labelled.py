"""Writes SAS transport, Stata and SPSS files, with their source's labels and formats."""

import shutil
import tempfile
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyreadstat
from upath import UPath

from cohortsmith.columns.codebook import Codebook, Description
from cohortsmith.columns.typed import is_clock, is_date, is_text, to_doubles
from cohortsmith.columns.vocabulary import OTHER
from cohortsmith.sources.serials import serial_of, usual_serial
from cohortsmith.sources.transport import write_kinds
from cohortsmith.study.tables import FORM

V5_NAME, V5_LABEL, V5_TEXT = 8, 40, 200  # What version 5 of the transport format has room for.


def write_labelled(rows: pa.Table, file: UPath, format: str, codebook: Codebook) -> None:
    """A number's form, in a column of its own, is its kind of missing value."""
    book = codebook if codebook.format == format else Codebook()
    names = [name for name in rows.column_names if not name.endswith(FORM)]
    described = {name: book.columns.get(name.lower(), Description()) for name in names}
    stored = {name: _stored(rows[name].combine_chunks(), own, format) for name, own in described.items()}
    frame = pa.table({name: values for name, (values, _) in stored.items()}).to_pandas()
    kinds = {name: _kinds(rows[name + FORM]) for name in names if name + FORM in rows.column_names}
    options: dict[str, Any] = {
        "column_labels": {name: own.label for name, own in described.items() if own.label},
        "variable_format": {name: display for name, (_, display) in stored.items() if display},
    }
    with tempfile.TemporaryDirectory() as folder:  # pyreadstat writes only to a local path.
        local = Path(folder) / "table"
        if format == "xpt":
            _write_transport(frame, local, kinds, book, options)
        else:
            _write_with_value_labels(frame, local, kinds, described, format, options)
        with local.open("rb") as written, file.open("wb") as stream:
            shutil.copyfileobj(written, stream)


def _stored(values: pa.Array, source: Description, format: str) -> tuple[pa.Array, str | None]:
    """As text or numbers, with a display format."""
    values = values.dictionary_decode() if pa.types.is_dictionary(values.type) else values
    serial = serial_of(format, source.format)
    if is_date(values.type) and source.is_text:  # As SDTM has its dates.
        text = pc.replace_substring_regex(values.cast(pa.string()), r" (\d\d:\d\d:\d\d)\.0*$", r" \1")
        return pc.replace_substring(text, " ", "T"), None
    if is_date(values.type) or is_clock(values.type):
        own = serial or usual_serial(format, values.type)
        return pa.array(own.encode(values)), source.format if serial else own.usual
    if is_text(values.type) or (source.is_text and values.null_count == len(values)):
        return values.cast(pa.string()).fill_null(""), None
    is_whole = pa.types.is_integer(values.type) and not values.null_count
    return values if is_whole else pa.array(
        to_doubles(values)
    ), None if source.is_text or serial else source.format


def _kinds(forms: pa.ChunkedArray) -> pa.Array:
    """One that is too rare to keep is plainly missing."""
    text = forms.combine_chunks().cast(pa.string())
    return pc.if_else(pc.equal(text, OTHER), None, text)


def _write_transport(
    frame: pd.DataFrame, file: Path, kinds: dict[str, pa.Array], book: Codebook, options: dict[str, Any]
) -> None:
    """In version 5, which regulators ask for, wherever that has room."""
    for name, own in kinds.items():
        frame[name] = frame[name].mask(own.is_valid().to_numpy(zero_copy_only=False))
    member, texts = (
        book.member or "DATA",
        (frame[name].dropna().unique() for name in frame.select_dtypes(object)),
    )
    limits = [
        (
            [member, *frame, *(own.rstrip("0123456789.") for own in options["variable_format"].values())],
            V5_NAME,
        ),
        (options["column_labels"].values(), V5_LABEL),
        *((own, V5_TEXT) for own in texts),
    ]
    fits = all(len(text.encode()) <= most for own, most in limits for text in own)
    pyreadstat.write_xport(
        frame, file, book.label or "", table_name=member, file_format_version=5 if fits else 8, **options
    )
    write_kinds(file, pyreadstat.read_xport(file, metadataonly=True)[1].variable_storage_width, kinds)


def _write_with_value_labels(
    frame: pd.DataFrame,
    file: Path,
    kinds: dict[str, pa.Array],
    described: dict[str, Description],
    format: str,
    options: dict[str, Any],
) -> None:
    """A label would tell of a value that was too rare to release, so only those in the rows keep theirs."""
    tags = {}
    for name, own in kinds.items():
        if format == "sav":
            frame[name] = own.cast(pa.float64()).to_pandas().fillna(frame[name])
        elif own.null_count < len(own):
            letters = pc.utf8_slice_codeunits(own, 1).to_pandas()
            tags[name] = list(letters.dropna().unique())
            # pyreadstat takes a column's type from its first values, or its first categories.
            levels = [*frame[name].dropna().unique().tolist(), *tags[name]]
            frame[name] = pd.Categorical(frame[name].astype(object).mask(letters.notna(), letters), levels)
    labels = {}
    for name, source in described.items():
        if source.value_labels:
            held = set(frame[name].unique())
            labels[name] = {value: label for value, label in source.value_labels if value in held}
    options["variable_value_labels"] = {name: own for name, own in labels.items() if own}
    if format == "dta":
        pyreadstat.write_dta(frame, file, missing_user_values=tags, **options)
    else:
        ranges: dict[str, Any] = {
            name: [span["lo"] if span["lo"] == span["hi"] else span for span in own.missing]
            for name, own in described.items()
            if own.missing
        }
        pyreadstat.write_sav(frame, file, missing_ranges=ranges, **options)
