"""All the rules that a study's real rows bear out."""

import itertools
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cohortsmith.columns.typed import to_doubles
from cohortsmith.errors import StudyError
from cohortsmith.rules.finding import arithmetic, exclusions, formulas, orders, repeats
from cohortsmith.rules.finding.terms import DIRT, OF_CHANCE, Term, View
from cohortsmith.rules.parsing import reads, reads_itself
from cohortsmith.rules.rulebook import Rule, Rulebook
from cohortsmith.rules.scope import Scope
from cohortsmith.study import SUBJECTS, Study
from cohortsmith.study.tables import FORM

# The plainest explanation of a column is tried first.
FORMULAS = (
    formulas.copies, formulas.durations, formulas.totals, formulas.constants, formulas.running,
    arithmetic.sums, arithmetic.products, formulas.flags,
)  # fmt: skip
SAMPLE_CELLS = 1_000_000
MOST_CONDITIONS = 200  # For a table.
PRODUCT_ERROR = 0.01  # Relative: its factors may have been rounded since.


def find_rules(scope: Scope, subject_bits: int = 0) -> list[Rule]:
    """Subjects who differ only in so many last bits are one person."""
    found = find_formulas(scope, subject_bits)
    rulebook = Rulebook(scope.study, tuple(found))
    for view in _views(scope, subject_bits):
        proposed = list(itertools.islice(_conditions(view, rulebook), MOST_CONDITIONS))
        shares = scope.broken(view.name, [rule.condition for rule in proposed]).mean(axis=0)
        found += itertools.compress(proposed, shares <= DIRT)
    return list({(rule.table, rule.name): rule for rule in found}.values())


def find_formulas(scope: Scope, subject_bits: int = 0) -> list[Rule]:
    found: list[Rule] = []
    for view in _views(scope, subject_bits):
        settled = {term for term in view.own if term.role in ("time", "derive")}
        for search in FORMULAS:
            for term, proposed in search(view):
                if term not in settled and (rule := _confirmed(view, term, proposed, search)):
                    if _is_circular(scope.study, [*found, rule]):
                        continue
                    found.append(rule)
                    settled.add(term)
    return found


def _views(scope: Scope, subject_bits: int) -> Iterator[View]:
    views = (View.of(scope, name, subject_bits) for name in scope.tables)
    return (view for view in views if view.people(np.arange(len(view.person))) >= view.enough)


def _is_circular(study: Study, rules: list[Rule]) -> bool:
    try:
        _ = Rulebook(study, [replace(rule, computed=True) for rule in rules]).formulas
    except StudyError:
        return True
    return False


def _confirmed(view: View, term: Term, proposed: list[str], search: object) -> Rule | None:
    """The formula that fits best, if it gives nearly every value, and far more than the usual one would."""
    present, fits, loose = term.classes > 0, [], search is arithmetic.products
    for formula, values in zip(proposed, view.scope.select(view.name, proposed, "find_rules"), strict=True):
        known = values.is_valid().to_numpy(zero_copy_only=False)
        wrong = _differ(term, values, loose=loose) & present & known
        fits.append((wrong.sum(), np.count_nonzero(known != present), formula, values, known, wrong))
    *_, formula, values, known, wrong = min(fits, key=lambda fit: fit[:2])
    both = present & known
    unusual = both & (term.classes != np.bincount(term.classes[both], minlength=1).argmax())
    of_chance = formulas.FLAG_ERRORS if search is formulas.flags else OF_CHANCE
    if both.sum() < present.sum() / 4 or not view.bears_out(wrong, unusual, both, of_chance):
        return None
    if (
        pa.types.is_floating(values.type)
        and pa.types.is_floating(term.values.type)
        and not _is_exact(term, values, both)
    ):
        formula = f"round({formula}, {round(-np.log10(term.step))})"
    words = f"{term.words} = {formula}"
    if (present & ~known).sum() > DIRT * present.sum():
        formula = f"coalesce({formula}, {term.sql})"
    if (known & ~present).sum() > DIRT * known.sum():
        formula = f"CASE WHEN {term.sql} IS NOT NULL THEN {formula} END"
    condition = f"{term.sql} = ({formula})"
    if term.is_quantity:
        slack = f"{0.6 * term.step:.3g}" + f" + {PRODUCT_ERROR} * abs({term.number_sql})" * loose
        condition = f"abs({term.number_sql} - ({formula})::DOUBLE) <= {slack}"
    rule = view.rule(f"{term.words} formula", condition, words)
    return replace(rule, column=term.column, formula=formula, computed=not _leads(view, term))


