"""What is added after synthesis: derived columns and public lookups."""

from collections.abc import Mapping
from dataclasses import dataclass
from graphlib import TopologicalSorter
from typing import Self

import duckdb
import numpy as np
import pyarrow as pa

from cohortsmith import sources
from cohortsmith.columns.layout import Layout
from cohortsmith.columns.typed import from_doubles, is_number, is_text
from cohortsmith.errors import StudyError, did_you_mean
from cohortsmith.generation.shaping import Shaped
from cohortsmith.generation.standards.meds import meds_tables
from cohortsmith.generation.standards.omop import omop_tables
from cohortsmith.sources import Expected
from cohortsmith.storage import sql
from cohortsmith.storage.formulas import reads
from cohortsmith.storage.lookups import LookupTable
from cohortsmith.study import SUBJECTS, Study
from cohortsmith.study.checks import refuse_cycle
from cohortsmith.study.columns import Derive

PLACE = "(row number)"


@dataclass(frozen=True)
class Finisher:
    study: Study
    layout: Layout
    lookups: tuple[LookupTable, ...]

    @classmethod
    def open(cls, study: Study, layout: Layout) -> Self:
        """Read the lookups, and try every formula on empty tables so that a mistake shows at once."""
        finisher = cls(study, layout, tuple(_read_lookup(study, layout, name) for name in study.lookups))
        nobody = np.empty(0, dtype=np.int64)
        empty = {name: Shaped(table.schema_.empty_table(), nobody) for name, table in layout.tables.items()}
        finisher.standardize(finisher.finish(empty))
        return finisher

    def finish(self, shaped: Mapping[str, Shaped]) -> dict[str, pa.Table]:
        tables: dict[str, pa.Table] = {}
        for name, table in shaped.items():
            rows = table.rows
            for column, formula in self._formulas(name).items():
                subjects = tables.get(SUBJECTS, rows).take(
                    np.searchsorted(shaped[SUBJECTS].subject, table.subject)
                )
                values = compute(
                    formula, rows, subjects, rows.schema.field(column).type, self._key(name, column)
                )
                rows = rows.set_column(rows.column_names.index(column), column, values)
            tables[name] = rows
        return {name: self._with_lookups(name, rows) for name, rows in tables.items()}

    def check_by_subject(self, limit: int) -> None:
        """Refuse a formula that reads other subjects' rows, for tables that are finished a part at a time."""
        for name in self.layout.tables:
            structure = self.study.structure(name)
            ids = {structure[role].lower() for role in ("id", "key") if role in structure}
            ids |= {column.lower() for column in (structure.get("parent"), self.study.subjects.id) if column}
            for column, formula in self._formulas(name).items():
                if not all(ids & partition for partition in reads(formula, name).partitions):
                    cause = f"reads other subjects' rows, which works only up to {limit:,} rows in all."
                    raise StudyError(self._key(name, column), f"{cause} Partition it by the subject's id.")

    def standardize(self, tables: Mapping[str, pa.Table]) -> dict[str, pa.Table]:
        """The tables of the study's data standard, if it names one."""
        if not (standard := self.study.standard):
            return {}
        try:
            return {"omop": omop_tables, "meds": meds_tables}[standard](tables)
        except (duckdb.Error, pa.ArrowException, KeyError) as error:
            reason = str(error).splitlines()[0]
            cause = f"the tables lack what {standard.upper()} needs ({reason})."
            raise StudyError(
                "standard", f"{cause} Keep the columns that `cohortsmith init` drafts."
            ) from None

    def _formulas(self, name: str) -> dict[str, str]:
        """By column, each after those that it reads."""
        columns = self.study.tables[name].columns
        formulas = {column: own.derive for column, own in columns.items() if isinstance(own, Derive)}
        needs = {
            column: [
                other for other in formulas if other != column and other.lower() in reads(sql, name).columns
            ]
            for column, sql in formulas.items()
        }
        refuse_cycle(f"{self.study.key_of(name)}.columns", needs, "`derive`")
        return {column: formulas[column] for column in TopologicalSorter(needs).static_order()}

    def _key(self, name: str, column: str) -> str:
        return f"{self.study.key_of(name)}.columns.{column}.derive"

    def _with_lookups(self, name: str, rows: pa.Table) -> pa.Table:
        for lookup in self.lookups:
            if added := lookup.adds_to(self.layout.tables[name]):
                public = lookup.rows.take(lookup.find(rows[lookup.key]))
                for column in added:
                    rows = rows.append_column(column, public[column])
        return rows


