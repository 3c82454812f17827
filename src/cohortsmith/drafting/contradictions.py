"""Whether the real rows bear out a study's `derive` and `follows`."""

from contextlib import suppress

import duckdb

from cohortsmith.evaluation.cohort import Cohort
from cohortsmith.storage.sql import quoted
from cohortsmith.study import Study
from cohortsmith.study.columns import Derive, Follows


def contradicted(study: Study, real: Cohort) -> dict[str, dict[str, float]]:
    """By table and column: the share of rows whose value is not the one that the study would give it."""
    shares: dict[str, dict[str, float]] = {name: {} for name in study.tables}
    with real.connect() as database:
        for name, table in study.tables.items():
            for column, settings in table.columns.items():
                if isinstance(settings, Derive | Follows):
                    with suppress(duckdb.Error):  # It reads `subjects`, or fails on a real value.
                        [(share,)] = database.execute(
                            _query(quoted(name), quoted(column), settings)
                        ).fetchall()
                        shares[name][column] = share or 0
    return shares


def _query(table: str, column: str, settings: Derive | Follows) -> str:
    if isinstance(settings, Follows):
        return f"""
            SELECT 1 - sum(usual) / sum(n) FROM (SELECT max(n) AS usual, sum(n) AS n FROM (
                SELECT {quoted(settings.follows)} AS leader, count(*) AS n FROM {table} GROUP BY 1, {column}
            ) GROUP BY leader)
        """
    return f"""
        SELECT 1 - avg(coalesce(
            abs(TRY_CAST(held AS DOUBLE) - TRY_CAST(made AS DOUBLE)) <= 0.02 * abs(TRY_CAST(held AS DOUBLE)),
            TRY_CAST(held AS TIMESTAMP) = TRY_CAST(made AS TIMESTAMP),
            held IS NOT DISTINCT FROM made
        )::INTEGER)
        FROM (SELECT {column}::VARCHAR AS held, ({settings.derive}\n)::VARCHAR AS made FROM {table})
    """
