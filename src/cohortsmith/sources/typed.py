"""Parquet files, Delta tables and tables in memory, as batches."""

from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.parquet as pq
from upath import UPath

BATCH_ROWS = 1 << 17


class ParquetFile:
    def __init__(self, file: UPath, root: UPath) -> None:
        self.file = file
        with self._open() as stored:
            self.stored, self.rows = stored.schema_arrow, stored.metadata.num_rows
            # Engines disagree on the zone and range of these legacy timestamps.
            self.has_int96 = any(column.physical_type == "INT96" for column in stored.schema)
        folders = () if file == root else file.relative_to(root).parts[:-1]
        pairs = (unquote(folder).split("=", 1) for folder in folders if "=" in folder)
        self.partition = {name: value for name, value in pairs if name not in self.stored.names}
        self.schema = pa.schema([*self.stored, *(pa.field(name, pa.string()) for name in self.partition)])

    def _open(self) -> pq.ParquetFile:
        source = str(self.file) if isinstance(self.file, Path) else self.file.open("rb")
        return pq.ParquetFile(
            source, coerce_int96_timestamp_unit="us", pre_buffer=False, page_checksum_verification=True
        )

    def batches(self, columns: list[str]) -> Iterator[pa.RecordBatch]:
        with self._open() as stored:
            for batch in stored.iter_batches(
                BATCH_ROWS, columns=[c for c in columns if c not in self.partition]
            ):
                for name, value in self.partition.items():
                    scalar = pa.scalar(None if value == "__HIVE_DEFAULT_PARTITION__" else value, pa.string())
                    batch = batch.append_column(name, pa.repeat(scalar, len(batch)))
                yield batch.select(columns)


class DeltaSource:
    def __init__(self, folder: UPath) -> None:
        from deltalake import DeltaTable

        self.file, self._table = folder, DeltaTable(str(folder))
        self.schema = pa.schema(self._table.schema().to_arrow())

    def batches(self, columns: list[str]) -> Iterator[pa.RecordBatch]:
        """Through delta-rs's own engine, which honours deletion vectors and renamed columns."""
        from deltalake import QueryBuilder

        from cohortsmith.storage.sql import quoted

        query = QueryBuilder().register("source", self._table)
        yield from pa.RecordBatchReader.from_stream(
            query.execute(f"SELECT {', '.join(map(quoted, columns))} FROM source")
        )


class MemoryTable:
    def __init__(self, name: UPath, rows: pa.Table) -> None:
        self.file, self._rows, self.schema = name, rows, rows.schema

    def batches(self, columns: list[str]) -> Iterator[pa.RecordBatch]:
        yield from self._rows.select(columns).to_batches()
