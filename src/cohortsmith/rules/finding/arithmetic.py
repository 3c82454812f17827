"""Sums and products among a row's numbers, as regressions that leave no residual."""

from collections.abc import Callable, Iterator
from fractions import Fraction

import numpy as np

from cohortsmith.columns.arrays import Floats
from cohortsmith.rules.finding.terms import NEIGHBOURS, Term, View

FITTED_ROWS, ROWS_A_TERM = 1_500, 4
KEPT = 1, 0.97, 0.95  # The share of rows in each round of the trimmed fit.
EXACT = 0.06  # The most residual that rounding explains, over the column's spread.

Relation = dict[Term, float]
"""Coefficients whose sum is a constant."""


def sums(view: View) -> Iterator[tuple[Term, list[str]]]:
    """Columns, each with formulas to try. A missing part may count as 0."""
    for missing in (np.nan, 0):
        relations = _relations(view, lambda term, missing=missing: np.nan_to_num(term.numbers, nan=missing))  # type: ignore[misc]
        for relation in relations:
            for target in _targets(relation):
                if formula := _sum(relation, target, missing):
                    yield target, [formula]


def products(view: View) -> Iterator[tuple[Term, list[str]]]:
    for relation in _relations(view, _logarithm):
        # A result is about as varied as any factor, and is no root of them.
        varied = [
            t for t in reversed(relation) if not t.qualifier and 4 * t.size >= max(o.size for o in relation)
        ]
        formulas = [(target, formula) for target in varied if (formula := _product(relation, target))]
        for target, formula in sorted(formulas, key=lambda pair: ".5)" in pair[1]):
            yield target, [formula]


def _logarithm(term: Term) -> Floats:
    return np.log(np.where(term.numbers > 0, term.numbers, np.nan))


def _relations(view: View, scale: Callable[[Term], Floats]) -> Iterator[Relation]:
    """Each column is regressed on the earlier ones that no relation explains."""
    rows, independent = view.shuffle[: 8 * FITTED_ROWS], dict[Term, Floats]()
    for term in (*view.above, *view.own):
        if not term.is_quantity:
            continue
        values, earlier = scale(term)[rows], list(independent)
        near = [
            *(each for each in earlier if each.qualifier),
            *(each for each in earlier[-NEIGHBOURS:] if not each.qualifier),
        ]
        known = np.flatnonzero(np.isfinite(values))[:FITTED_ROWS]
        if (
            near
            and not term.qualifier
            and (found := _regression(values[known], np.array([independent[each][known] for each in near]).T))
        ):
            yield {near[place]: -slope for place, slope in found.items()} | {term: 1.0}
        else:
            independent[term] = values


def _regression(target: Floats, columns: Floats) -> dict[int, float]:
    """The slopes on the columns that fix the target; none if they do not."""
    absent, used, rows = np.isnan(columns), list[int](), np.ones(len(target), dtype=bool)
    for place in np.argsort(absent.sum(axis=0), kind="stable").tolist():
        if (left := rows & ~absent[:, place]).sum() >= max(len(target) / 3, ROWS_A_TERM * (len(used) + 5)):
            used, rows = [*used, place], left
    for _ in range(2):
        if not used:
            return {}
        slopes, residual = _trimmed_fit(target[rows], columns[rows][:, used])
        spread = target[rows].std()
        if not residual < EXACT * spread:
            return {}
        matters = np.abs(slopes) * columns[rows][:, used].std(axis=0) > max(2 * residual, 1e-7 * spread)
        used, slopes = np.array(used)[matters].tolist(), slopes[matters]
        rows = ~absent[:, used].any(axis=1)
    return dict(sorted(zip(used, slopes.tolist(), strict=True)))


def _trimmed_fit(target: Floats, columns: Floats) -> tuple[Floats, float]:
    """Least trimmed squares (Rousseeuw 1984), so that a little dirt hides nothing."""
    scales, errors = columns.std(axis=0) + 1e-12, np.zeros(len(target))
    design = np.column_stack([(columns - columns.mean(axis=0)) / scales, np.ones(len(target))])
    for share in KEPT:
        kept = np.argsort(errors)[: int(share * len(target))]
        own = design[kept]
        slopes = np.linalg.solve(own.T @ own + 1e-9 * np.eye(own.shape[1]), own.T @ target[kept])
        errors = np.abs(target - design @ slopes)
    return slopes[:-1] / scales, float(np.sqrt(np.mean(errors[kept] ** 2)))


def _targets(relation: Relation) -> list[Term]:
    """A total stands alone on its side. Otherwise the last column is a remainder or a change."""
    signs = np.sign(list(relation.values()))
    are_parts = not any((term.numbers < 0).any() for term in relation)
    alone = {
        term: are_parts and (signs == sign).sum() == 1 for term, sign in zip(relation, signs, strict=True)
    }
    return sorted(
        (term for term in reversed(relation) if not term.qualifier), key=lambda term: not alone[term]
    )


def _slopes(relation: Relation, target: Term) -> Relation:
    slopes = {term: -slope / relation[target] for term, slope in relation.items() if term is not target}
    return dict(sorted(slopes.items(), key=lambda pair: pair[1] < 0))


def _sum(relation: Relation, target: Term, missing: float) -> str | None:
    """With simple fractions, as in a mean. A change of units is a product."""
    parts, rest = [], target.numbers.copy()
    for term, slope in _slopes(relation, target).items():
        simple = Fraction(slope).limit_denominator(10)
        if not simple or abs(simple - slope) > 0.01 * abs(slope):
            return None
        rest -= float(simple) * np.nan_to_num(term.numbers, nan=missing)
        text = (
            f"coalesce({term.number_sql}, 0)" if missing == 0 and term.values.null_count else term.number_sql
        )
        text = f"{abs(simple.numerator)} * " * (abs(simple.numerator) != 1) + text
        parts.append(
            f"{'-' if simple < 0 else '+'} {text}" + f" / {simple.denominator}" * (simple.denominator != 1)
        )
    if constant := round(float(np.nanmedian(rest)) / target.step) * target.step:
        parts.insert(
            0 if constant > 0 and parts[0][0] == "-" else len(parts),
            f"{'-' if constant < 0 else '+'} {abs(constant):.12g}",
        )
    return " ".join(parts).removeprefix("+ ")


def _product(relation: Relation, target: Term) -> str | None:
    parts, rest = [], _logarithm(target)
    for term, slope in _slopes(relation, target).items():
        if not (power := round(2 * slope) / 2) or abs(power - slope) > 0.05:
            return None
        rest = rest - power * _logarithm(term)
        text = term.number_sql if abs(power) == 1 else f"pow({term.number_sql}, {abs(power):g})"
        parts.append(f"{'/' if power < 0 else '*'} {text}")
    factor = float(np.exp(np.nanmedian(rest)))
    factor = next(
        (near for digits in (1, 4) if abs((near := float(f"{factor:.{digits}g}")) / factor - 1) < 1e-3),
        factor,
    )
    return f"{factor:.12g} {' '.join(parts)}".removeprefix("1 * ")
