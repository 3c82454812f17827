"""Which table lists the subjects, and how the others refer to it and to each other."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cohortsmith.columns import names
from cohortsmith.drafting.profiles import Column, Table
from cohortsmith.errors import CohortsmithError, did_you_mean

LEAST_IDS, FEW_SITES = 20, 200


@dataclass(frozen=True)
class Key:
    table: Table
    column: Column
    references: dict[Table, Column]
    """The column by which each other table refers to it."""
    scope: tuple[str, ...] = ()
    """The other columns of a composite key."""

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
        keys += [
            key for table in tables for column in table.columns if (key := _unnamed(table, column, tables))
        ]

    def merit(key: Key) -> tuple[float, ...]:
        people = names.PEOPLE(key.table.name)
        personal = names.PERSON_ID(key.column.name) or (people and key.column.name.lower() == "id")
        most = max(column.distinct for column in (key.column, *key.references.values()))
        complete = key.column.distinct >= 0.8 * most
        links, repeats = len(key.references), round(key.column.distinct / key.table.rows, 2)
        named = names.SUBJECT_ID(key.column.name) and not key.column.is_unique and not links
        return (
            personal and key.is_central(tables),
            not _has_owner(key.table, tables),
            links,
            personal,
            named,
            complete,
            people,
            key.column.is_key and not key.column.refers_to and key.column.distinct,
            repeats,
            -key.table.rows * bool(links),
        )

    return max(keys, key=merit, default=None)


def _has_owner(table: Table, tables: list[Table]) -> bool:
    """Whether a declared key ties its rows to a table too long to be one of sites or codes."""
    owners = {column.refers_to[0] for column in table.columns if column.refers_to} - {table.name}
    return any(own.name in owners and own.rows > min(FEW_SITES, table.rows / 20) for own in tables)


def visit_keys(tables: list[Table], taken: set[Column]) -> list[Key]:
    """Each table's own key, where another table refers to it. Visits come before what belongs to them."""
    keys: list[Key] = []
    for table in sorted(tables, key=lambda table: table.rows):
        unique = [c for c in table.columns if c not in taken and _may_be_id(c) and c.is_unique]
        later = [other for other in tables if other not in [key.table for key in keys]]
        found = [key for column in unique if (key := _mostly_found(_key(table, column, later))).references]
        keys += [max(found, key=lambda key: len(key.references))] if found else []
    return keys


def composite_keys(ids: dict[Table, Column]) -> list[Key]:
    """Counters such as a visit's number: keys only with the subject's id, and any counters above."""
    keys: list[Key] = []
    for table in sorted(ids, key=lambda table: table.rows):
        above = max(
            (key for key in keys if table in key.references), key=lambda key: len(key.scope), default=None
        )
        scope = (*above.scope, above.column.name) if above else (ids[table].name,)
        for column in table.columns:
            if (
                column.is_whole
                and column.filled == 1
                and column.name not in scope
                and (column.is_key or names.ID(column.name) or names.SEQUENCE(column.name))
            ):
                own = _tuples(table, (*scope, column.name))
                if (
                    own is None
                    or column.is_unique
                    or len(own.unique()) < 0.99 * table.rows
                    or not _counts(table, scope, column)
                ):
                    continue
                others = (
                    other for other in ids if other is not table and other not in [key.table for key in keys]
                )
                references = {
                    other: reference
                    for other in others
                    if (reference := other.get(column.name))
                    and (theirs := _tuples(other, (*scope, column.name))) is not None
                    and pc.is_in(theirs, own).true_count >= (0.95 if table.is_whole else 0.05) * other.rows
                }
                if references:
                    keys.append(Key(table, column, references, scope))
                    break
    return keys


def _tuples(table: Table, columns: tuple[str, ...]) -> pa.Array | None:
    found = [column.keys for name in columns if (column := table.get(name))]
    return pc.binary_join_element_wise(*found, " ") if len(found) == len(columns) else None


def _counts(table: Table, scope: tuple[str, ...], column: Column) -> bool:
    """Whether it runs 1, 2, 3 within its scope, so that to count afresh loses nothing."""
    groups = pa.table({"scope": _tuples(table, scope), "value": column.numbers})
    found = groups.group_by("scope").aggregate([("value", "max"), ("value", "count")])
    return bool(np.mean(found["value_max"].to_numpy() == found["value_count"].to_numpy()) >= 0.95)


def _unnamed(table: Table, column: Column, tables: list[Table]) -> Key | None:
    """Whatever its name, a unique column is an id if other tables hold just its values under that name."""
    countable = column.kind == "text" or column.is_whole
    if names.ID(column.name) or not (countable and column.distinct == table.rows > LEAST_IDS):
        return None
    others = {other: own for other in tables if other is not table and (own := other.get(column.name))}
    references = {
        other: own
        for other, own in others.items()
        if own.distinct > LEAST_IDS and _found(own, column) > (0.95 if table.is_whole else 0.05)
    }
    return Key(table, column, references) if references else None


def _mostly_found(key: Key) -> Key:
    """Two tables that each refer to a missing third share only some of its keys."""
    found = {
        table: own
        for table, own in key.references.items()
        if not (key.table.is_whole and own.present)
        or _found(own, key.column) > 0.5
        or _is_named_for(own, key.table)
    }
    return replace(key, references=found)


def _is_named_for(column: Column, table: Table) -> bool:
    return table.name.rstrip("s").split("_")[0][:4] in column.name.lower()


def _may_be_id(column: Column) -> bool:
    countable = column.kind == "text" or column.is_whole
    return countable and column.filled > 0.9 and (column.is_key or names.ID(column.name))


def _key(table: Table, column: Column, tables: list[Table]) -> Key:
    found = {other: _reference(table, column, other) for other in tables if other is not table}
    return Key(table, column, {other: reference for other, reference in found.items() if reference})


def _reference(table: Table, key: Column, other: Table) -> Column | None:
    """A declared key, a column named for the table (patient_id, for patients.id), or one named as its key."""
    if declared := [column for column in other.columns if column.refers_to == (table.name, key.name)]:
        return declared[0]
    own, stem = "".join(names.words_of(key.name)), table.name.rstrip("s").replace("_", "")
    spelt = {"".join(names.words_of(column.name)): column for column in other.columns}
    bare = own in ("id", "key")
    personal = names.PERSON_ID(key.name) or (bare and names.PEOPLE(table.name))
    likely = [spelt.get(stem + own), spelt.get(stem)] if bare else [spelt.get(own)]
    likely += [column for column in other.columns if personal and names.PERSON_ID(column.name)]
    for column in likely:
        if (
            column
            and not column.refers_to
            and column.kind in ("text", "number", "empty")
            and _overlaps(column, key, table)
        ):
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
