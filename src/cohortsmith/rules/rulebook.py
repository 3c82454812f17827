"""A study's formulas and conditions, declared and found, and what each rests on."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from graphlib import CycleError, TopologicalSorter

from cohortsmith.errors import StudyError
from cohortsmith.rules.parsing import reads
from cohortsmith.study import Study

Column = tuple[str, str]
"""A table, and a column's name."""


@dataclass(frozen=True)
class Rule:
    table: str
    name: str
    condition: str
    words: str
    declared: bool = False
    column: str | None = None
    formula: str | None = None
    """What `column` must equal."""
    computed: bool = False
    """Whether the formula simply sets it. It cannot where other columns go by that one."""


@dataclass(frozen=True)
class Rulebook:
    study: Study
    found: Sequence[Rule] = ()

    @cached_property
    def rules(self) -> list[Rule]:
        """Those in force. A declared one replaces a found one of its name."""
        tables = self.study.tables
        declared = [
            Rule(name, rule, condition, condition, declared=True)
            for name, table in tables.items()
            for rule, condition in table.rules.items()
            if condition
        ]
        return declared + [rule for rule in self.found if rule.name not in tables[rule.table].rules]

    @cached_property
    def formulas(self) -> dict[Column, str]:
        """Each after those that it reads."""
        formulas = {
            (name, column): own
            for name in self.study.tables
            for column, own in self.study.formulas(name).items()
        }
        formulas |= {
            (r.table, r.column): r.formula for r in self.rules if r.computed and r.column and r.formula
        }
        named = {lowered(column): column for column in formulas}
        needs = {
            column: sorted(
                {named[each] for each in self.columns_read(column[0], own) if each in named} - {column}
            )
            for column, own in formulas.items()
        }
        try:
            return {column: formulas[column] for column in TopologicalSorter(needs).static_order()}
        except CycleError as error:
            circle = error.args[1]
            cause = f"`derive` goes round in a circle: {' -> '.join(column for _, column in circle)}."
            raise StudyError(f"{self.study.key_of(circle[0][0])}.columns", cause) from None

    def columns_read(self, table: str, expression: str) -> set[Column]:
        """In lower case. A table that it only counts stands with no column."""
        read, ancestors = reads(expression), self.study.ancestors(table)
        tables = {name.lower(): name for name in self.study.tables}
        queried = [tables[name] for name in read.tables if name in tables]
        known = {name: [own] for name, own in tables.items()} | {"previous": [table], "parent": ancestors[:1]}
        columns = {
            (owner, column)
            for qualifier, column in read.columns
            for owner in known.get(qualifier, [table, *queried])
        }
        return columns | {(name, "") for name in queried}

    def inputs(self, table: str, expressions: Iterable[str]) -> set[Column]:
        """All that these rest on, through any formulas, in lower case."""
        found = {column for each in expressions for column in self.columns_read(table, each)}
        for column, formula in reversed(self.formulas.items()):
            if lowered(column) in found:
                found |= self.columns_read(column[0], formula)
        return found

    def formulas_for(self, table: str, expressions: Iterable[str]) -> dict[Column, str]:
        inputs = self.inputs(table, expressions)
        return {column: formula for column, formula in self.formulas.items() if lowered(column) in inputs}

    def looks_down(self, table: str, expression: str) -> bool:
        """Whether it rests on tables other than this one and its ancestors."""
        return bool(
            {name for name, _ in self.inputs(table, [expression])} - {table, *self.study.ancestors(table)}
        )

    def key_of(self, rule: Rule) -> str:
        return f"{self.study.key_of(rule.table)}.rules.{rule.name}"


def lowered(column: Column) -> Column:
    return column[0], column[1].lower()
