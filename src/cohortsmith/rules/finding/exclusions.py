"""Values that never go together: in a row, with its parent or subject, or with the row before."""

from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from math import floor

import numpy as np

from cohortsmith.columns import names
from cohortsmith.columns.arrays import Floats, Ints
from cohortsmith.columns.grid import DAY
from cohortsmith.rules.finding.terms import SHOWN_VALUES, Term, View, listed, literal
from cohortsmith.rules.rulebook import Rule

EXPECTED = 12  # People in a cell by chance. It is then empty once in 160,000 times.
OF_CHANCE = 0.005  # Stricter than for other rules, since a man can have breast cancer.
MOST_LEVELS, MOST_CELLS = 300, 12_000
SHARP, AGE_STEP, DIRTY_EDGE = 4, 5, 0.02
SIDES = {1: "under", -1: "over"}


@dataclass(frozen=True, eq=False)
class _Levels:
    """A category's common values, or whether a number is missing, zero or anything else."""

    view: View
    term: Term

    @cached_property
    def _all(self) -> tuple[Ints, Ints]:
        term = self.term
        if term.is_category:
            classes, size = term.classes, term.size
        else:
            classes, size = np.isfinite(term.numbers) * (1 + (term.numbers != 0)), 3
        return classes, self.view.holders(classes, size)

    @cached_property
    def common(self) -> Ints:
        holders = self._all[1]
        return np.argsort(-holders, kind="stable")[
            : min(np.count_nonzero(holders >= self.view.enough), MOST_LEVELS)
        ]

    @cached_property
    def classes(self) -> Ints:
        """Each row's place among the common levels. The rest share the last."""
        places = np.full(len(self._all[1]), len(self.common))
        places[self.common] = np.arange(len(self.common))
        return places[self._all[0]]

    @cached_property
    def pattern(self) -> int:
        """The same for any column that parts the rows alike."""
        classes = self._all[0]
        first = np.full(classes.max() + 1, len(classes))
        np.minimum.at(first, classes, np.arange(len(classes)))
        return hash(first[classes].tobytes())

    @property
    def holders(self) -> Ints:
        return self._all[1][self.common]

    @cached_property
    def shares(self) -> Floats:
        return np.bincount(self.classes, self.view.weights)[: len(self.common)]

    def among(self, places: Ints) -> tuple[str, str]:
        """SQL that is true of these levels and false of others, and their names."""
        term, levels = self.term, sorted(self.common[places].tolist())
        if not term.is_category:
            tests = "IS NULL", "IS NOT DISTINCT FROM 0", "IS NOT NULL" if term.is_date else "<> 0 IS TRUE"
            words = "missing", "0", "other than 0" if 1 in self.common else "given"
            return f"({' OR '.join(f'{term.sql} {tests[level]}' for level in levels)})", listed(
                [words[level] for level in levels]
            )
        values = sorted((term.value_of(level) for level in levels), key=str)
        test = f"{term.sql} IN ({', '.join(map(literal, values))})"
        return f"coalesce({test}, {term.sql} IS NULL AND {0 in levels})", listed(values)


def exclusions(view: View, settled: set[frozenset[str]]) -> Iterator[Rule]:
    """`settled` holds the pairs of columns, by their words, that something else keeps in step."""
    levels = {term: _Levels(view, term) for term in (*view.own, *view.above)}
    pairs = [pair for pair in view.pairs() if frozenset(term.words for term in pair) not in settled]
    # Columns whose levels go row for row with another's need only be tied to that one.
    first = {
        levels[term].pattern: term
        for term in sorted((*view.above, *view.own), key=lambda t: t.role == "derive")[::-1]
    }
    leader = {term: first[own.pattern] for term, own in levels.items()}
    previous = view.scope.tables[view.name].previous
    for term in view.own if view.is_ordered else ():
        if term.is_category and term.role != "follows" and not term.values.null_count:
            pairs.append((term, earlier := term.at(previous, "previous")))
            levels[earlier] = _Levels(view, earlier)
    for term, other in pairs:
        is_needed = leader[term] is other or (leader[term] is term and leader.get(other, other) is other)
        is_needed &= all(each.is_category or each.role != "derive" for each in (term, other))
        if not is_needed and term.is_category and other.is_category:
            continue
        if rule := _never_equal(view, term, other) or (
            is_needed and _never_together(view, levels[term], levels[other])
        ):
            yield rule
        for kind, number in ((term, other), (other, term)):
            if (
                leader.get(kind, kind) is kind
                and kind.role != "derive"
                and number.is_quantity
                and not number.is_category
                and (rule := _thresholds(view, levels[kind], number, number.numbers, number.sql))
            ):
                yield rule
    births = [term for term in view.above if term.is_date and names.BIRTH(term.column)]
    if births and (time := view.time) and time.is_date:
        ages, text = (
            (time.numbers - births[0].numbers) / (365.25 * DAY),
            f"date_sub('day', {births[0].sql}, {time.sql}) / 365.25",
        )
        age = Term(view.name, "age", "number", time.values)
        for term in view.own:
            if (
                term.is_category
                and term.role != "follows"
                and (rule := _thresholds(view, levels[term], age, ages, text))
            ):
                yield rule


def _never_equal(view: View, term: Term, other: Term) -> Rule | None:
    """As the two wards of a transfer are."""
    if not (
        term.is_category and other.is_category and term.values.type == other.values.type and term.size > 4
    ):
        return None
    places = {term.value_of(level): level for level in range(1, min(term.size, MOST_LEVELS))}
    shared = np.array(
        [places.get(other.value_of(level), -1) for level in range(min(other.size, MOST_LEVELS))] + [-1]
    )
    theirs = shared[np.minimum(other.classes, len(shared) - 1)]
    if not view.bears_out(
        term.classes == theirs, term.classes == theirs[view.shuffle], theirs > 0, OF_CHANCE
    ):
        return None
    return view.rule(
        f"{term.words} not {other.words}",
        f"{term.sql} <> {other.sql}",
        f"{term.words} never equals {other.words}",
    )


