"""Copies of a study's database tables, as the files that the rest of a command reads."""

import json
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from functools import cache
from itertools import groupby

import pyarrow as pa
import pyarrow.parquet as pq
from upath import UPath

from cohortsmith import progress
from cohortsmith.columns.persons import may_name_person
from cohortsmith.sources.conversion import cast
from cohortsmith.sources.databases import snapshot
from cohortsmith.sources.typed import ParquetFile
from cohortsmith.storage import sql
from cohortsmith.storage.files import move
from cohortsmith.study import Study
from cohortsmith.study.sources import Database, Files


def copy_databases(study: Study, folder: UPath) -> tuple[Study, dict[str, list[object]]]:
    """The study of the copies, and each copy's signature. A database's tables come from one snapshot."""
    named, signatures = json.dumps(study.model_dump(), default=str).lower(), dict[str, list[object]]()
    with ExitStack() as stack:
        keys = {source.database: key for key, source in study.sources.items() if isinstance(source, Database)}
        snapshot_of = cache(lambda url: stack.enter_context(snapshot(url, f"{keys[url]}.database")))

        def copy(source: Files, key: str) -> Files:
            if not isinstance(source, Database):
                return source

            def is_wanted(name: str) -> bool:
                if key.startswith("lookups.") or ".files." in key:
                    return True
                return json.dumps(name)[1:-1].lower() in named or (
                    key == "subjects.source" and may_name_person(name)
                )

            file = folder / f"{key}.parquet"
            with progress.bar(f"Reading {source.table or key}", None) as advance:
                write_batches(snapshot_of(source.database).batches(source, key, is_wanted), file, advance)
            signatures[str(file)] = _signature(file)
            return Files(path=str(file), missing=source.missing, decimal=source.decimal)

        return study.with_sources(copy), signatures


def write_batches(batches: Iterable[pa.Table], file: UPath, advance: Callable[[int], object]) -> None:
    """Types show only in values, so a late batch may widen them, and the earlier ones are written again."""
    file.parent.mkdir(parents=True, exist_ok=True)
    parts, schemas = list[UPath](), list[pa.Schema]()

    def widest(batch: pa.Table) -> pa.Schema:
        schemas.append(common_schema([*schemas[-1:], batch.schema]))
        advance(len(batch))
        return schemas[-1]

    def write(own: Iterable[pa.Table], schema: pa.Schema, into: UPath) -> None:
        with into.open("wb") as stream, pq.ParquetWriter(stream, schema) as writer:
            for batch in own:
                writer.write_table(conformed(batch, schema))

    for schema, run in groupby(batches, widest):
        parts.append(file.with_name(f"{file.name}.{len(parts)}"))
        write(run, schema, parts[-1])
    filled = [own for part in parts if (own := ParquetFile(part, part)).rows]
    if len(filled) > 1:
        write(
            (pa.table(batch) for own in filled for batch in own.batches(own.schema.names)), schemas[-1], file
        )
    else:
        move(parts.pop(), file)
    for part in parts:
        part.unlink()


def common_schema(schemas: Sequence[pa.Schema]) -> pa.Schema:
    """Text, for a column whose types have nothing else in common."""

    def common(*fields: pa.Field) -> pa.Field:
        try:
            return pa.unify_schemas([pa.schema([own]) for own in fields], promote_options="permissive").field(
                0
            )
        except pa.ArrowException:
            return fields[0].with_type(pa.string())

    return pa.schema(map(common, *schemas, strict=True))


def conformed(batch: pa.Table, schema: pa.Schema) -> pa.Table:
    columns = (column.combine_chunks() for column in batch.columns)
    return pa.table(list(map(cast, columns, schema.types, strict=True)), schema=schema)


def _signature(file: UPath) -> list[object]:
    """The same in whatever order the database gave the rows."""
    with sql.connect(file.parent, files=[str(file)]) as database:
        sums = database.execute(
            "SELECT sum(hash(own)) FROM read_parquet(?, hive_partitioning = false) own", [str(file)]
        )
        return [str(ParquetFile(file, file).schema), sums.fetchall()]
