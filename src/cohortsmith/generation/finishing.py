"""What is added after synthesis: derived columns and public lookups."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import duckdb
import numpy as np
import pyarrow as pa

from cohortsmith import sources
from cohortsmith.columns.layout import Layout
from cohortsmith.columns.typed import is_text
from cohortsmith.errors import StudyError, did_you_mean
from cohortsmith.generation.shaping import Shaped
from cohortsmith.generation.standards.meds import meds_tables
from cohortsmith.generation.standards.omop import omop_tables
from cohortsmith.rules.parsing import SUBJECT, VISIT, reads
from cohortsmith.rules.rulebook import Rule, Rulebook
from cohortsmith.rules.scope import Linked, Scope
from cohortsmith.sources import Expected
from cohortsmith.storage.lookups import LookupTable
from cohortsmith.study import Study


@dataclass(frozen=True)
class Finisher:
    rulebook: Rulebook
    layout: Layout
    lookups: tuple[LookupTable, ...]

    @classmethod
    def open(cls, study: Study, layout: Layout, found: Sequence[Rule] = ()) -> Self:
        """Read the lookups, and try all the study's SQL on empty tables so that a mistake shows at once."""
        finisher = cls(
            Rulebook(study, found), layout, tuple(_read_lookup(study, layout, name) for name in study.lookups)
        )
        nobody = np.empty(0, dtype=np.int64)
        empty = {
            name: Linked(table.schema_.empty_table(), nobody, nobody) for name, table in layout.tables.items()
        }
        finisher.standardize(finisher.finish(Shaped(empty, Counter())))
        scope = Scope(study, empty)
        for rule in (rule for rule in finisher.rulebook.rules if rule.declared):
            scope.broken(rule.table, [rule.condition], finisher.rulebook.key_of(rule))
        return finisher

    @property
    def study(self) -> Study:
        return self.rulebook.study

    def finish(self, shaped: Shaped) -> dict[str, pa.Table]:
        """Adds to `shaped.repairs` the drawn values that a formula which was found replaces."""
        scope = Scope(self.study, shaped.tables)
        found = {(rule.table, rule.column): rule for rule in self.rulebook.rules if rule.computed}
        for column, formula in self.rulebook.formulas.items():
            if rule := found.get(column):
                shaped.repairs[rule.table, rule.name, "computed"] += int(
                    scope.broken(rule.table, [rule.condition]).sum()
                )
            scope.derive({column: formula})
        return {name: self._with_lookups(name, table.rows) for name, table in scope.tables.items()}

    def check_by_subject(self, limit: int) -> None:
        """Refuse a formula that reads other subjects' rows, for tables that are finished a part at a time."""
        for (name, column), formula in self.rulebook.formulas.items():
            structure = self.study.structure(name)
            ids = {
                SUBJECT,
                VISIT,
                *(structure[role].lower() for role in ("id", "key", "parent") if role in structure),
            }
            ids.add((self.study.subjects.id or SUBJECT).lower())
            if not all(ids & partition for partition in reads(formula).partitions):
                cause = f"reads other subjects' rows, which works only up to {limit:,} rows in all."
                key = f"{self.study.key_of(name)}.columns.{column}.derive"
                raise StudyError(key, f"{cause} Partition it by the subject's id.")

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

    def _with_lookups(self, name: str, rows: pa.Table) -> pa.Table:
        for lookup in self.lookups:
            if added := lookup.adds_to(self.layout.tables[name]):
                public = lookup.rows.take(lookup.find(rows[lookup.key]))
                for column in added:
                    rows = rows.append_column(column, public[column])
        return rows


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
