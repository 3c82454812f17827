"""What a formula or condition reads, by DuckDB's own parser."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any

from cohortsmith.storage import sql

ROW, SUBJECT, VISIT = "(row number)", "(subject)", "(visit)"  # Columns that every table is given.
WINDOWS = (
    f'WINDOW history AS (PARTITION BY "{SUBJECT}" ORDER BY "{ROW}"), '
    f'siblings AS (PARTITION BY "{SUBJECT}", "{VISIT}" ORDER BY "{ROW}")'
)

_parser = cache(sql.connect)


@dataclass(frozen=True)
class Reads:
    """Names are in lower case. SQL that does not parse reads nothing: computing it says why."""

    columns: frozenset[tuple[str, str]]
    """Each with its qualifier, such as `subjects` or `previous`, or with none."""
    tables: frozenset[str]
    """Those of its subqueries."""
    partitions: tuple[frozenset[str], ...]
    """For each window or subquery over other rows, the columns on which those agree with the row."""


@cache
def reads(expression: str) -> Reads:
    with _parser().cursor() as database:
        query = f"SELECT ({expression}\n) FROM own {WINDOWS}"
        [(tree,)] = database.execute("SELECT json_serialize_sql(?)", [query]).fetchall()
    selected = [each["node"]["select_list"] for each in json.loads(tree).get("statements", [])]
    nodes = list(_nodes(selected))
    windows = [node["partitions"] for node in nodes if node.get("class") == "WINDOW"]
    subqueries = [node["where_clause"] for node in nodes if _tables(node.get("from_table"))]
    return Reads(
        _columns(selected),
        _tables(selected),
        tuple(frozenset(name for _, name in _columns(terms)) for terms in windows + subqueries),
    )


def reads_itself(formula: str, table: str, column: str) -> bool:
    """Such a column is modelled first, and the formula amends what was drawn."""
    return any(
        (qualifier, column.lower()) in reads(formula).columns for qualifier in ("", "previous", table.lower())
    )


def _columns(tree: Any) -> frozenset[tuple[str, str]]:
    paths = (["", *node["column_names"]] for node in _nodes(tree) if "column_names" in node)
    return frozenset((path[-2].lower(), path[-1].lower()) for path in paths)


def _tables(tree: Any) -> frozenset[str]:
    return frozenset(node["table_name"].lower() for node in _nodes(tree) if node.get("type") == "BASE_TABLE")


def _nodes(tree: Any) -> Iterator[dict[str, Any]]:
    if isinstance(tree, dict):
        yield tree
    for branch in tree.values() if isinstance(tree, dict) else tree if isinstance(tree, list) else ():
        yield from _nodes(branch)
