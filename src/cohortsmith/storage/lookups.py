"""Public tables, joined to real and synthetic rows."""

from collections.abc import Iterable
from dataclasses import dataclass

import duckdb
import pyarrow as pa
import pyarrow.compute as pc

from cohortsmith.columns.layout import TableLayout
from cohortsmith.storage.sql import quoted


@dataclass(frozen=True)
class LookupTable:
    name: str
    key: str
    rows: pa.Table
    """One row for each value of the key."""

    def adds_to(self, table: TableLayout) -> list[str]:
        """The columns that it brings to a table: none unless the table lists its key."""
        listed = [field.name for field in table.fields]
        return [name for name in self.rows.column_names if name not in listed] if self.key in listed else []

    def find(self, keys: pa.ChunkedArray) -> pa.ChunkedArray:
        """Each key's row. Keys compare as text, since two files may type them differently."""
        return pc.index_in(keys.cast(pa.string()), self.rows[self.key].cast(pa.string()).combine_chunks())


def joined(
    database: duckdb.DuckDBPyConnection, query: str, table: TableLayout, lookups: Iterable[LookupTable]
) -> str:
    """The query of a table's rows with its lookups' columns added. Registers each lookup by name."""
    for lookup in lookups:
        database.register(lookup.name, lookup.rows)
        if added := lookup.adds_to(table):
            columns, key = ", ".join(f"public.{quoted(name)}" for name in added), quoted(lookup.key)
            query = (
                f"SELECT own.*, {columns} FROM ({query}) own LEFT JOIN {quoted(lookup.name)} public "
                f"ON own.{key}::VARCHAR = public.{key}::VARCHAR"
            )
    return query
