"""Columns in order, intervals that never overlap, and closed days and hours."""

import itertools
from collections.abc import Iterator

import numpy as np

from cohortsmith.columns import names
from cohortsmith.columns.arrays import Floats
from cohortsmith.columns.grid import CYCLES, DAY, phases
from cohortsmith.rules.finding.terms import Term, View, listed, neighbours
from cohortsmith.rules.rulebook import Rule

OVERLAPS_OF_CHANCE = 0.2  # Intervals seldom overlap even by chance, so dirt is a larger share of that.
WEEKDAYS = "Thursday", "Friday", "Saturday", "Sunday", "Monday", "Tuesday", "Wednesday"  # From 1970-01-01.
MONTHS = "January February March April May June July August September October November December".split()  # noqa: SIM905
TELLING = 0.04  # The least share of rows that would be out of order by chance.
CLOSED_EXPECTED, CLOSED_SHARE = 8, 0.01


def orders(view: View, settled: set[frozenset[str]]) -> Iterator[Rule]:
    pairs = [*view.pairs(), *itertools.combinations([term for term in view.above if term.is_date], 2)]
    found = dict(order for pair in pairs if (order := _order(view, *pair)))
    for (low, high), condition in found.items():
        both = np.isfinite(low.numbers + high.numbers)
        middles = (middle for first, middle in found if first is low and (middle, high) in found)
        is_implied = any(np.isfinite(middle.numbers[both]).all() for middle in middles)
        if not (
            is_implied or (low.qualifier and high.qualifier) or frozenset([low.words, high.words]) in settled
        ):
            above = "after" if low.is_date else "above"
            yield view.rule(
                f"{low.words} not {above} {high.words}",
                condition,
                f"{low.words} is never {above} {high.words}",
            )


def _order(view: View, one: Term, other: Term) -> tuple[tuple[Term, Term], str] | None:
    """The lower and the higher, and the condition."""
    are_numbers = one.is_quantity and other.is_quantity and not (one.is_category and other.is_category)
    for low, high in ((other, one), (one, other)) if are_numbers or (one.is_date and other.is_date) else ():
        (lows, first), (highs, second) = low.beside(high), high.beside(low)
        known = np.isfinite(lows + highs)
        shuffled = highs.copy()
        shuffled[known] = highs[view.shuffle[known[view.shuffle]]]
        # Numbers on unlike scales keep their order but for a few outliers, and that is no rule.
        is_telling = one.is_date or np.count_nonzero(lows > shuffled) >= TELLING * np.count_nonzero(known)
        if is_telling and view.bears_out(lows > highs, lows > shuffled, known):
            return (low, high), f"{first} <= {second}"
    return None


def signs(view: View, differences: list[Term]) -> Iterator[Rule]:
    """A remainder that is never negative. Drawn columns keep to their range by themselves."""
    for term in differences:
        if view.people(term.numbers >= 0) >= view.enough and not (term.numbers < 0).mean() > 0.005:
            yield view.rule(
                f"{term.words} not negative", f"{term.number_sql} >= 0", f"{term.words} is never negative"
            )


def overlaps(view: View) -> Iterator[Rule]:
    """Within a subject, or else within their rows of one kind, such as a drug."""
    if not (time := view.time):
        return
    kinds = sorted(
        (term for term in view.own if term.is_category and term.role != "follows"), key=lambda term: term.size
    )
    windows = [
        (view.subject, "history", ""),
        *((*view.by(kind), f" with that {kind.words}") for kind in kinds[-4:]),
    ]
    for end, start, length, template in _ends(view, time):
        for partitions, window, which in windows:
            one, other = neighbours(partitions)
            room = np.full(len(length), np.nan)
            room[one] = start[other] - start[one]
            shuffled, known = length[view.shuffle], np.isfinite(room + length)
            strict = not (length == room).any() and view.people(shuffled == room) >= CLOSED_EXPECTED
            by_chance = shuffled >= room if strict else shuffled > room
            if view.bears_out(length > room, by_chance, known, OVERLAPS_OF_CHANCE):
                words = f"the subject's next row{which} never starts before this one ends, by its {end.words}"
                yield view.rule(
                    f"no overlap by {end.words}",
                    template.format(sign="<" if strict else "<=", window=window),
                    words,
                )
                return


def _ends(view: View, time: Term) -> Iterator[tuple[Term, Floats, Floats, str]]:
    """Columns that end a row, each with the rows' starts and lengths, and a template of the condition."""

    def plain(text: str) -> str:
        return text.replace("{", "{{").replace("}", "}}")

    for end in view.own:
        if (
            end.is_date == time.is_date
            and (end.column == view.scope.study.events[view.name].end or names.END(end.column))
            and not end.is_category
            and end is not time
        ):
            start, text = time.beside(end)
            yield (
                end,
                start,
                end.numbers - start,
                f"{plain(end.beside(time)[1])} {{sign}} lead({plain(text)}) OVER {{window}}",
            )
    for end in view.own:
        if end.is_quantity and names.DURATION(end.column) and end is not time:
            gap = "date_diff('day', {0}, lead({0}) OVER {1})" if time.is_date else "lead({0}) OVER {1} - {0}"
            start = time.numbers // DAY if time.is_date else time.numbers
            yield (
                end,
                start,
                end.numbers,
                f"{plain(end.sql)} {{sign}} {gap.format(plain(time.sql), '{window}')}",
            )


def closed_times(view: View) -> Iterator[Rule]:
    cycles = [
        ("weekdays", "dayname", "on a", WEEKDAYS, 14 * DAY),
        ("hours", "hour", "in the hour", range(24), 2 * DAY),
        ("months", "monthname", "in", MONTHS, 730 * DAY),
    ]
    for term in view.own:
        if not term.is_date or (people := view.people(known := np.isfinite(term.numbers))) < view.enough:
            continue
        times = term.numbers[known]
        span = np.ptp(np.quantile(times, [0.02, 0.98]))
        for (name, function, preposition, values, least_span), size, phase in zip(
            cycles, CYCLES, phases(times), strict=True
        ):
            is_closed = np.bincount(phase, minlength=size) <= CLOSED_SHARE * len(times) / size
            if span >= least_span and people / size >= CLOSED_EXPECTED and 0 < is_closed.sum() < size - 1:
                closed = [value for value, flag in zip(values, is_closed, strict=True) if flag]
                condition = f"{function}({term.sql}) NOT IN ({', '.join(map(repr, closed))})"
                yield view.rule(
                    f"{term.words} {name}", condition, f"{term.words} is never {preposition} {listed(closed)}"
                )
