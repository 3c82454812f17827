"""How many rows a parent has, and which values occur only once."""

from collections.abc import Iterator

import numpy as np

from cohortsmith.columns.arrays import Ints
from cohortsmith.rules.finding.exclusions import EXPECTED
from cohortsmith.rules.finding.formulas import children
from cohortsmith.rules.finding.terms import DIRT, Term, View, joint, listed, literal, neighbours
from cohortsmith.rules.parsing import ROW, SUBJECT, VISIT
from cohortsmith.rules.rulebook import Rule
from cohortsmith.rules.scope import NO_ROW
from cohortsmith.storage.sql import quoted

OWNERS = {"history": ("subject", SUBJECT), "siblings": ("parent", VISIT)}


def most_rows(view: View) -> Iterator[Rule]:
    """A count that many people reach, and none pass."""
    for window, partitions in list(view.windows.items())[-1:]:
        _, owner, counts = np.unique(partitions, return_inverse=True, return_counts=True)
        if view.people(counts[owner] == counts.max()) >= view.enough:
            name, most = OWNERS[window][0], counts.max()
            words = f"a {name} has at most {most} of these rows"
            yield view.rule(f"most for a {name}", f"row_number() OVER {window} <= {most}", words)


def fewest_children(view: View) -> Iterator[Rule]:
    study = view.scope.study
    for child in (name for name in study.events if study.parent_of(name) == view.name):
        owner = view.scope.tables[child].visit
        counts = np.bincount(owner[owner != NO_ROW], minlength=len(view.person))
        least = int(np.quantile(counts, DIRT / 2, method="lower"))
        least = least if view.people(counts == least) >= view.enough else min(least, 1)
        if least and view.people(counts > 0) >= 10 * view.enough:
            condition = f"{children(view, child, 'count(*)')} >= {least}"
            yield view.rule(f"has {child}", condition, f"each has at least {least} of {child}")


def unique_values(view: View) -> Iterator[Rule]:
    for term in (term for term in view.own if term.is_category and term.role not in ("follows", "derive")):
        for window, partitions in view.windows.items():
            if rule := _unique(view, term, partitions, *OWNERS[window]):
                yield rule
                break


def _unique(view: View, term: Term, partitions: Ints, owner: str, column: str) -> Rule | None:
    """All of a column's values, or else those that enough people would repeat by chance."""
    repeated, by_chance = (
        _repeated(partitions, classes) for classes in (term.classes, term.classes[view.shuffle])
    )
    window = f"PARTITION BY {quoted(column)}, {term.sql} ORDER BY {quoted(ROW)}"
    first = f"{term.sql} IS NULL OR row_number() OVER ({window}) = 1"
    name = f"{term.words} once for a {owner}"
    if view.bears_out(repeated, by_chance, term.classes > 0, DIRT):
        return view.rule(name, first, f"no {term.words} occurs twice for a {owner}")
    expected = view.holders(term.classes[view.shuffle] * by_chance, term.size)
    once = (expected >= EXPECTED) & (view.holders(term.classes, term.size) >= view.enough)
    once &= np.bincount(term.classes[repeated], minlength=term.size) == 0
    if not (
        values := sorted((term.value_of(level) for level in np.flatnonzero(once).tolist() if level), key=str)
    ):
        return None
    condition = f"{term.sql} NOT IN ({', '.join(map(literal, values))}) OR {first}"
    return view.rule(name, condition, f"{term.words} {listed(values)} never occurs twice for a {owner}")


def _repeated(partitions: Ints, classes: Ints) -> np.ndarray:
    repeated = np.zeros(len(classes), dtype=bool)
    repeated[neighbours(joint(partitions, classes))[1]] = True
    return repeated & (classes > 0)
