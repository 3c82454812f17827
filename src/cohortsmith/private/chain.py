"""A log-linear model of histories, with one weight for each cell of the tables in `walks`."""

import numba
import numpy as np
from pydantic import BaseModel

from cohortsmith.columns.arrays import Array, Floats, Ints
from cohortsmith.columns.scales import Scales
from cohortsmith.model.plan.draws import pick
from cohortsmith.model.plan.plans import FIRST, LAST, Plans
from cohortsmith.private.walks import CLOSING, GAPS, NOW, OFTEN, RUNS, STARTS, Shape, Walks

FIRST_RUN = len(STARTS)
MOST_TOGETHER = 200
FEW_TOKENS = 10  # Past so many, what a subject has had says the same thing many times, and is damped.


class Chain(BaseModel, frozen=True):
    times: Scales
    family: Ints
    levels: int
    weights: dict[str, Array]

    @property
    def shape(self) -> Shape:
        starts = self.times.first[np.diff(self.times.bin, prepend=0) != 0]
        return Shape(self.family, int(self.family.max(initial=-1)) + 1, self.levels, starts)

    def ticks(self, times: Floats) -> Floats:
        return self.times.grid(np.zeros(len(times), dtype=np.int64)).nearest(times)

    def draw(self, plans: Plans, levels: Ints, closes: np.ndarray, rng: np.random.Generator) -> Walks:
        subject, tick = self._occasions(plans, rng)
        nothing = np.empty(0, dtype=np.int64)
        empty = Walks(np.arange(plans.count), levels, closes, subject, tick, nothing, nothing)
        when = np.column_stack([self.shape.band(tick), len(self.shape.bands) + empty.kind])
        own = self.weights
        occasion, token = _tokens(
            subject, empty.kind, when, levels, plans.budget - 2, self.family,
            own["tokens"][0], np.exp(own["chain"]), own["again"], own["when"], own["plan"],
            own["ever"] + own["ever"].T, own["now"] + own["now"].T, own["succession"], rng,
        )  # fmt: skip
        return Walks(empty.person, levels, closes, subject, tick, occasion, token)

    def _occasions(self, plans: Plans, rng: np.random.Generator) -> tuple[Ints, Floats]:
        """Times between the first and last are independent draws, in order, reweighted by their gaps."""
        edges = np.column_stack([self.times.first, self.times.last + 1]).ravel()
        mass = self.times.share * np.exp(self.weights["times"][0, self.times.bin - 1])
        reached = np.cumsum(np.column_stack([0 * mass + 1e-12, mass]))
        subject = np.flatnonzero(plans.occasions)
        now, last = (self.ticks(plans.values[slot][subject]) for slot in (FIRST, LAST))
        left, subjects, ticks = (
            plans.occasions[subject] - 2,
            [subject, subject[now < last]],
            [last, now[now < last]],
        )
        gaps = np.append(GAPS[np.ptp(edges) > GAPS], np.inf)
        while len(rows := np.flatnonzero((left > 0) & (now + 1 < last))):
            subject, now, last, left = subject[rows], now[rows], last[rows], left[rows]
            ends = np.interp(np.minimum(now[:, None] + gaps, last[:, None]), edges, reached)
            room = ends[:, -1:] - ends[:, :1] + 1e-300
            later = ((ends[:, -1:] - ends) / room) ** left[:, None]
            chances = -np.diff(later) * np.exp(self.weights["gaps"][0, : len(gaps) - 1]) + 1e-30
            bands, within = pick(chances / chances.sum(axis=1, keepdims=True), rng.random((len(rows), 1)))
            high, low = (np.take_along_axis(later, bands + step, 1) for step in (0, 1))
            drawn = ends[:, -1:] - room * (high - within * (high - low)) ** (1 / left[:, None])
            now, left = np.clip(np.floor(np.interp(drawn[:, 0], reached, edges)), now + 1, last - 1), left - 1
            subjects.append(subject)
            ticks.append(now)
        subject, tick = np.concatenate(subjects), np.concatenate(ticks)
        order = np.lexsort((tick, subject))
        return subject[order], tick[order]


@numba.njit(cache=True, nogil=True)
def _tokens(
    subject: Ints, kind: Ints, when_rows: Ints, levels: Ints, room: Ints, family: Ints,
    base: Floats, chain: Floats, again: Floats, when: Floats, plan: Floats,
    ever: Floats, now: Floats, succession: Floats, rng: np.random.Generator,
) -> tuple[Ints, Ints]:  # fmt: skip
    """The chain says whether an occasion goes on, and then all the terms choose its next token."""
    size, end = len(base), chain.shape[1] - 1
    occasions, tokens = np.empty((2, np.maximum(room, 0).sum()), dtype=np.int64)
    own, had, present, previous, following, reached = np.zeros((6, size))
    counts, latest = np.zeros((2, size), dtype=np.int64)
    written = limit = distinct = 0
    for occasion in range(len(subject)):
        if occasion == 0 or subject[occasion] != subject[occasion - 1]:
            own[:], had[:], following[:], counts[:], latest[:] = base, 0, 0, 0, -1
            limit, distinct = written + room[subject[occasion]], 0
            for level in levels[subject[occasion]]:
                own += plan[level]
        previous[:], following[:], present[:] = following, 0, 0
        state, (band, place) = kind[occasion], when_rows[occasion]
        for _ in range(min(MOST_TOGETHER, limit - written) * (size > 0)):
            may_end = state >= CLOSING
            if may_end and rng.random() * chain[state].sum() < chain[state, end]:
                break
            total = 0.0
            for token in range(size):
                logit = own[token] + when[band, token] + when[place, token] + present[token] + previous[token]
                if not counts[token]:
                    logit += had[token] / np.sqrt(1 + distinct / FEW_TOKENS)
                else:
                    logit += again[NOW if latest[token] == occasion else min(counts[token], OFTEN), token]
                total += np.exp(min(logit, 50)) * chain[state, family[token]]
                reached[token] = total
            token = min(int(np.searchsorted(reached, rng.random() * total)), size - 1)
            if not counts[token]:
                had += ever[token]
                distinct += 1
            if latest[token] != occasion:
                present += now[token]
                following += succession[token]
            start = FIRST_RUN + RUNS * family[token]
            state = min(state + 1, start + RUNS - 1) if start <= state < start + RUNS else start
            counts[token], latest[token] = counts[token] + 1, occasion
            occasions[written], tokens[written], written = occasion, token, written + 1
    return occasions[:written], tokens[:written]
