"""What is known of a history so far. One compiled function advances it, for training and for sampling.

An *item* is a token or a family. Each that a subject has had shows one class of each aspect, or none, and
every class of every item is a context. Contexts seldom change, so only the changes are given out.
"""

from typing import NamedTuple, Self

import numpy as np
from numba import njit
from scipy.sparse import csr_array

from cohortsmith.columns.arrays import Array, Floats, Ints

START = -1  # The step that begins a history.
COUNT_EDGES = np.array([2, 3, 4, 6, 10, 20, 40])
TOGETHER_CLASSES, RECENCY_CLASSES = 4, 16
DUE_EDGES = np.array([0.5, 0.8, 0.93, 0.999, 1.001, 1.07, 1.25, 2])  # Time since, over the interval expected.
# Had ever, now, or at the previous occasion; new now, or lately. These are shared: they bear on other items.
# Then how often, in all and now; how long ago; how due; used up.
ASPECTS = np.array(
    [1, 1, 1, 1, 1, len(COUNT_EDGES) + 1, TOGETHER_CLASSES, RECENCY_CLASSES, len(DUE_EDGES) + 1, 1]
)
FIRST_CLASS, CLASSES, SHARED_CLASSES = np.cumsum(ASPECTS) - ASPECTS, int(ASPECTS.sum()), 5
LATELY = 5  # Occasions.
REGULAR = 0.15  # Intervals that differ by less make a schedule.
ONE_MORE, MOST_CHILDREN = -2, 12
SCORE_UNIT, MEAN_MEMORY = 32, 6

SUBJECT = np.dtype(
    [(name, np.float64) for name in ("now", "before", "due", "visit_end")]
    + [
        (name, np.int32)
        for name in ("position", "events", "occasions", "together", "token", "distinct", "closed", "window")
    ]
)
ITEM = np.dtype(
    [
        ("last", np.float64),
        ("interval", np.float64),
        ("count", np.int32),
        ("onset", np.int32),
        ("together", np.int16),
        ("regular", np.bool_),
    ],
    align=True,
)


class Tables(NamedTuple):
    families: Ints
    """By token: its family's item, or -1 if that would be the token again."""
    most: Ints
    """By item: how many a subject can have."""
    recency: Floats
    """Edges between the classes."""
    usual: Floats
    """By token: the interval at which most subjects repeat it, or NaN."""
    first_closing: int
    window: int
    measures: int


class Steps(NamedTuple):
    """One row a step. Only events have more than a token and a time."""

    token: Ints
    time: Floats
    supply: Floats
    """The time after which the event says that it will recur; NaN if it does not."""
    stay: Floats
    """The length of the visit that it opens, or NaN."""
    measures: Ints
    """[steps, numbers]; -1 for none."""
    scores: Floats
    categories: Ints
    """[steps, categories]; -1 for none, or `ONE_MORE` than the last."""


class HistoryState(NamedTuple):
    """Several histories in progress, one in each slot."""

    subjects: Array
    items: Array
    held: Array
    """The items that each has had, from the first."""
    shown: Array
    scores: Array
    """[slots, 4, measures]: each measure's score now, its last before, their mean, and their count."""
    categories: Array

    @classmethod
    def empty(cls, slots: int, tables: Tables, categories: int) -> Self:
        shape = slots, len(tables.most)
        return cls(
            np.zeros(slots, SUBJECT),
            np.zeros(shape, ITEM),
            np.zeros(shape, np.int32),
            np.zeros((*shape, len(ASPECTS)), np.int8),
            np.zeros((slots, 4, tables.measures), np.float32),
            np.zeros((slots, categories), np.int32),
        )


class Observation(NamedTuple):
    """The state after each step."""

    subjects: Array
    scores: Array
    """[steps, 3 * measures], in `SCORE_UNIT`ths."""
    categories: Array
    """The latest class of each, from 1."""
    changes: csr_array
    """[steps, class * items + item]: 1 or -1. A window's first step gives all that hold."""


def advance(tables: Tables, state: HistoryState, slots: Ints, steps: Steps) -> Observation:
    subjects, scores, categories, changes, ends = _advance(tables, state, slots, steps)
    signs, contexts = np.where(changes < 0, -1, 1).astype(np.int8), np.maximum(changes, ~changes)
    shape = len(slots), CLASSES * len(tables.most)
    return Observation(subjects, scores, categories, csr_array((signs, contexts, ends), shape))


