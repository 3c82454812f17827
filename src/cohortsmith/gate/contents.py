"""What another tool's tables must be like to be released: all that they hold was tested."""

from typing import NoReturn

from upath import UPath

from cohortsmith import sources
from cohortsmith.columns.layout import TableLayout
from cohortsmith.errors import PrivacyError
from cohortsmith.sources.parts import Source


def check_supplied(folder: UPath, table: TableLayout, set_aside: int) -> str:
    """Raise if writing the table afresh would drop some of it without a word. Returns its format."""
    files = sources.table_in(folder, table.name)
    source, listed = Source(files, files.path), {field.name.lower(): field for field in table.fields}
    names = {name for part in source.parts for name in source.names(part)}
    if unlisted := sorted(name for name in names if name.lower() not in listed):
        _refuse(
            files.path, f"has columns that the study does not list ({', '.join(unlisted)})", "Remove them"
        )
    if set_aside:
        _refuse(files.path, f"has {set_aside:,} rows that were set aside", "Mend or remove them")
    for name in (name for name in source.names(source.first) if listed[name.lower()].role == "blank"):
        values = sources.read(files, files.path, {name: sources.Expected(files.path)})[name]
        if values.null_count < len(values):
            _refuse(files.path, f'has values in the blank column "{name}"', "Empty it")
    return source.listing.format


def _refuse(place: str, fault: str, remedy: str) -> NoReturn:
    raise PrivacyError(
        f"Nothing was released. {place} {fault}, and no privacy test reads those. {remedy}, and try again."
    )
