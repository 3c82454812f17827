"""From histories to what the network reads and predicts. Training and sampling both read through it."""

from collections.abc import Mapping
from functools import cached_property
from typing import NamedTuple

import numpy as np
from pydantic import BaseModel
from scipy.sparse import csr_array, hstack

from cohortsmith.columns.arrays import Array, Floats, Ints
from cohortsmith.model.histories import Histories
from cohortsmith.model.sequence.attributes import Attribute
from cohortsmith.model.sequence.contexts import Contexts, Factor, is_spent, progress, urgency
from cohortsmith.model.sequence.outline import Outline
from cohortsmith.model.sequence.recurrence import Recurrence
from cohortsmith.model.sequence.state import (
    MOST_CHILDREN,
    ONE_MORE,
    START,
    HistoryState,
    Steps,
    Tables,
    advance,
    recall,
)
from cohortsmith.model.sequence.timing import TimeBins, TimeWindow
from cohortsmith.model.sequence.tokens import MEMBER, TOKEN, Tokens

MOST_MEASURES, MOST_CATEGORIES = 48, 16
RECALLED = 2, 4  # A head can copy from so many of the latest events with its token, and in its family.


class Inputs(NamedTuple):
    """What is known before each step."""

    changes: csr_array
    """[steps, contexts]: the factors' classes, then the items'."""
    numbers: Array
    scores: Array
    bag_sizes: Array
    urgency: Array
    floor: Ints
    opening: np.ndarray
    """Whether the occasion has no event yet."""
    fresh: np.ndarray
    """Whether the step begins a window."""

    def take(self, rows: np.ndarray) -> Inputs:
        return Inputs(*(each[rows] for each in self))


class Events(NamedTuple):
    """[events, attributes]"""

    groups: Ints
    digits: Ints

    def at(self, events: Ints) -> Events:
        """Event -1 is in no group."""
        groups = np.where(events[..., None] < 0, -1, self.groups.take(events, axis=0))
        return Events(groups, self.digits.take(events, axis=0).astype(np.int64))


class Reading(NamedTuple):
    inputs: Inputs
    factors: list[Factor]
    contexts: Array
    """[steps, factors]"""
    subjects: Array
    window: TimeWindow


class Replay(NamedTuple):
    reading: Reading
    token: Ints
    owner: Ints
    """With `token`, by step: what came, and in which history."""
    moves: Ints
    """The steps that move to another occasion."""
    times: Ints
    """The class of each one's time."""
    events: Events