def _never_together(view: View, own: _Levels, other: _Levels) -> Rule | None:
    if len(own.common) < len(other.common):
        own, other = other, own
    shape = len(own.common) + 1, len(other.common) + 1
    if min(shape) < 2 or max(shape) < 3 or shape[0] * shape[1] > MOST_CELLS:
        return None
    seen = np.bincount(own.classes * shape[1] + other.classes, minlength=shape[0] * shape[1]).reshape(shape)
    rows = np.outer(seen.sum(axis=1), seen.sum(axis=0)) / seen.sum()
    people = np.minimum(np.outer(own.holders, other.shares), np.outer(own.shares, other.holders))
    never = (seen <= OF_CHANCE * rows)[:-1, :-1] & (people >= EXPECTED)
    if "previous" in (own.term.qualifier, other.term.qualifier):  # The order must matter, not the subject.
        mixed = np.lexsort((view.shuffle, view.subject))
        shuffled = own.classes[mixed] * shape[1] + other.classes
        never &= (view.holders(shuffled, seen.size).reshape(shape) >= EXPECTED)[:-1, :-1]
    patterns, pattern = np.unique(never.T, axis=0, return_inverse=True) if never.any() else ((), ())
    clauses = [
        (own.among(np.flatnonzero(banned)), other.among(np.flatnonzero(np.equal(pattern, place))))
        for place, banned in enumerate(patterns)
        if banned.any()
    ]
    conditions = [f"NOT ({ours} AND {theirs})" for (ours, _), (theirs, _) in clauses]
    words = [
        f"{own.term.words} is never {ours} where {other.term.words} is {theirs}"
        for (_, ours), (_, theirs) in clauses
    ]
    return _rule(view, f"{own.term.words} by {other.term.words}", conditions, words)


def _thresholds(view: View, kinds: _Levels, number: Term, values: Floats, text: str) -> Rule | None:
    """Levels that start or stop abruptly at some value of a number, as work does at 18, or at any age."""
    if not 1 < len(kinds.common) <= (MOST_LEVELS if (is_age := names.AGE(number.column)) else 6):
        return None
    # Among few people, any number that each of them repeats would seem to have an edge.
    if not is_age and view.people(np.isfinite(values)) < 10 * view.enough:
        return None
    rows = np.flatnonzero(np.isfinite(values))
    classes, weights, cuts = kinds.classes[rows], view.weights[rows], dict[tuple[int, float], list[int]]()
    for place in range(len(kinds.common)):
        own = rows[classes == place]
        if (people := view.people(own)) < view.enough:
            continue
        for sign in (1, -1):
            every, theirs = sign * values[rows], sign * values[own]
            edge, inner = np.quantile(theirs, [0.002, 0.1], method="lower")
            if _is_sharp(view, every, weights, edge, theirs, own):
                below = max(every[every < edge].max(), 2 * edge - inner - number.step)
                cut = _roundest(np.floor(edge) - 1 if is_age else below, edge)
            elif is_age:
                cut = AGE_STEP * (edge // AGE_STEP)
            else:
                continue
            expected = people * weights[every < cut].sum() / weights.sum()
            if expected >= max(EXPECTED, view.people(own[theirs < cut]) / DIRTY_EDGE):
                cuts.setdefault((sign, sign * cut + 0.0), []).append(place)
    clauses = [(kinds.among(np.array(places)), sign, cut) for (sign, cut), places in cuts.items()]
    conditions = [
        f"NOT ({test} AND {text} {'<' if sign > 0 else '>'} {cut:.12g})" for (test, _), sign, cut in clauses
    ]
    words = [
        f"{kinds.term.words} is never {levels} where {number.words} is {SIDES[sign]} {cut:.12g}"
        for (_, levels), sign, cut in clauses
    ]
    return _rule(view, f"{kinds.term.words} by level of {number.words}", conditions, words)


def _is_sharp(view: View, every: Floats, weights: Floats, edge: float, values: Floats, rows: Ints) -> bool:
    """Whether a level's first people past the edge come about as soon as they would anywhere."""
    if not (every < edge).any():
        return False
    order = np.argsort(values, kind="stable")
    firsts = np.sort(np.unique(view.person[rows[order]], return_index=True)[1])
    reached = values[order[firsts[view.enough // 2]]]
    inside = (every >= edge) & (every <= reached)
    share = view.weights[rows].sum() / weights.sum()
    return bool(
        SHARP * view.weights[rows[values <= reached]].sum()
        >= share * weights[inside].sum() * (1 if share < 0.5 else SHARP / 2)
    )


def _roundest(low: float, high: float) -> float:
    """The number with the fewest digits that is above `low` and at most `high`. It is nobody's own."""
    units = (step * Decimal(10) ** power for power in range(12, -12, -1) for step in (5, 1))
    cuts = (float(floor(Decimal(f"{high:.12g}") / unit) * unit) for unit in units)
    return next((cut for cut in cuts if cut > low + 1e-9 * abs(low)), high)


def _rule(view: View, name: str, conditions: list[str], words: list[str]) -> Rule | None:
    if len(words) > SHOWN_VALUES:
        words[SHOWN_VALUES - 1 :] = [f"and {len(words) - SHOWN_VALUES + 1} more like these"]
    return view.rule(name, " AND ".join(conditions), "; ".join(words)) if conditions else None
