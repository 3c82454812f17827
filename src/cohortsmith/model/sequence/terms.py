"""Direct terms: which pairs of a context and a token get a weight of their own.

A weight for every pair would cost more than the LSTM and remember people, so pairs are screened by counts.
"""

from typing import Self

import numpy as np
from numba import njit
from pydantic import BaseModel

from cohortsmith.columns.arrays import Array, Floats, Ints
from cohortsmith.model.histories import person_weights
from cohortsmith.model.sequence.constraints import FIXED, HAD, NEVER, Pairs, constraints
from cohortsmith.model.sequence.encoder import Encoder, Replay
from cohortsmith.model.sequence.state import CLASSES, SHARED_CLASSES

CLEAR = 1.5  # A pair's standard errors from chance.
RECURRING = 1.5  # Events for each holder.
# To keep d counts of n people gives a membership signal of about sqrt(d / n), so d grows with n.
PAIRS_A_PERSON, MOST_PAIRS = 32, 400_000


class DirectTerms(BaseModel, frozen=True):
    """Sparse [contexts, columns]. An entry names a weight: a fixed one, an item's on itself, or a pair's."""

    starts: Array
    columns: Array
    """The tokens, then the tokens until a subject has them, then the families."""
    weights: Array
    pairs: int
    base: Array
    again: Array
    """By token: its logit until a subject has it, and what is then added."""

    @classmethod
    def fit(cls, encoder: Encoder, replay: Replay, people: Ints, least: int, *, learnt: bool) -> Self:
        """`people` says whose each step is. A pair needs `least` of them, seen or expected."""
        tokens, inputs, factors = encoder.tokens, replay.reading.inputs, replay.reading.factors
        size, start, own = len(tokens), sum(factor.size for factor in factors), CLASSES * tokens.items
        seen, firsts, expected, cautious = _counts(
            replay, people, start + SHARED_CLASSES * tokens.items, size
        )
        taken = np.bincount(replay.token, None, size + 1)
        holders = np.bincount(replay.token, person_weights(people, replay.token), size + 1)[:size]
        # Where repeats are many they would drown first events, which then get pairs of their own.
        recurs = taken[:size] > RECURRING * holders
        clarity = np.hstack([_clarity(each, expected, cautious, least) for each in (seen, firsts)])
        always = (
            np.cumsum([factor.size for factor in factors])[
                [factor.role for factor in factors].index("budget")
            ]
            - 2
        )
        clarity[always, size:], room = 1e6, min(PAIRS_A_PERSON * len(np.unique(people)), MOST_PAIRS)
        clarity *= np.append(np.ones_like(recurs), recurs) & learnt
        context, column = np.nonzero(
            clarity > max(CLEAR, np.quantile(clarity, max(1 - room / clarity.size, 0)))
        )

        selves = np.arange((own - tokens.items) * learnt)
        by_item = [
            *constraints(encoder, factors, seen, cautious),
            (start + selves, selves % tokens.items, len(FIXED) + selves),
        ]
        parts: list[Pairs] = [
            (contexts, item + size * (item >= size), weight) for contexts, item, weight in by_item
        ]
        parts.append((start + np.arange(size), size + np.arange(size), HAD))
        parts.append((context, column, len(FIXED) + own + np.arange(len(column))))
        entries = np.hstack([np.broadcast_arrays(*part) for part in parts]).astype(np.int32)
        contexts, columns, weights = entries[:, np.argsort(entries[0], kind="stable")].copy()

        offered = (np.cumsum(np.bincount(inputs.floor, None, size + 1) - taken) + taken)[:size]
        had = np.clip(expected[start:].diagonal() / np.maximum(holders, 1), 0, 1) * learnt
        new = np.where(had > 0, holders, taken[:size])
        base, again = _logit(new, offered * (1 - had)), _logit(taken[:size] - new, offered * had)
        again = (again - base) * (had > 0)
        base[size - tokens.closing :], again[size - tokens.closing :] = NEVER, 0
        starts = np.searchsorted(contexts, np.arange(start + own + 1))
        return cls(starts=starts, columns=columns, weights=weights, pairs=len(column), base=base, again=again)


def _logit(taken: Array, offered: Array) -> Array:
    return np.log((taken + 0.5) / np.maximum(offered - taken, 1)).astype(np.float32)


def _clarity(seen: Array, expected: Array, cautious: Array, least: int) -> Array:
    return 2 * np.abs(np.sqrt(seen) - np.sqrt(expected)) * (np.maximum(seen, cautious) >= least)


def _counts(replay: Replay, people: Ints, contexts: int, size: int) -> list[Array]:
    """[contexts, tokens], in people: who had the token there, who first did there, and who would by chance.

    A second estimate of chance is the lower if a few long histories make up the context.
    """
    inputs, token = replay.reading.inputs, replay.token
    window_ends = np.append(np.flatnonzero(inputs.fresh), len(token))[np.cumsum(inputs.fresh)]
    changes = inputs.changes

    def summed(columns: Ints, weights: Floats) -> Array:
        table = np.zeros((contexts + 1, size + 2))
        _add(changes.indptr, changes.indices, changes.data, window_ends, columns, weights, table[:-1])
        table[-1] = np.bincount(columns, weights, size + 2)
        return table

    def expected(weights: Floats) -> Array:
        """A token is on offer at the steps that start at or below it, and do not stop short of it."""
        offered = np.cumsum(summed(inputs.floor, weights) - summed(token + 1, weights), axis=1)[:, :size]
        return np.maximum(offered[:-1] * (seen[-1] / np.maximum(offered[-1], 1e-9)), 0).astype(np.float32)

    first = np.zeros(len(token))
    first[np.unique(np.unique(people, return_inverse=True)[1] * (size + 1) + token, return_index=True)[1]] = 1
    tables = (summed(token, weights)[:, :size] for weights in (person_weights(people, token), first))
    seen, firsts = (np.maximum(table, 0).astype(np.float32) for table in tables)
    by_steps = expected(np.ones(len(token)))
    return [
        seen[:-1],
        firsts[:-1],
        by_steps,
        np.minimum(by_steps, expected(person_weights(people, 0 * token))),
    ]


@njit(cache=True, nogil=True)
def _add(
    starts: Array, contexts: Array, signs: Array, ends: Ints, columns: Ints, weights: Floats, table: Floats
) -> None:
    for step in range(len(ends)):
        for change in range(starts[step], starts[step + 1]):
            if contexts[change] < len(table):
                for later in range(step, ends[step]):
                    table[contexts[change], columns[later]] += signs[change] * weights[later]
