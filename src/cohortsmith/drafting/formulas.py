"""Writes into a draft the formulas that its tables bear out."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cohortsmith.columns.arrays import Ints
from cohortsmith.drafting.document import Block, Entry, plain
from cohortsmith.drafting.profiles import Column, Table
from cohortsmith.drafting.structure import History, Structure
from cohortsmith.rules.finding.search import SAMPLE_CELLS, find_formulas
from cohortsmith.rules.linking import link
from cohortsmith.rules.parsing import reads_itself
from cohortsmith.study import SUBJECTS, Study
from cohortsmith.study.tables import WITH_FORMS

Tables = dict[str, tuple[pa.Table, Ints]]


def add_formulas(draft: Block, tables: Tables, blocks: dict[str, Block]) -> None:
    """Only those that spare the model a column. `prepare` finds the ones that amend a drawn value."""
    study = Study.model_validate(plain(draft))
    share = SAMPLE_CELLS / max(sum(rows.num_rows * rows.num_columns for rows, _ in tables.values()), 1)
    listed = {}
    for name in study.tables:
        rows, subject = tables[name]
        sampled = subject <= share * len(tables[SUBJECTS][1])
        listed[name] = (
            rows.select([c for c in rows.column_names if c in study.roles(name)]).filter(sampled),
            subject[sampled],
        )
    found = find_formulas(link(study, listed))
    for name, block in blocks.items():
        formulas = {
            rule.column: rule.formula
            for rule in found
            if rule.table == name
            and rule.column
            and rule.formula
            and not reads_itself(rule.formula, name, rule.column)
        }
        for columns in (entry.value for entry in block if entry.key == "columns"):
            _write(columns, formulas)


def _write(columns: Block, formulas: dict[str, str]) -> None:
    """A column that a modelled one leans on must be modelled too."""
    settings = {
        entry.key: entry.value for entry in columns if isinstance(entry.value, dict) and not entry.off
    }
    formulas = dict(formulas)
    while leaned := formulas.keys() & {
        own.get(key)
        for column, own in settings.items()
        if column not in formulas
        for key in ("by", "after", "near", "follows")
    }:
        formulas = {column: formula for column, formula in formulas.items() if column not in leaned}
    for place, entry in enumerate(columns):
        if (
            entry.key in formulas
            and not entry.off
            and not {"missing", *WITH_FORMS} & settings.get(entry.key, {}).keys()
        ):
            columns[place] = Entry(entry.key, {"derive": formulas[entry.key]})


def flat_rows(table: Table) -> Tables:
    return {SUBJECTS: (_rows(table.columns), np.arange(table.rows))}


def linked_rows(structure: Structure, histories: dict[str, History]) -> Tables:
    """The sampled rows of the sampled subjects, in order."""
    first = np.unique(structure.id.classes, return_index=True)[1]
    ids, subjects = structure.id.keys.take(first), _rows(structure.people.columns).take(first)
    for table in structure.joined:
        joined = _rows([column for column in table.columns if column.name not in subjects.column_names])
        for name in joined.column_names:
            subjects = subjects.append_column(
                name, joined[name].take(pc.index_in(ids, structure.ids[table].keys))
            )
    tables = {SUBJECTS: (subjects, np.arange(len(first)))}
    for name, history in histories.items():
        rows, keys = _rows(history.table.columns), history.id.keys if history.id else None
        if keys is None and history.parent and history.reference:
            owners, visit = (
                structure.ids[history.parent.table],
                pc.index_in(history.reference.keys, history.parent.column.keys),
            )
            keys, rows = owners.keys.take(visit), rows.append_column(owners.name, owners.values.take(visit))
        subject = pc.index_in(keys, ids).fill_null(-1).to_numpy().astype(np.int64)
        placing = [
            column.numbers for column in (history.order, history.time) if column and column.kind != "empty"
        ]
        order = np.lexsort((*placing, subject))
        order = order[subject[order] >= 0]
        tables[name] = rows.take(order), subject[order]
    return tables


def _rows(columns: list[Column]) -> pa.Table:
    return pa.table({column.name: column.values for column in columns})
