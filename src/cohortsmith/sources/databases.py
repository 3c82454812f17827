"""Databases, through SQLAlchemy: read only, from one snapshot, and a batch at a time."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote

import pyarrow as pa
import sqlalchemy as sa

from cohortsmith.errors import StudyError, did_you_mean, without_values
from cohortsmith.study.base import filled
from cohortsmith.study.sources import PASSWORD, Database

BATCH_CELLS = 500_000
MOST_SCALE = 18  # Decimals beyond it come from division, and are no exact amounts.
_MYSQL = [
    "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ",
    "START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY",
]
SNAPSHOTS = {
    "postgresql": ["SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY"],
    "mysql": _MYSQL,
    "mariadb": _MYSQL,
    "oracle": ["SET TRANSACTION READ ONLY"],
    "mssql": [
        "IF (SELECT snapshot_isolation_state FROM sys.databases WHERE name = DB_NAME()) = 1 "
        "BEGIN IF @@TRANCOUNT > 0 ROLLBACK; SET TRANSACTION ISOLATION LEVEL SNAPSHOT; BEGIN TRANSACTION END"
    ],
    "sqlite": ["PRAGMA query_only = ON", "BEGIN"],
}
# For a URL that names none. Each installs from a wheel, with no client library to set up.
DRIVERS = {
    "postgresql": "psycopg",
    "mysql": "pymysql",
    "mariadb": "pymysql",
    "oracle": "oracledb",
    "mssql": "pymssql",
}


@dataclass(frozen=True)
class Keys:
    """Those that a table declares."""

    primary: list[str]
    foreign: dict[str, tuple[str, str]]
    """By column: the table and column that it refers to."""


@dataclass(frozen=True)
class Snapshot:
    connection: sa.Connection

    def tables(self) -> list[str]:
        """Those of the default schema."""
        inspector = sa.inspect(self.connection)
        return sorted(inspector.get_table_names() or inspector.get_view_names())

    def keys(self, table: str) -> Keys:
        inspector = sa.inspect(self.connection)
        foreign = {
            own: (key["referred_table"], theirs)
            for key in inspector.get_foreign_keys(table)
            for own, theirs in zip(key["constrained_columns"], key["referred_columns"], strict=True)
        }
        return Keys(inspector.get_pk_constraint(table)["constrained_columns"], foreign)

    def batches(
        self, source: Database, key: str, wanted: Callable[[str], bool] = bool, cells: int | None = None
    ) -> Iterator[pa.Table]:
        """At least one. A table's columns that are not wanted stay in the database, and come back empty."""
        streaming = self.connection.execution_options(stream_results=True, no_parameters=True)
        try:
            query = self._select(source.table, key, wanted, cells) if source.table else source.sql
            with streaming.exec_driver_sql(query or "") as result:
                names = list(result.keys())
                yield pa.table([pa.nulls(0)] * len(names), names)
                for rows in result.partitions(BATCH_CELLS // len(names) + 1):
                    yield pa.table(list(map(_array, zip(*rows, strict=True))), names)
        except sa.exc.DBAPIError as error:
            lost = "the connection to the database was lost. Nothing was changed, so run again."
            cause = f"the database cannot give these rows: {without_values(_driver_error(error))}."
            raise StudyError(key, lost if error.connection_invalidated else cause) from None

    def _select(self, table: str, key: str, wanted: Callable[[str], bool], cells: int | None) -> str:
        inspector = sa.inspect(self.connection)
        schema, _, name = ("", "", table) if inspector.has_table(table) else table.rpartition(".")
        if not inspector.has_table(name, schema or None):
            raise StudyError(key, f'the database has no table "{table}".{did_you_mean(table, self.tables())}')
        names = [column["name"] for column in inspector.get_columns(name, schema or None)]
        columns = (sa.column(own) if wanted(own) else sa.null().label(own) for own in names)
        query = sa.select(*columns).select_from(sa.table(name, schema=schema or None))
        limited = query.limit(cells and cells // len(names) + 1)
        text = str(limited.compile(self.connection, compile_kwargs={"literal_binds": True}))
        return text.replace("%%", "%") if self.connection.dialect.paramstyle.endswith("format") else text


@contextmanager
def snapshot(template: str, key: str) -> Iterator[Snapshot]:
    """One transaction, which is never committed."""
    url = _url(template, key)
    try:
        connection = sa.create_engine(url, poolclass=sa.NullPool, hide_parameters=True).connect()
    except (ImportError, sa.exc.NoSuchModuleError) as error:
        raise StudyError(key, f"its driver is not installed ({error}). Install it with pip.") from None
    except sa.exc.DBAPIError as error:
        reason = str(_driver_error(error)).strip().splitlines()[0].replace(url.password or "\0", "***")
        raise StudyError(key, f"cannot connect to the database: {reason}") from None
    with connection:
        for statement in SNAPSHOTS.get(connection.dialect.name, ()):
            connection.exec_driver_sql(statement)
        yield Snapshot(connection)


def _url(template: str, key: str) -> sa.URL:
    try:
        escaped = PASSWORD.sub(
            lambda m: (m[1] or m[3]) + quote(filled(m[2] or m[4], os.environ), safe=""), template
        )
        text = filled(escaped, os.environ)
    except ValueError as error:
        raise StudyError(key, str(error)) from None
    try:
        url = sa.make_url(text)
    except sa.exc.ArgumentError, ValueError:
        raise StudyError(key, "is not a URL like postgresql://me:${PASSWORD}@host/name.") from None
    if url.get_backend_name() == "sqlite" and not Path(url.database or "").is_file():  # It would be created.
        raise StudyError(key, f"{url.database} does not exist.")
    driver = DRIVERS.get(url.drivername)
    return url.set(drivername=f"{url.drivername}+{driver}") if driver else url


def _driver_error(error: sa.exc.DBAPIError) -> BaseException:
    """MySQL's start with a number."""
    return Exception(error.orig.args[-1]) if error.orig and error.orig.args else error


def _array(cells: tuple[Any, ...]) -> pa.Array:
    try:
        values = pa.array(cells, from_pandas=True)
    except pa.ArrowException, TypeError, OverflowError:  # SQLite lets a column mix numbers and text.
        return pa.array([None if cell is None else str(cell) for cell in cells], pa.string())
    if pa.types.is_decimal(dtype := values.type):
        is_exact = dtype.scale <= MOST_SCALE and dtype.precision - dtype.scale <= 20
        return values.cast(pa.decimal128(20 + dtype.scale, dtype.scale) if is_exact else pa.float64())
    return values.cast(pa.timestamp("us", "UTC")) if getattr(dtype, "tz", None) else values
