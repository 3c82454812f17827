"""A study's sources as Spark frames, whatever their form."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace

import pyarrow as pa
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import to_arrow_schema
from upath import UPath

from cohortsmith import sources
from cohortsmith.columns.codebook import Codebook
from cohortsmith.errors import StudyError, did_you_mean, without_values
from cohortsmith.preparation.delta import has_files
from cohortsmith.preparation.places import named_for, read_files
from cohortsmith.preparation.values import named
from cohortsmith.sources import Expected
from cohortsmith.study.sources import Catalog, Files, Query


@dataclass(frozen=True)
class Opened:
    rows: DataFrame
    schema: pa.Schema
    """The source's own types and order, under the study's spelling of each name."""
    format: str
    codebook: Codebook


def open_source(
    spark: SparkSession,
    source: Files | Query | Catalog,
    wanted: Mapping[str, Expected],
    conditions: Iterable[str],
    scratch: UPath,
    key: str,
    useful: Callable[[str], bool] = lambda _: False,
) -> Opened:
    """The wanted columns, any that the SQL conditions mention, and any others with a `useful` name."""
    if isinstance(source, Files):
        names = sources.column_names(source, key)
        spelling = _spelling(names, wanted, conditions, useful)
        expected = {theirs: wanted.get(ours, Expected(key)) for theirs, ours in spelling.items()}
        staged = sources.stage(source, expected, scratch, key)
        opened = Opened(read_files(spark, staged.files), staged.schema, staged.format, staged.codebook)
    else:
        opened = _run(spark, source, wanted, scratch, key)
        for name, own in wanted.items():
            if own.form_of and name not in opened.schema.names:
                raise StudyError(own.key, f"this is read from a file as two columns. Select `{name}` too.")
        spelling = _spelling(opened.schema.names, wanted, conditions, useful)
    columns = []
    for theirs, ours in spelling.items():
        column = named(theirs)
        if not isinstance(source, Files) and ours in wanted and wanted[ours].missing:
            column = F.when(~column.cast("string").isin(*wanted[ours].missing), column)
        columns.append(column.alias(ours))
    schema = pa.schema(
        [(spelling[field.name], field.type) for field in opened.schema if field.name in spelling]
    )
    return Opened(opened.rows.select(*columns), schema, opened.format, opened.codebook)


@contextmanager
def sql_of(key: str) -> Iterator[None]:
    """Blame a key for SQL that Spark cannot make sense of. For analysis only, which sees no rows."""
    try:
        yield
    except PySparkException as error:
        reason = str(error).strip().split("\n")[0].rstrip(".;")[:300]
        raise StudyError(key, f"Spark cannot run this: {reason}.") from None


@contextmanager
def rows_of(key: str) -> Iterator[None]:
    """Blame a key for SQL that fails on some row, whose values Spark would quote."""
    try:
        yield
    except PySparkException as error:
        way_out = "Where a value may not fit, use try_cast, try_divide or try_to_timestamp."
        raise StudyError(key, f"its SQL fails on some rows: {without_values(error)}. {way_out}") from None


def mentions(sql: str, name: str) -> bool:
    return bool(re.search(rf"(?<!\w){re.escape(name)}(?!\w)", sql, re.IGNORECASE))


def _run(
    spark: SparkSession, source: Query | Catalog, wanted: Mapping[str, Expected], scratch: UPath, key: str
) -> Opened:
    formats, codebooks = [], []
    if isinstance(source, Query):
        ours = {name.lower(): expected for name, expected in wanted.items()}
        for number, (view, files) in enumerate(source.files.items()):
            place = f"{key}.files.{view}"
            names = sources.column_names(files, place)
            used = [name for name in names if "*" in source.sql or mentions(source.sql, name)] or names[:1]
            hints = {name: _hint(ours.get(name.lower(), Expected(place)), name, source) for name in used}
            lowered = set(map(str.lower, used))
            hints |= {name: own for name, own in wanted.items() if (own.form_of or "").lower() in lowered}
            staged = sources.stage(files, hints, scratch / str(number), place)
            read_files(spark, staged.files).createOrReplaceTempView(view)
            formats.append(staged.format)
            codebooks.append(staged.codebook)
    with sql_of(key):
        rows = spark.sql(source.sql) if isinstance(source, Query) else spark.table(source.table)
        schema = to_arrow_schema(rows.schema)
    if isinstance(source, Query):
        # The next table's query may give these views' names to other files.
        with rows_of(key):
            rows.write.parquet(named_for(spark, scratch / "result"))
        if has_files(rows, scratch / "result"):
            rows = read_files(spark, [scratch / "result"])
        else:
            rows = spark.createDataFrame([], rows.schema)
    return Opened(rows, schema, next(iter(formats), "parquet"), Codebook.merged(codebooks))


def match_names(wanted: Mapping[str, Expected], names: list[str]) -> dict[str, str]:
    """The study's name for each of the source's. Letter case matters only where it tells two apart."""
    spelling = {}
    for ours, expected in wanted.items():
        if expected.form_of:
            spelling[ours] = ours
            continue
        alike = [ours] if ours in names else [name for name in names if name.lower() == ours.lower()]
        if len(alike) != 1:
            raise StudyError(expected.key, f'the source has no column "{ours}".{did_you_mean(ours, names)}')
        spelling[alike[0]] = ours
    return spelling


def _hint(expected: Expected, name: str, query: Query) -> Expected:
    """How to read a file's column that is named as one of the query's. The query may type it itself."""
    if (
        expected.kind in ("key", "category")
        or expected.format
        or expected.has_form
        or not mentions(query.sql, name)
    ):
        return expected
    return replace(expected, kind="any")


def _spelling(
    names: list[str], wanted: Mapping[str, Expected], conditions: Iterable[str], useful: Callable[[str], bool]
) -> dict[str, str]:
    sql, taken, counts = "\n".join(conditions), set(map(str.lower, wanted)), Counter(map(str.lower, names))
    extra = [n for n in names if mentions(sql, n) or (useful(n) and counts[n.lower()] == 1)]
    return match_names(wanted, names) | {name: name for name in extra if name.lower() not in taken}
