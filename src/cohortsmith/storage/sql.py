"""DuckDB, opened so that it stays within its memory, its files and this machine."""

import uuid
from collections.abc import Sequence
from contextlib import suppress
from functools import cache

import duckdb
from upath import UPath

from cohortsmith.storage.files import local_scratch


def connect(
    spill: UPath | None = None, *, files: Sequence[str] = (), threads: int = 1, memory: str = "1GB"
) -> duckdb.DuckDBPyConnection:
    """A database that can read no file but these, since it runs users' SQL.

    Spills go under `spill`, which belongs in `confidential/`. With none, nothing spills.
    """
    config: dict[str, str | bool | int | float | list[str]] = {
        "threads": threads,
        "memory_limit": memory,
        "temp_directory": str(local_scratch(spill) / uuid.uuid4().hex) if spill else "",
        "autoinstall_known_extensions": False,  # These are downloads.
    }
    connection = duckdb.connect(config=config)
    if spill and spill.protocol:  # The tables are in the same store, and this needs no extension.
        connection.register_filesystem(spill.fs)
    connection.execute("SET TimeZone = 'UTC'")
    with suppress(duckdb.InvalidInputException):  # In a notebook with no widgets there is no bar to turn off.
        connection.execute("SET enable_progress_bar = false")
    connection.execute(f"SET allowed_paths = [{', '.join(map(literal, files))}]::VARCHAR[]")
    connection.execute("SET enable_external_access = false")
    return connection


def quoted(name: str) -> str:
    """Any text as an SQL identifier."""
    return '"' + name.replace('"', '""') + '"'


def literal(text: str) -> str:
    """Any text as an SQL string."""
    return "'" + text.replace("'", "''") + "'"


def as_key(column: str) -> str:
    """A column as text in which 7, 7.0 and 007 are one key."""
    return rf"regexp_replace(trim({column}::VARCHAR), '^0*(\d+?)(\.0*)?$', '\1')"


def name(column: str) -> str:
    """An identifier for people to read, quoted only if need be."""
    is_plain = column.isascii() and column.isidentifier() and column.lower() not in _keywords()
    return column if is_plain else quoted(column)


@cache
def _keywords() -> frozenset[str]:
    with connect() as database:
        words = database.sql("SELECT keyword_name FROM duckdb_keywords()").fetchall()
    return frozenset(word for (word,) in words)