def compute(formula: str, rows: pa.Table, subjects: pa.Table, dtype: pa.DataType, key: str) -> pa.Array:
    own = rows.append_column(SUBJECTS, subjects.to_struct_array()).append_column(
        PLACE, [np.arange(len(rows))]
    )
    with sql.connect() as database:
        database.register("own", own)
        try:  # A window or a subquery returns the rows in an order of its own.
            query = f"SELECT ({formula}\n) FROM own ORDER BY {sql.quoted(PLACE)}"
            values = database.sql(query).to_arrow_table()[0].combine_chunks()
            if len(values) != len(rows):
                raise StudyError(key, "must give one value for each row.")
            return _typed(values, dtype)
        except duckdb.PermissionException:
            raise StudyError(key, "may read its table and `subjects`, but no file.") from None
        except (duckdb.Error, pa.ArrowException) as error:
            if PLACE in str(error).splitlines()[0]:
                raise StudyError(key, "must give one value for each row, so it cannot aggregate.") from None
            raise StudyError(key, f"cannot be computed: {str(error).splitlines()[0]}") from None


def _typed(values: pa.Array, dtype: pa.DataType) -> pa.Array:
    """In the source's type, where a number that has no room is an error."""
    if not is_number(dtype) or pa.types.is_temporal(values.type):
        return values.cast(dtype, safe=False)
    is_whole = pa.types.is_integer(values.type) or getattr(values.type, "scale", None) == 0
    if is_whole and pa.types.is_integer(dtype):  # Doubles would lose the last digits of a long one.
        return values.cast(dtype)
    doubles = values.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    doubles = np.where(np.isfinite(doubles), doubles, np.nan)
    if pa.types.is_integer(dtype) or pa.types.is_decimal(dtype):
        return pa.array(doubles.round(getattr(dtype, "scale", 0)), from_pandas=True).cast(dtype)
    return from_doubles(doubles, dtype)


def _read_lookup(study: Study, layout: Layout, name: str) -> LookupTable:
    lookup, key = study.lookups[name], f"lookups.{name}"
    fields = [field for table in layout.tables.values() for field in table.fields if field.name == lookup.key]
    if not fields or any(field.role in ("id", "key", "parent") for field in fields):
        raise StudyError(
            f"{key}.key", f'"{lookup.key}" must be a listed column of some table, and not an id or key.'
        )
    names = sources.column_names(lookup.source, f"{key}.source")
    wanted = {lookup.key: Expected(f"{key}.key", "category" if is_text(fields[0].dtype) else "any")}
    wanted |= {
        column: Expected(f"{key}.columns") for column in lookup.columns or names if column != lookup.key
    }
    for column, expected in wanted.items():
        if column not in names:
            raise StudyError(
                expected.key, f'the source has no column "{column}".{did_you_mean(column, names)}'
            )
    if study.subjects.id in wanted:
        raise StudyError(key, "has a column of subject ids, so it is not a public table.")
    rows = sources.read(lookup.source, f"{key}.source", wanted)
    rows = rows.filter(rows[lookup.key].is_valid())
    if len(rows[lookup.key].unique()) < len(rows):
        raise StudyError(f"{key}.key", f'"{lookup.key}" repeats, and a lookup needs one row for each value.')
    return LookupTable(name, lookup.key, rows)
