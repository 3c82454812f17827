"""Columns that others fix: copies, durations, flags, totals of children, and functions of a history.

Each search yields a column, and formulas to try for it.
"""

import itertools
from collections.abc import Iterator

import numpy as np
from scipy.stats import rankdata

from cohortsmith.columns.arrays import Floats, Ints
from cohortsmith.columns.grid import DAY
from cohortsmith.rules.finding.terms import DIRT, Term, View, literal, neighbours, terms_of
from cohortsmith.rules.scope import NO_ROW
from cohortsmith.storage import sql
from cohortsmith.study import SUBJECTS

Proposals = Iterator[tuple[Term, list[str]]]

SCREENED_ROWS = 2_000
FLAG_ERRORS = 0.1  # Of flagged rows: a value next to its limit may have been rounded across it.
MOST_DATES, MOST_LEVELS, NEAR_LIMITS = 8, 12, 6
DURATIONS = [
    *(f"date_sub('{unit}', {{0}}, {{1}})" for unit in ("year", "month", "week", "day", "hour", "minute")),
    *(f"date_diff('{unit}', {{0}}, {{1}})" for unit in ("year", "month", "day")),
    "date_diff('day', {0}, {1}) + 1",
    "date_diff('day', {0}, {1}) + ({1}::DATE >= {0}::DATE)::INTEGER",  # A study day, which skips 0.
    "greatest(date_diff('day', {0}, {1}), 1)",
    "floor(date_diff('day', {0}, {1}) / 365.25)",
    *(f"date_sub('second', {{0}}, {{1}}) / {unit}" for unit in (3_600, DAY, 31_557_600)),
]


def copies(view: View) -> Proposals:
    for term, other in view.pairs():
        if term.is_date and other.is_date:
            values, text = other.beside(term)
            if _agree(term.numbers, values):
                yield term, [text]
            elif other.is_day and not other.qualifier and _agree(other.numbers, term.beside(other)[0]):
                yield other, [term.beside(other)[1]]
        elif term.is_quantity and other.is_quantity:
            if _agree(term.numbers, other.numbers):
                yield term, [other.sql]
        elif term.values.type == other.values.type:
            rows = view.shuffle[:50]
            pairs = zip(term.values.take(rows).to_pylist(), other.values.take(rows).to_pylist(), strict=True)
            if sum(one != other for one, other in pairs if one is not None) <= 3:
                yield term, [other.sql]


