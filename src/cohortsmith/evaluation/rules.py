"""A cohort's tables as rules read them, and how many of its rows break each rule."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from cohortsmith.evaluation.cohort import Cohort
from cohortsmith.evaluation.findings.results import Rate
from cohortsmith.rules.linking import link
from cohortsmith.rules.rulebook import Rule, Rulebook
from cohortsmith.rules.scope import Scope
from cohortsmith.storage.sql import quoted
from cohortsmith.study import SUBJECTS, Study

COUNTED_CELLS = 20_000_000


@dataclass(frozen=True)
class RuleCount:
    """The rows that break a rule, among those of a sample of subjects."""

    table: str
    name: str
    words: str
    declared: bool
    real: Rate
    synthetic: Rate


def scope_of(cohort: Cohort, study: Study, cells: float = np.inf) -> Scope:
    """Of whole subjects, with about so many values if they have more."""
    with cohort.connect() as database:
        size = sum(
            database.table(quoted(name)).shape[0] * len(table.fields)
            for name, table in cohort.layout.tables.items()
        )
        # Subjects are hashes of people, so the lowest are a random sample.
        last = cohort.subjects[int(min(cells / max(size, 1), 1) * (len(cohort) - 1))]
        tables = {}
        for name, table in cohort.layout.tables.items():
            slots = [field.slot for field in table.fields]
            order = "" if name == SUBJECTS else f", time, place, hash({', '.join(slots)})"
            rows = database.sql(
                f"SELECT subject, {', '.join(slots)} FROM read_parquet(?, hive_partitioning = false) "
                f"SEMI JOIN frame.members USING (subject) WHERE subject <= {last} ORDER BY subject{order}",
                params=[cohort.files[name]],
            ).to_arrow_table()
            tables[name] = (
                rows.select(slots).rename_columns([field.name for field in table.fields]),
                rows[0].to_numpy(),
            )
    return link(study, tables)


def broken_rows(rulebook: Rulebook, scope: Scope) -> Iterator[tuple[Rule, np.ndarray]]:
    for name in scope.tables:
        rules = [rule for rule in rulebook.rules if rule.table == name]
        yield from zip(rules, scope.broken(name, [rule.condition for rule in rules]).T, strict=True)


def count_rules(rulebook: Rulebook, real: Cohort, synthetic: Cohort) -> list[RuleCount]:
    if not rulebook.rules:
        return []
    sides = (
        broken_rows(rulebook, scope_of(cohort, rulebook.study, COUNTED_CELLS)) for cohort in (real, synthetic)
    )
    return [
        RuleCount(
            rule.table,
            rule.name,
            rule.words,
            rule.declared,
            *(Rate(int(rows.sum()), len(rows)) for rows in (ours, theirs)),
        )
        for (rule, ours), (_, theirs) in zip(*sides, strict=True)
    ]
