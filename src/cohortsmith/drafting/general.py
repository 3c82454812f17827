"""The `subjects`, `events` and `lookups` of any extract."""

from typing import Any

import numpy as np

from cohortsmith.columns import names
from cohortsmith.columns.persons import person_columns
from cohortsmith.drafting import times
from cohortsmith.drafting.columns import Columns, entry
from cohortsmith.drafting.discovery import Extract
from cohortsmith.drafting.document import Block, Entry, query, spark_name
from cohortsmith.drafting.formulas import add_formulas, flat_rows, linked_rows
from cohortsmith.drafting.links import subject_key
from cohortsmith.drafting.profiles import Column, Table
from cohortsmith.drafting.structure import History, Structure
from cohortsmith.storage import sql
from cohortsmith.study import END, SUBJECTS
from cohortsmith.study.tables import FORM, WITH_FORMS

YEAR_START = "year_start"  # A column that a draft may add.
UNLINKED = "no id links it to the subjects."


def draft_tables(extract: Extract, id: str | None = None) -> Block:
    key, largest = subject_key(extract.tables, id), max(extract.tables, key=lambda table: table.rows)
    study = Block()
    if not key or not (id or key.is_central(extract.tables)):
        extract.skipped |= {table.name: UNLINKED for table in extract.tables if table is not largest}
        study.add(SUBJECTS, block := _flat(largest))
        add_formulas(study, flat_rows(largest), {SUBJECTS: block})
        return study
    structure, events, lookups = Structure(extract.tables, key), Block(), Block()
    study.add(SUBJECTS, _subjects(structure))
    for history in structure.histories:
        events.add(_name(history.table), _events(history, structure))
    for table in structure.unplaced:
        extract.skipped[table.name] = "it has no time or visit by which to place its rows among the others."
    for table in structure.unlinked:
        if lookup_key := _lookup_key(table, [structure.people, *structure.ids]):
            lookups.add(_name(table), {"source": table.source, "key": lookup_key.name})
        else:
            extract.skipped[table.name] = UNLINKED
    if events:
        study.add("events", events)
    histories = {_name(history.table): history for history in structure.histories}
    add_formulas(
        study, linked_rows(structure, histories), {entry.key: entry.value for entry in (study[0], *events)}
    )
    if lookups:
        study.add("lookups", lookups, "Public tables to add columns from, after synthesis.", off=True)
    return study


def _flat(table: Table) -> Block:
    block = Block()
    block.add("source", table.source, table.remark)
    block.add("id", "COLUMN", "No id was found. If there is one, run `init --id COLUMN`.", off=True)
    _add_person(block, table.columns)
    block.add("columns", columns := Columns(table.columns, None, None).block())
    _keep_weights(table, columns)
    return block


def _subjects(structure: Structure) -> Block:
    block, ids = Block(), structure.id
    timed = [(history.id, history.time) for history in structure.histories if history.id and history.time]
    ending = times.ending_of(structure.baseline, ids, timed, structure.calendar) if timed else None
    drafted = Columns([column for column in structure.baseline if column not in (ending or ())], ids, ids)
    columns = drafted.block()
    block.add("source", _joined_source(structure, columns), structure.people.remark)
    block.add("id", ids.name)
    _add_person(block, structure.baseline, np.unique(ids.classes, return_index=True)[1])
    if order := structure.subject_order():
        block.add("order", order.name, "A subject has several rows. Each column takes its first value.")
    if ending:
        time, status = ending
        ends = {"time": time.name, "status": status.name} if status else time.name
        block.add("ends", ends, "No event comes later.")
        if time.missing or time.remark or time.has_form:
            columns.insert(0, entry(time, {"type": "date" if structure.calendar else "number"}))
    block.add("columns", columns)
    _keep_weights(structure.people, columns)
    return block


def _keep_weights(table: Table, columns: Block) -> None:
    """Survey weights add up to a population, however many subjects are drawn."""
    for place, own in enumerate(columns):
        weight = table.get(own.key)
        if (
            weight
            and table.is_whole
            and own.value == "number"
            and not own.off
            and names.SURVEY_WEIGHT(own.key)
        ):
            name, total = sql.name(own.key), float(f"{np.nansum(weight.numbers):.6g}")
            columns[place] = Entry(
                own.key, {"derive": f"{name} / sum({name}) OVER () * {total:.15g}"}, "Keeps its total."
            )