def durations(view: View) -> Proposals:
    """Ages, lengths of stay and study days."""
    dates = [term for term in (*view.own, *view.above) if term.is_date][:MOST_DATES]
    if view.time in dates and view.time:
        dates.append(view.time.at(view.scope.tables[view.name].previous, "previous"))
    for term in (term for term in view.own if term.is_quantity):
        rows = view.shuffle[np.isfinite(term.numbers[view.shuffle])][: SCREENED_ROWS // 4]
        for start, end in itertools.combinations(dates, 2):
            if abs(tie := _correlation(term.numbers[rows], end.numbers[rows] - start.numbers[rows])) > 0.9:
                yield term, [each.format(*(start.sql, end.sql)[:: int(np.sign(tie))]) for each in DURATIONS]


def flags(view: View) -> Proposals:
    """A category that says how a value stands to its limits."""
    numbers = [
        term
        for term in view.own
        if (term.is_quantity and not term.is_category) or (term.role == "follows" and term.is_quantity)
    ]
    for flag in (term for term in view.own if term.is_category and 2 < term.size <= 6):
        rows = view.shuffle[flag.classes[view.shuffle] > 0][: 5 * SCREENED_ROWS]
        place = view.own.index(flag)
        near = sorted((t for t in numbers if t is not flag), key=lambda t: abs(view.own.index(t) - place))[
            :NEAR_LIMITS
        ]
        usual, cases, known = int(np.bincount(flag.classes[rows]).argmax()), list[str](), list[str]()
        left = set(np.unique(flag.classes[rows]).tolist()) - {usual}
        for (value, limit), strict in itertools.product(itertools.permutations(near, 2), (True, False)):
            margin = value.numbers[rows] - limit.numbers[rows]
            counts = np.bincount(
                flag.classes[rows][margin > 0 if strict else margin >= 0], minlength=flag.size
            )
            level, totals = (
                int(counts.argmax()),
                np.bincount(flag.classes[rows][np.isfinite(margin)], minlength=flag.size),
            )
            errors = counts.sum() - 2 * counts[level] + totals[level]
            if (
                level in left
                and errors <= FLAG_ERRORS * counts[level] < FLAG_ERRORS * totals.sum()
                and view.people(flag.classes == level) >= view.enough
            ):
                left.remove(level)
                test = f"{value.sql} {'>' if strict else '>='} {limit.sql}"
                cases.append(f"WHEN {test} THEN {literal(flag.value_of(level))}")
                known.append(f"{value.sql} - {limit.sql} IS NOT NULL")
        if cases and view.people(flag.classes == usual) >= view.enough:
            cases.append(f"WHEN {' OR '.join(known)} THEN {literal(flag.value_of(usual))}")
            yield flag, [f"CASE {' '.join(cases)} END"]


def totals(view: View) -> Proposals:
    """Counts, sums and extremes of a row's children."""
    study, targets = view.scope.study, [term for term in view.own if term.is_quantity]
    for child in study.events:
        if targets and view.name in (SUBJECTS, study.parent_of(child)):
            for aggregate, values in _aggregates(view, child):
                query = children(view, child, aggregate)
                for term in targets:
                    if _agree(term.numbers, values, term.step):
                        yield term, [query, f"coalesce({query}, 0)"]


def children(view: View, child: str, aggregate: str) -> str:
    """SQL for an aggregate over each row's children in a table."""
    study = view.scope.study
    pairs = {study.structure(child)["id"]: study.structure(view.name)["id"]}
    pairs |= study.references(child) if view.name != SUBJECTS else {}
    own, theirs = sql.name(view.name), sql.name(child)
    same = (f"{theirs}.{sql.name(reference)} = {own}.{sql.name(key)}" for reference, key in pairs.items())
    return f"(SELECT {aggregate} FROM {theirs} WHERE {' AND '.join(same)})"


def _aggregates(view: View, child: str) -> Iterator[tuple[str, Floats]]:
    size, owner = len(view.person), view.scope.rows_above(child, view.name)
    owner = np.where(owner == NO_ROW, size, owner)
    yield "count(*)", np.bincount(owner, minlength=size + 1)[:size].astype(float)
    for term in terms_of(view.scope, child)[: 5 * MOST_LEVELS]:
        table = f"{sql.name(child)}."
        if term.is_quantity:
            yield (
                f"sum({table}{term.number_sql})",
                np.bincount(owner, np.nan_to_num(term.numbers), size + 1)[:size],
            )
            for name, extreme in (("min", np.fmin), ("max", np.fmax)):
                extreme.at(values := np.full(size + 1, np.nan), owner, term.numbers)
                yield f"{name}({table}{term.number_sql})", values[:size]
        for level in range(1, term.size) if term.is_category and term.size <= MOST_LEVELS else ():
            counts = np.bincount(owner, term.classes == level, size + 1)[:size]
            yield f"count(*) FILTER ({table}{term.sql} = {literal(term.value_of(level))})", counts


def constants(view: View) -> Proposals:
    """Values that stay the same within a subject, a visit, or a subject's rows of one kind."""
    windows = [(partitions, window) for window, partitions in view.windows.items()]
    windows += [view.by(term) for term in view.own if view.time and term.is_category][:3]
    for partitions, window in windows:
        one, other = neighbours(partitions)
        for term in view.own:
            both = (term.classes[one] > 0) & (term.classes[other] > 0)
            fixed = term.role == "follows" or term.sql in window
            if not fixed and view.people(np.sort(one[both])) >= view.enough:
                differ, by_chance = (
                    term.classes[one[both]] != term.classes[rows[both]]
                    for rows in (other, np.roll(other, len(other) // 2))
                )
                if differ.sum() <= DIRT * by_chance.sum() and not _by_kind(view, term, window):
                    yield term, [f"first_value({term.sql} IGNORE NULLS) OVER {window}"]


def _by_kind(view: View, term: Term, window: str) -> bool:
    """Whether the window's category nearly fixes the value for everybody, as a test does its unit."""
    for kind in (each for each in view.own if f", {each.sql} ORDER" in window):
        one, other = (view.shuffle[rows] for rows in neighbours(kind.classes[view.shuffle]))
        return bool((term.classes[one] == term.classes[other]).mean() > 0.5)
    return False


def running(view: View) -> Proposals:
    """Counters, running totals, values that never fall, and intervals that join end to end."""
    numbers = [term for term in view.own if term.is_quantity and term.role != "time"]
    for window, partitions in view.windows.items() if view.is_ordered else ():
        one, other = neighbours(partitions)
        if view.people(np.sort(one)) < view.enough:
            continue
        for term in numbers:
            rise = term.numbers[other] - term.numbers[one]
            if _agree(np.ones(len(rise)), rise):
                yield term, [f"row_number() OVER {window}", f"row_number() OVER {window} - 1"]
            for part in numbers:
                if part is not term and _agree(rise, part.numbers[other], term.step):
                    yield term, [f"sum({part.number_sql}) OVER {window}"]
            if (
                np.count_nonzero(rise < 0) <= DIRT * np.count_nonzero(rise > 0)
                and view.people(np.sort(one[rise > 0])) >= view.enough
            ):
                yield term, [f"max({term.sql}) OVER {window}"]
        for end in view.own if view.time else ():
            if (
                view.time
                and end is not view.time
                and end.is_date == view.time.is_date
                and not end.is_category
            ):
                start, text = view.time.beside(end)
                for gap in (0, 1) if end.is_day or not end.is_date else (0,):
                    if _agree(end.numbers[one] + gap * (DAY if end.is_day else 1), start[other]):
                        yield end, [f"lead({text}) OVER {window}" + " - 1" * gap]


def _agree(values: Floats, others: Floats, step: float = 0) -> bool:
    """Nearly always, where both are known."""
    errors = np.abs(values[: 10 * SCREENED_ROWS] - others[: 10 * SCREENED_ROWS])
    known = np.count_nonzero(errors >= 0)
    return bool(known and np.count_nonzero(errors > 0.6 * step) <= 2 * DIRT * known)


def _correlation(values: Floats, others: Floats | Ints) -> float:
    """Spearman's."""
    known = np.isfinite(others)
    if known.sum() < 10 or not (np.ptp(values[known]) and np.ptp(others[known])):
        return 0
    return float(np.corrcoef(rankdata(values[known]), rankdata(others[known]))[0, 1])