def _is_exact(term: Term, values: pa.Array, rows: np.ndarray) -> bool:
    return bool((to_doubles(values) == term.numbers)[rows].mean() >= 1 - DIRT)


def _differ(term: Term, values: pa.Array, *, loose: bool) -> np.ndarray:
    if term.is_quantity or term.is_date:
        slack = 0 if term.is_date else 0.6 * term.step + loose * PRODUCT_ERROR * np.abs(term.numbers)
        return ~(np.abs(to_doubles(values) - term.numbers) <= slack)
    return (
        pc.not_equal(term.values, values.cast(term.values.type))
        .fill_null(False)
        .to_numpy(zero_copy_only=False)
    )


def _leads(view: View, term: Term) -> bool:
    """Whether other columns are drawn within its values, and so would have to change with it."""
    columns = view.scope.study.tables[view.name].columns.values()
    leaders = {getattr(each, setting, None) for each in columns for setting in ("by", "follows")}
    leaders |= {lookup.key for lookup in view.scope.study.lookups.values()}
    return term.role == "label" or term.column in leaders


def _conditions(view: View, rulebook: Rulebook) -> Iterator[Rule]:
    formulas = rulebook.formulas
    remainders = [t for t in view.own if t.is_quantity and " - " in formulas.get((view.name, t.column), "")]
    yield from orders.signs(view, remainders)
    yield from repeats.most_rows(view)
    yield from repeats.fewest_children(view)

    def is_its_own(term: Term) -> bool:
        """Not where it only repeats another column, or sums up rows in which nothing could be mended."""
        if not (formula := formulas.get((term.table, term.column))) or reads_itself(
            formula, term.table, term.column
        ):
            return not term.column.endswith(FORM)
        read = reads(formula)
        return not read.partitions and len(read.columns) > 1 and not term.is_date

    view, settled = view.only(is_its_own), _in_step(view, rulebook)
    yield from orders.overlaps(view)
    yield from orders.closed_times(view)
    yield from repeats.unique_values(view)
    yield from orders.orders(view, settled)
    yield from exclusions.exclusions(view, settled | _grouped(view))


def _in_step(view: View, rulebook: Rulebook) -> set[frozenset[str]]:
    """Pairs of a column and one that its formula reads."""
    terms = {(term.table, term.column.lower()): term.words for term in (*view.own, *view.above)}
    formulas = {column: own for (table, column), own in rulebook.formulas.items() if table == view.name}
    formulas |= {
        rule.column: rule.formula
        for rule in rulebook.found
        if rule.table == view.name and rule.column and rule.formula
    }
    return {
        frozenset([column, terms[read]])
        for column, formula in formulas.items()
        for read in rulebook.inputs(view.name, [formula])
        if read in terms
    }


def _grouped(view: View) -> set[frozenset[str]]:
    """Pairs that `by`, `follows` or a label already keep together. A follower adds nothing to its leader."""
    columns, terms = view.scope.study.tables[view.name].columns, (*view.own, *view.above)
    pairs = {frozenset([name, getattr(own, "by", None) or name]) for name, own in columns.items()}
    pairs |= {
        frozenset([a.words, b.words])
        for a in view.own
        for b in view.own
        if a.role == "label" and a.table != SUBJECTS
    }
    return pairs | {frozenset([a.words, b.words]) for a in terms if a.role == "follows" for b in terms}
