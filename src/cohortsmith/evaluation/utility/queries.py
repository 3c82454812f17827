"""Random queries ("fuzzy SQL") over a table, or over subjects joined to an event table."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from random import Random

from cohortsmith.columns.layout import Field, Kind
from cohortsmith.columns.typed import is_text
from cohortsmith.evaluation.utility.results import QueryKind
from cohortsmith.storage.sql import literal, quoted

KINDS: tuple[QueryKind, ...] = ("aggregate", "filter", "filter-aggregate")
AGGREGATES = {"AVG": 0.5, "SUM": 0.3, "MAX": 0.1, "MIN": 0.1}
OR, NOT = 0.1, 0.2
_ORDERED = ("=", "<>", "<", "<=", ">", ">=", "BETWEEN")
OPERATORS: dict[Kind, tuple[str, ...]] = {
    "category": ("=", "<>", "IN", "LIKE"),
    "number": _ORDERED,
    "date": (*_ORDERED, "IN"),
}


@dataclass(frozen=True)
class Column:
    field: Field
    values: list[str]
    """Real values to draw literals from, as text: common levels, or percentiles in order."""
    weights: list[int]
    spread: float
    """A number's standard deviation."""

    @property
    def kind(self) -> Kind:
        return self.field.kind

    def literal(self, index: int) -> str:
        """DuckDB reads a quoted value in the column's own type."""
        return self.values[index] if self.kind == "number" else literal(self.values[index])


@dataclass(frozen=True)
class Term:
    joiner: str
    """AND, OR or nothing, and perhaps NOT."""
    column: Column
    test: str


@dataclass(frozen=True)
class Query:
    kind: QueryKind
    join: str | None
    """INNER or LEFT."""
    terms: list[Term]
    keys: list[Column]
    """Its groups; for a filter, the columns whose rows it returns, if it returns rows."""
    aggregate: tuple[str, Column] | None

    def condition(self, name: Callable[[Field], str]) -> str:
        return "".join(f"{term.joiner}{name(term.column.field)} {term.test}" for term in self.terms)

    def sql(self, source: str) -> str:
        """As a researcher would run it. `source` is the table, or the join's right side and condition."""

        def name(field: Field) -> str:
            return f"{quoted(field.table)}.{quoted(field.name)}" if self.join else quoted(field.name)

        keys = [name(column.field) for column in self.keys]
        selected = keys if self.kind == "filter" and keys else [*keys, "COUNT(*)"]
        if self.aggregate:
            selected.append(f"{self.aggregate[0]}({name(self.aggregate[1].field)})")
        clauses = {
            "SELECT": ", ".join(selected),
            "FROM": f'"subjects" {self.join} JOIN {source}' if self.join else source,
            "WHERE": self.condition(name),
            "GROUP BY": "" if self.kind == "filter" else ", ".join(keys),
        }
        return "\n".join(f"{word} {text}" for word, text in clauses.items() if text)


def draw_query(
    random: Random, kind: QueryKind, columns: Sequence[Column], *, joined: bool, width: int
) -> Query:
    """`width` is the most groups and predicates. With no category to group by, every query is a filter."""

    def some(choices: Sequence[Column], most: int) -> list[Column]:
        return random.sample(choices, random.randint(1, min(most, len(choices))))

    categories = [column for column in columns if column.kind == "category"]
    numbers = [column for column in columns if column.kind == "number"]
    kind = kind if categories else "filter"
    returns_rows = kind == "filter" and random.random() < 0.5
    keys = some(columns, 2) if returns_rows else [] if kind == "filter" else some(categories, width)
    aggregate = None
    if numbers and not returns_rows:
        [function] = random.choices(list(AGGREGATES), list(AGGREGATES.values()))
        aggregate = function, random.choice(numbers)
    terms: list[Term] = []
    for column in some(columns, width) if kind != "aggregate" else ():
        joiner = "" if not terms else " OR " if random.random() < OR else " AND "
        terms.append(Term(joiner + "NOT " * (random.random() < NOT), column, _draw_test(random, column)))
    return Query(kind, random.choice(("INNER", "LEFT")) if joined else None, terms, keys, aggregate)


def _draw_test(random: Random, column: Column) -> str:
    allowed = [name for name in OPERATORS[column.kind] if is_text(column.field.dtype) or name != "LIKE"]
    operator = random.choice(allowed)
    count = {"BETWEEN": 2, "IN": random.randint(2, 5)}.get(operator, 1)
    drawn = sorted(random.choices(range(len(column.values)), column.weights, k=count))
    if operator == "BETWEEN":
        return f"BETWEEN {column.literal(drawn[0])} AND {column.literal(drawn[1])}"
    if operator == "IN":
        return f"IN ({', '.join(dict.fromkeys(map(column.literal, drawn)))})"
    if operator == "LIKE":
        prefix = column.values[drawn[0]][: random.randint(1, 4)]
        escaped = re.sub(r"([%_!])", r"!\1", prefix)
        return f"LIKE {literal(escaped + '%')}" + (" ESCAPE '!'" if escaped != prefix else "")
    return f"{operator} {column.literal(drawn[0])}"
