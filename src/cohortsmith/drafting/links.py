"""Which table lists the subjects, and how the others refer to it and to each other."""

from dataclasses import dataclass

import pyarrow.compute as pc

from cohortsmith.columns import names
from cohortsmith.drafting.profiles import Column, Table
from cohortsmith.errors import CohortsmithError, did_you_mean


@dataclass(frozen=True)
class Key:
    table: Table
    column: Column
    references: dict[Table, Column]
    """The column by which each other table refers to it."""

    def is_central(self, tables: list[Table]) -> bool:
        """Whether it groups rows, or else belongs to the main table."""
        largest = self.table.rows == max(table.rows for table in tables)
        return bool(self.references) or not self.column.is_unique or largest


def subject_key(tables: list[Table], named: str | None = None) -> Key | None:
    if named:
        keys = [_key(table, column, tables) for table in tables if (column := table.get(named))]
        if not keys:
            hint = did_you_mean(named, (column.name for table in tables for column in table.columns))
            raise CohortsmithError(f'--id: no table has a column "{named}".{hint}')
    else:
        keys = [_key(t, column, tables) for t in tables for column in t.columns if _may_be_id(column)]
        keys = [k for k in keys if k.references or k.column.is_unique or names.SUBJECT_ID(k.column.name)]

    def merit(key: Key) -> tuple[float, ...]:
        people = names.PEOPLE(key.table.name)
        personal = names.PERSON_ID(key.column.name) or (people and key.column.name.lower() == "id")
        most = max(column.distinct for column in (key.column, *key.references.values()))
        complete = key.column.distinct >= 0.8 * most
        links, repeats = len(key.references), round(key.column.distinct / key.table.rows, 2)
        named = names.SUBJECT_ID(key.column.name) and not key.column.is_unique and not links
        return (
            personal and key.is_central(tables),
            links,
            personal,
            named,
            complete,
            people,
            repeats,
            -key.table.rows * bool(links),
        )

    return max(keys, key=merit, default=None)


def visit_keys(tables: list[Table], taken: set[Column]) -> list[Key]:
    """Each table's own key, where another table refers to it. Visits come before what belongs to them."""
    keys: list[Key] = []
    for table in sorted(tables, key=lambda table: table.rows):
        unique = [c for c in table.columns if c not in taken and _may_be_id(c) and c.is_unique]
        later = [other for other in tables if other not in [key.table for key in keys]]
        found = [key for column in unique if (key := _key(table, column, later)).references]
        keys += [max(found, key=lambda key: len(key.references))] if found else []
    return keys


def _may_be_id(column: Column) -> bool:
    countable = column.kind == "text" or column.is_whole
    return countable and column.filled > 0.9 and names.ID(column.name)


def _key(table: Table, column: Column, tables: list[Table]) -> Key:
    found = {other: _reference(table, column, other) for other in tables if other is not table}
    return Key(table, column, {other: reference for other, reference in found.items() if reference})


def _reference(table: Table, key: Column, other: Table) -> Column | None:
    """A column named for the table (patient_id, for patients.id), or else named as its key."""
    own, stem = "".join(names.words_of(key.name)), table.name.rstrip("s").replace("_", "")
    spelt = {"".join(names.words_of(column.name)): column for column in other.columns}
    bare = own in ("id", "key")
    personal = names.PERSON_ID(key.name) or (bare and names.PEOPLE(table.name))
    likely = [spelt.get(stem + own), spelt.get(stem)] if bare else [spelt.get(own)]
    likely += [column for column in other.columns if personal and names.PERSON_ID(column.name)]
    for column in likely:
        if column and column.kind in ("text", "number", "empty") and _overlaps(column, key, table):
            return column
    # A plain `id` may be the other table's own key, which a few subjects' ids match by chance.
    column = spelt.get(own) if bare else None
    if column and _overlaps(column, key, table) and (not column.is_unique or _found(column, key) > 0.95):
        return column
    return None


def _overlaps(column: Column, key: Column, table: Table) -> bool:
    return not table.is_whole or not column.present or _found(column, key) > 0.01


def _found(column: Column, key: Column) -> float:
    return pc.is_in(column.keys.drop_null().unique(), key.keys).true_count / max(column.distinct, 1)
