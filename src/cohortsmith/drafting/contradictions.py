"""Whether the real rows bear out a study's `derive` and `follows`."""

from contextlib import suppress

import numpy as np

from cohortsmith.errors import StudyError
from cohortsmith.rules.parsing import reads
from cohortsmith.rules.scope import Scope
from cohortsmith.storage.sql import quoted
from cohortsmith.study.columns import Follows


def contradicted(real: Scope) -> dict[str, dict[str, float]]:
    """By table and column: the share of rows whose value is not the one that the study would give it."""
    shares: dict[str, dict[str, float]] = {name: {} for name in real.tables}
    for name, table in real.study.tables.items():
        usual = {
            column: f"(mode([{quoted(column)}]) OVER (PARTITION BY {quoted(own.follows)}))[1]"
            for column, own in table.columns.items()
            if isinstance(own, Follows)
        }
        for column, formula in (usual | real.study.formulas(name)).items():
            # Real rows that tie may be numbered in any order, and a sample has another total.
            if formula.startswith("row_number()") or frozenset() in reads(formula).partitions:
                continue
            with suppress(StudyError):  # It fails on a real value.
                broken = real.broken(
                    name, [_agrees(f"{quoted(column)}::VARCHAR", f"({formula}\n)::VARCHAR", column in usual)]
                )
                shares[name][column] = np.count_nonzero(broken) / max(len(broken), 1)
    return shares


def _agrees(held: str, made: str, exactly: bool) -> str:
    same = f"{held} IS NOT DISTINCT FROM {made}"
    theirs, ours = (f"TRY_CAST({each} AS DOUBLE)" for each in (held, made))
    number = f"abs({theirs} - {ours}) <= 0.02 * abs({theirs})"
    return (
        same
        if exactly
        else f"coalesce({number}, TRY_CAST({held} AS TIMESTAMP) = TRY_CAST({made} AS TIMESTAMP), {same})"
    )