def _joined_source(structure: Structure, columns: Block) -> Any:
    """The subjects' source, with any further baseline tables. Their columns are added to `columns`."""
    people, selected, joins = structure.people, "own.*", ""
    views = {f"more{number}": table for number, table in enumerate(structure.joined, 1)}
    for view, table in views.items():
        ids = structure.ids[table]
        taken = {name.lower() for name in (*(c.name for c in people.columns), *(e.key for e in columns))}
        added = [column for column in table.columns if column is not ids and column.name.lower() not in taken]
        columns.extend(Columns(added, ids, structure.id).block())
        drafted = {own.key: own.value for own in columns if isinstance(own.value, dict) and not own.off}
        forms = [c.name + FORM for c in added if drafted.get(c.name, {}).keys() & set(WITH_FORMS)]
        selected += "".join(f", {view}.{spark_name(name)}" for name in (*(c.name for c in added), *forms))
        joins += f"\nLEFT JOIN {view} ON {view}.{spark_name(ids.name)} = own.{spark_name(structure.id.name)}"
    return query(f"SELECT {selected}\nFROM own{joins}", {"own": people} | views) if views else people.source


def _add_person(block: Block, columns: list[Column], rows: np.ndarray | None = None) -> None:
    """From one of each subject's rows."""
    values = {column.name: column.values if rows is None else column.values.take(rows) for column in columns}
    if found := person_columns(values):
        remark = "Rows that share this are one person, for `min_subjects` and the holdout."
        block.add("person", found if len(found) > 1 else found[0], remark)


def _events(history: History, structure: Structure) -> Block:
    block, table = _placing(history, structure), history.table
    copied = structure.baseline if table is structure.people else []
    taken = (history.id, history.key, history.reference, history.time, history.year, history.order, *copied)
    inherited = history.parent.scope if history.parent else ()
    rest = [column for column in table.columns if column not in taken and column.name not in inherited]
    drafted = Columns(rest, history.id, structure.id, history.time, is_events=True, table=table.name)
    if where := drafted.rows_without_ids():
        block.add("where", where, "Those rows hold the subjects' ids.")
    if labels := history.year or (drafted.labels() if history.time else None):
        block.add("labels", labels.name)
    columns, left_out = drafted.block(omit=labels), Columns(copied, structure.id, structure.id).left_out
    for column in copied:
        if column not in left_out:
            columns.add(column.name, {"derive": f"{SUBJECTS}.{sql.name(column.name)}"})
    if columns:
        block.add("columns", columns)
    return block


def _placing(history: History, structure: Structure) -> Block:
    """The keys that say whose an event is, and when."""
    block, parent, reference = Block(), history.parent, history.reference
    block.add("source", _event_source(history, structure), history.table.remark)
    ids = history.id or (parent and structure.ids[parent.table])
    if ids and ids.name != structure.id.name:
        block.add("id", ids.name)
    if history.key:
        block.add("key", [*history.scope, history.key.name] if history.scope else history.key.name)
    if parent and reference:
        visits, alike = _name(parent.table), reference.name == parent.column.name
        block.add("parent", visits if alike else {"table": visits, "column": reference.name})
    if history.time or history.year:
        block.add("time", history.time.name if history.time else YEAR_START)
    elif history.order:
        block.add("order", history.order.name)
    elif not parent:
        block.add(
            "order", "COLUMN", "A subject's rows are a set. Name a column here if one orders them.", off=True
        )
    return block


def _event_source(history: History, structure: Structure) -> Any:
    views = {"own": history.table}
    if history.year:
        year = f"CAST({spark_name(history.year.name)} AS INT)"
        return query(f"SELECT *, make_date({year}, 1, 1) AS {YEAR_START} FROM own", views)
    if history.id or not (visits := history.parent):
        return history.table.source
    columns = structure.ids[visits.table], visits.column, visits.references[history.table]
    subject, key, reference = (spark_name(column.name) for column in columns)
    joined = f"SELECT visits.{subject}, own.*\nFROM own LEFT JOIN visits ON visits.{key} = own.{reference}"
    return query(joined, views | {"visits": visits.table})


def _lookup_key(table: Table, linked: list[Table]) -> Column | None:
    unique = (column for column in table.columns if column.distinct == table.rows)
    return next((column for column in unique if any(other.get(column.name) for other in linked)), None)


def _name(table: Table) -> str:
    return f"{table.name}_rows" if table.name in (SUBJECTS, END, "manifest") else table.name
