"""Linked tables in memory, and SQL on their rows that can read parents, subjects, histories and children."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import duckdb
import numpy as np
import pyarrow as pa

from cohortsmith.columns.arrays import Ints
from cohortsmith.columns.typed import from_doubles, is_number
from cohortsmith.errors import StudyError
from cohortsmith.rules.parsing import ROW, SUBJECT, VISIT, WINDOWS, reads
from cohortsmith.storage import sql
from cohortsmith.study import SUBJECTS, Study

NO_ROW = -1


@dataclass(frozen=True)
class Linked:
    """A table's rows, in order of subject and time."""

    rows: pa.Table
    subject: Ints
    """Rising numbers that each subject has in every table."""
    visit: Ints
    """Each row's place in its parent's table, or `NO_ROW`."""

    def __len__(self) -> int:
        return len(self.subject)

    @cached_property
    def previous(self) -> Ints:
        """The subject's row before each."""
        return np.where(
            np.diff(self.subject, prepend=self.subject[:1] - 1) == 0, np.arange(len(self)) - 1, NO_ROW
        )


class Scope:
    def __init__(self, study: Study, tables: Mapping[str, Linked]) -> None:
        self.study, self.tables = study, dict(tables)

    @cached_property
    def _database(self) -> duckdb.DuckDBPyConnection:
        return sql.connect(memory="4GB")

    def rows_above(self, name: str, ancestor: str) -> Ints:
        """Each row's place in an ancestor's table."""
        own, parent = self.tables[name], self.study.parent_of(name)
        if ancestor == SUBJECTS:
            return np.searchsorted(self.tables[SUBJECTS].subject, own.subject)
        assert parent
        return (
            own.visit
            if ancestor == parent
            else np.append(self.rows_above(parent, ancestor), NO_ROW)[own.visit]
        )

    def select(self, name: str, expressions: Sequence[str], key: str) -> list[pa.Array]:
        """Each expression's value for each of a table's rows. `key` is their place in the study."""
        own, database = self._with_relatives(name, expressions), self._database
        for table in self.tables:
            if any(table.lower() in reads(each).tables for each in expressions):
                database.register(table, _widened(self.tables[table].rows))
        database.register("own", own)
        selected = ", ".join(f"({each}\n) AS value{place}" for place, each in enumerate(expressions))
        try:  # A window or a subquery returns the rows in an order of its own.
            query = f"SELECT {selected} FROM own AS {sql.quoted(name)} {WINDOWS} ORDER BY {sql.quoted(ROW)}"
            values = database.sql(query).to_arrow_table()
        except duckdb.PermissionException:
            raise StudyError(key, "may read the study's tables, but no file.") from None
        except (duckdb.Error, pa.ArrowException) as error:
            if ROW in str(error).splitlines()[0]:
                raise StudyError(key, "must give one value for each row, so it cannot aggregate.") from None
            raise StudyError(key, f"cannot be computed: {str(error).splitlines()[0]}") from None
        if values.shape != (len(own), len(expressions)):
            raise StudyError(key, "must give one value for each row.")
        return [column.combine_chunks() for column in values.columns]

    def broken(self, name: str, conditions: Sequence[str], key: str = "") -> np.ndarray:
        """[rows, conditions]. As in SQL's CHECK, a condition that is unknown is not broken."""
        key = key or f"{self.study.key_of(name)}.rules"
        results = self.select(name, conditions, key) if conditions else []
        if not all(pa.types.is_boolean(each.type) for each in results):
            raise StudyError(key, "must be a condition that is true or false, such as age >= 18.")
        kept = [each.fill_null(True).to_numpy(zero_copy_only=False) for each in results]
        return ~np.array(kept, dtype=bool).reshape(len(kept), len(self.tables[name])).T

    def derive(self, formulas: Mapping[tuple[str, str], str]) -> None:
        """Fill in each table's column, in turn."""
        for (name, column), formula in formulas.items():
            rows, key = self.tables[name].rows, f"{self.study.key_of(name)}.columns.{column}.derive"
            try:
                values = _typed(self.select(name, [formula], key)[0], rows.schema.field(column).type)
            except pa.ArrowException as error:
                raise StudyError(key, f"cannot be computed: {str(error).splitlines()[0]}") from None
            rows = rows.set_column(rows.column_names.index(column), column, values)
            self.tables[name] = replace(self.tables[name], rows=rows)

    def _with_relatives(self, name: str, expressions: Sequence[str]) -> pa.Table:
        """With a struct for each other row that the expressions read."""
        own, ancestors = self.tables[name], self.study.ancestors(name)
        rows, read = _widened(own.rows), {column for each in expressions for column in reads(each).columns}
        relatives = {table.lower(): table for table in ancestors} | {"previous": name}
        relatives |= {"parent": ancestors[0]} if ancestors else {}
        for qualifier in relatives.keys() & {qualifier for qualifier, _ in read}:
            theirs = self.tables[relatives[qualifier]].rows
            wanted = [column for column in theirs.column_names if (qualifier, column.lower()) in read]
            places = own.previous if qualifier == "previous" else self.rows_above(name, relatives[qualifier])
            taken = _widened(theirs.select(wanted or [0])).take(pa.array(places, mask=places == NO_ROW))
            rows = rows.append_column(
                qualifier,
                pa.StructArray.from_arrays([c.combine_chunks() for c in taken.columns], taken.column_names),
            )
        for column, values in {ROW: np.arange(len(own)), SUBJECT: own.subject, VISIT: own.visit}.items():
            rows = rows.append_column(column, [values])
        return rows


def _widened(rows: pa.Table) -> pa.Table:
    """Sums of narrow integers would overflow."""
    for place, field in enumerate(rows.schema):
        if pa.types.is_integer(field.type) and field.type.bit_width < 64:
            rows = rows.set_column(place, field.name, rows[place].cast(pa.int64()))
    return rows


def _typed(values: pa.Array, dtype: pa.DataType) -> pa.Array:
    """In the source's type, where a number that has no room is an error."""
    if pa.types.is_null(dtype):
        return values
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
