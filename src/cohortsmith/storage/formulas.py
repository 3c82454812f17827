"""What a `derive` formula reads, by DuckDB's own parser."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any

from cohortsmith.storage import sql
from cohortsmith.study import SUBJECTS


@dataclass(frozen=True)
class Reads:
    """Names are in lower case. A formula that does not parse reads nothing: computing it says why."""

    columns: frozenset[str]
    """Of its own table."""
    partitions: tuple[frozenset[str], ...]
    """For each window or subquery over other rows, the columns on which those agree with the row."""


@cache
def reads(formula: str, table: str) -> Reads:
    with sql.connect() as database:
        [(tree,)] = database.execute("SELECT json_serialize_sql(?)", [f"SELECT ({formula}\n)"]).fetchall()
    nodes = list(_nodes(json.loads(tree)))
    paths = [[name.lower() for name in node["column_names"]] for node in nodes if "column_names" in node]
    windows = [node["partitions"] for node in nodes if node.get("class") == "WINDOW"]
    subqueries: list[list[Any]] = [[] for node in nodes if node.get("type") == "BASE_TABLE"]
    return Reads(
        frozenset(path[-1] for path in paths if table == SUBJECTS or path[:-1] != [SUBJECTS]),
        tuple(
            frozenset(term["column_names"][-1].lower() for term in terms if "column_names" in term)
            for terms in windows + subqueries
        ),
    )


def reads_itself(formula: str, table: str, column: str) -> bool:
    """Such a column is modelled first, and the formula amends what was drawn."""
    return column.lower() in reads(formula, table).columns


def _nodes(tree: Any) -> Iterator[dict[str, Any]]:
    if isinstance(tree, dict):
        yield tree
    for branch in tree.values() if isinstance(tree, dict) else tree if isinstance(tree, list) else ():
        yield from _nodes(branch)