@njit(cache=True, nogil=True)
def _advance(tables: Tables, state: HistoryState, slots: Ints, steps: Steps) -> tuple[Array, ...]:
    count, size, tokens = len(slots), len(tables.most), len(tables.families)
    subjects, categories = np.empty(count, SUBJECT), np.empty((count, state.categories.shape[1]), np.int32)
    scores = np.empty((count, 3 * tables.measures), np.int8)
    changes, ends = [np.int32(0) for _ in range(0)], np.zeros(count + 1, np.int32)
    classes = np.empty(len(ASPECTS), np.int8)
    for row in range(count):
        slot, token, time = slots[row], steps.token[row], steps.time[row]
        subject, items, held, shown = (
            state.subjects[slot],
            state.items[slot],
            state.held[slot],
            state.shown[slot],
        )
        own, latest = state.scores[slot], state.categories[slot]
        subject.position += 1
        subject.token, family = token, -1
        if token == START:
            for item in held[: subject.distinct]:
                items[item].count = 0
            subject.position = subject.events = subject.occasions = subject.distinct = subject.closed = 0
            subject.now, subject.before, subject.visit_end, subject.together = time, np.nan, -np.inf, 0
            own[:], latest[:] = 0, 0
        elif token == tokens:
            subject.before, subject.now, subject.together = subject.now, time, 0
            subject.occasions += 1
            _close_scores(own)
        else:
            family = tables.families[token]
            subject.events += 1
            subject.together += 1
            subject.closed += token >= tables.first_closing
            if time + steps.stay[row] > subject.visit_end:
                subject.visit_end = time + steps.stay[row]
            for item in (token, family):
                if item >= 0:
                    if not items[item].count:
                        held[subject.distinct], shown[item], items[item].onset = item, -1, subject.occasions
                        subject.distinct += 1
                    _count(items[item], time)
                    items[item].regular &= item == token
            had = items[token]
            if steps.supply[row] > 0:
                had.interval, had.regular = steps.supply[row], True
            elif tables.usual[token] > 0 and not had.regular:
                had.interval, had.regular = tables.usual[token], True
            for column in range(steps.measures.shape[1]):
                if steps.measures[row, column] >= 0:
                    own[0, steps.measures[row, column]] = steps.scores[row, column] + 1e-6
            for column in range(len(latest)):
                if steps.categories[row, column] >= 0:
                    latest[column] = steps.categories[row, column] + 1
                elif steps.categories[row, column] == ONE_MORE:
                    latest[column] = min(latest[column], MOST_CHILDREN) + 1

        subject.window = subject.position % tables.window
        subject.due = _next_due(items, held[: subject.distinct], time)
        for item in held[: subject.distinct]:
            if subject.window and token != tokens and item != token and item != family:
                continue
            _classify(items[item], subject, tables.most[item], tables.recency, classes)
            for aspect in range(len(ASPECTS)):
                old, new = shown[item, aspect] if subject.window else -1, classes[aspect]
                if old != new and old >= 0:
                    changes.append(np.int32(~((FIRST_CLASS[aspect] + old) * size + item)))
                if old != new and new >= 0:
                    changes.append(np.int32((FIRST_CLASS[aspect] + new) * size + item))
                shown[item, aspect] = new
        subjects[row], ends[row + 1] = subject, len(changes)
        for column in range(len(latest)):
            categories[row, column] = latest[column]
        for kind in range(3):
            for measure in range(tables.measures):
                scores[row, kind * tables.measures + measure] = round(own[kind, measure] * SCORE_UNIT)
    return subjects, scores, categories, np.array(changes), ends


@njit(cache=True)
def _count(item: np.record, time: float) -> None:
    if not item.count:
        item.interval, item.regular, item.together = np.nan, False, 0
    elif time > item.last:
        item.regular = abs(time - item.last - item.interval) <= REGULAR * item.interval
        item.interval, item.together = time - item.last, 0
    item.last, item.together = time, min(item.together + 1, TOGETHER_CLASSES)
    item.count += 1


@njit(cache=True)
def _next_due(items: Array, held: Array, now: float) -> float:
    """The soonest time at which a regular token is due. Those due together, as a panel is, weigh more."""
    best, least, previous, votes = np.inf, np.inf, np.inf, 0
    for place in held:
        item = items[place]
        due = item.last + item.interval
        wait = due + REGULAR * item.interval - now
        if item.regular and wait > 0:
            votes, previous = votes + 1 if due == previous else 1, due
            if wait < least * votes**2:
                best, least = due, wait / votes**2
    return best


@njit(cache=True)
def _classify(item: np.record, subject: np.record, most: int, recency: Floats, classes: Array) -> None:
    """Each aspect's class, or -1."""
    since = subject.now - item.last
    classes[0], classes[1], classes[2] = 0, -1 if since else 0, 0 if item.last == subject.before else -1
    age = subject.occasions - item.onset
    classes[3], classes[4] = -1 if age else 0, 0 if 0 < age <= LATELY else -1
    classes[5], classes[6] = _band(COUNT_EDGES, item.count), -1 if since else item.together - 1
    classes[7] = _band(recency, since) if since else -1
    classes[8] = _band(DUE_EDGES, since / item.interval) if since and item.interval > 0 else -1
    classes[9] = 0 if item.count >= most else -1


@njit(cache=True)
def _band(edges: Array, value: float) -> int:
    band = 0
    for edge in edges:
        band += value >= edge
    return band


@njit(cache=True)
def _close_scores(scores: Array) -> None:
    now, last, mean, count = scores[0], scores[1], scores[2], scores[3]
    for measure in range(len(now)):
        if now[measure]:
            count[measure] += 1
            mean[measure] += (now[measure] - mean[measure]) / min(count[measure], MEAN_MEMORY)
            last[measure], now[measure] = now[measure], 0


@njit(cache=True, nogil=True)
def recall(memory: Ints, slots: Ints, keys: Ints, events: Ints) -> Ints:
    """For each event, the latest before it with its key. `memory` [slots, keys, lags] takes it in."""
    earlier = np.empty((len(slots), memory.shape[2]), np.int64)
    for row in range(len(slots)):
        own, newer = memory[slots[row], keys[row]], events[row]
        for lag in range(len(own)):
            earlier[row, lag] = own[lag]
            own[lag], newer = newer, own[lag]
    return earlier