class Encoder(BaseModel, frozen=True):
    slots: list[str]
    """Of the events' columns."""
    tokens: Tokens
    attributes: list[Attribute]
    contexts: Contexts
    bins: TimeBins
    recurrence: Recurrence
    window: int

    @cached_property
    def tables(self) -> Tables:
        tokens, own = self.tokens, self.recurrence
        families = np.where(np.bincount(tokens.family)[tokens.family] > 1, len(tokens) + tokens.family, -1)
        measures = 1 + max((int(each.max()) for each in self.measures.values()), default=-1)
        return Tables(
            families, own.most, own.edges, own.usual, len(tokens) - tokens.closing, self.window, measures
        )

    @cached_property
    def measures(self) -> dict[int, Ints]:
        """By numeric attribute: each group's place among the commonest of all such groups, or -1."""
        numbers = {place: each for place, each in enumerate(self.attributes) if each.digit.ordered}
        rows = [each.counts[:, 1:].sum(axis=1) * each.varies[:-1] for each in numbers.values()]
        every = np.concatenate([[], *rows])
        rank = np.argsort(np.argsort(-every, kind="stable"))
        rank[(rank >= MOST_MEASURES) | (every == 0)] = -1
        return dict(zip(numbers, np.split(rank, np.cumsum([*map(len, rows)], dtype=int)), strict=False))

    @cached_property
    def categories(self) -> list[int]:
        """The attributes whose latest class is a context."""
        digits = enumerate(each.digit for each in self.attributes)
        return [at for at, digit in digits if not digit.ordered and digit.slot != MEMBER][:MOST_CATEGORIES]

    @cached_property
    def latest_sizes(self) -> list[int]:
        """Of those contexts, and then of two for each table that refers to visits."""
        sizes = [self.attributes[place].digit.size + 1 for place in self.categories]
        return sizes + [len(self.tokens) + 1, MOST_CHILDREN + 2] * len(self.tokens.links)

    def state(self, slots: int) -> HistoryState:
        return HistoryState.empty(slots, self.tables, len(self.latest_sizes))

    def memory(self, slots: int) -> list[Ints]:
        """Room for the events that so many histories recall."""
        sizes = zip((len(self.tokens), self.tokens.families), RECALLED, strict=True)
        return [np.full((slots, *size), -1) for size in sizes]

    def recalled(self, memory: list[Ints], slots: Ints, token: Ints, events: Ints, first: Ints) -> Ints:
        """[events, lags]: earlier events of the history that starts at `first`, or -1."""
        keys = zip(memory, (token, self.tokens.family[token]), strict=True)
        earlier = np.hstack([recall(own, slots, key, events) for own, key in keys])
        return np.where(earlier >= first[:, None], earlier, -1)

    def events(self, label: Ints, classes: Mapping[str, Ints]) -> Events:
        groups = np.column_stack([each.groups(label, classes) for each in self.attributes])
        return Events(groups, np.column_stack([each.digit.of(classes) for each in self.attributes]))

    def steps(self, token: Ints, time: Floats, rows: Ints, events: Events) -> Steps:
        """`rows` are the steps that are those events."""
        shape, (supply, stay) = (len(token), len(self.measures)), np.full((2, len(token)), np.nan)
        measures, scores = np.full(shape, -1), np.zeros(shape)
        for column, (place, measure) in enumerate(self.measures.items()):
            attribute, groups, digits = (
                self.attributes[place],
                events.groups[:, place],
                events.digits[:, place],
            )
            own = (groups >= 0) & (digits > 0)
            cells, at = (groups[own], digits[own]), rows[own]
            measures[at, column], scores[at, column] = measure[cells[0]], attribute.scores[cells]
            if attribute.durations is not None:
                (supply if attribute.role == "supply" else stay)[at] = attribute.durations[cells]
        latest, table = (
            [np.where(events.groups >= 0, events.digits, -1)[:, self.categories]],
            self.tokens.table[token[rows]],
        )
        for child, parent in self.tokens.links:  # The latest visit's token, and its rows so far.
            latest.append(np.where(table == parent, token[rows], -1))
            latest.append(np.where(table == child, ONE_MORE, (table == parent) - 1))
        categories = np.full((len(token), len(self.latest_sizes)), -1)
        categories[rows] = np.column_stack(latest)
        return Steps(token, time, supply, stay, measures, scores, categories)

    def read(
        self, state: HistoryState, slots: Ints, steps: Steps, outline: Outline, previous: Array | None = None
    ) -> Reading:
        """Take each step. `previous` holds the contexts before it; by default, those of the row above."""
        subjects, scores, categories, changes = advance(self.tables, state, slots, steps)
        now, fresh, opening = subjects["now"], subjects["window"] == 0, subjects["together"] == 0
        bands, times = self.contexts.clocks.read(outline.origins, now, subjects["before"])
        factors = self.contexts.factors(self.tokens, subjects, outline, bands)
        factors += [
            Factor(categories[:, place], size, "plain" if place < len(self.categories) else "levels")
            for place, size in enumerate(self.latest_sizes)
        ]
        starts = np.cumsum([0, *(factor.size for factor in factors)])
        contexts = (np.column_stack([factor.classes for factor in factors]) + starts[:-1]).astype(np.int32)
        previous = np.roll(contexts, 1, axis=0) if previous is None else previous
        elapsed = self.bins.calendar.elapsed(np.array([outline.first, now, outline.last, 0 * now]))
        numbers = [outline.numbers, *times, *progress(subjects, outline, elapsed)]
        inputs = Inputs(
            changes=hstack([_changes(previous, contexts, fresh, starts[-1]), changes], format="csr"),
            numbers=np.column_stack(numbers).astype(np.float32),
            scores=scores,
            bag_sizes=1
            + np.stack([0 * slots, subjects["distinct"], subjects["together"]], 1, dtype=np.float32),
            urgency=urgency(now, outline, elapsed).astype(np.float32),
            floor=self.tokens.floor.take(subjects["token"], mode="clip") * ~opening,
            opening=opening,
            fresh=fresh,
        )
        left = np.maximum(outline.occasions - subjects["occasions"] - 1, 1)
        window = TimeWindow(
            now,
            outline.last,
            outline.landmark_after(now),
            subjects["due"],
            subjects["visit_end"],
            left,
            is_spent(subjects, outline),
            outline.traits,
        )
        return Reading(inputs, factors, contexts, subjects, window)

    def replay(self, histories: Histories, outline: Outline) -> Replay:
        """Whole histories, which have their tokens, as steps."""
        end, rows = len(self.tokens), np.arange(len(histories)) + np.cumsum(histories.opens) - 1
        token = np.full(len(histories) + histories.opens.sum(), end)
        token[rows] = histories.classes[TOKEN]
        event, before = np.cumsum(token < end) - 1, np.roll(token, 1)
        before[rows[histories.starts]] = START
        events, owner, now = (
            self.events(histories.label, histories.classes),
            histories.owner[event],
            histories.time[event],
        )
        steps = self.steps(before, now, rows + 1, events)
        reading = self.read(self.state(1), np.zeros_like(token), steps, outline.take(owner))
        moves = np.flatnonzero((token == end) & (now < reading.window.last))
        return Replay(
            reading, token, owner, moves, self.bins.encode(reading.window.take(moves), now[moves + 1]), events
        )


def _changes(before: Array, after: Array, fresh: np.ndarray, size: int) -> csr_array:
    """[rows, contexts]: -1 for each that no longer holds, and 1 for each that now does."""
    differs = before != after
    kept = np.hstack([differs & ~fresh[:, None], differs | fresh[:, None]])
    signs = np.broadcast_to(np.repeat(np.array([-1, 1], dtype=np.int8), after.shape[1]), kept.shape)
    ends = np.append(0, np.cumsum(kept.sum(axis=1))).astype(np.int32)
    return csr_array((signs[kept], np.hstack([before, after])[kept], ends), (len(after), size))
