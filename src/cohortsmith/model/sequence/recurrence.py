"""How often, and how soon, a subject's tokens come again."""

from typing import Self

import numpy as np
from pydantic import BaseModel

from cohortsmith.columns.arrays import Floats, Ints
from cohortsmith.columns.encodings import Encodings
from cohortsmith.columns.histograms import reached
from cohortsmith.model.histories import Histories, person_weights
from cohortsmith.model.sequence.state import RECENCY_CLASSES, REGULAR
from cohortsmith.model.sequence.tokens import TOKEN, Tokens

USUAL_SHARE = 0.25  # Of a token's repeats, near one interval.
SURELY_MOST = 10  # So many subjects who reach a count, and none who pass it, make it a limit.


class Recurrence(BaseModel, frozen=True):
    most: Ints
    """By item: how many a subject can have."""
    edges: Floats
    """Between the classes of recency."""
    usual: Floats
    """By token: the interval at which many subjects repeat it, or NaN."""

    @classmethod
    def fit(cls, encodings: Encodings, tokens: Tokens, sample: Histories) -> Self:
        events, gaps = sample.recurrences(sample.classes[TOKEN])
        token, people = sample.classes[TOKEN][events], encodings.layout.person_of(sample.subject[events])
        return cls(
            most=_most(encodings, tokens, sample),
            edges=np.quantile(gaps, np.linspace(0.03, 0.98, RECENCY_CLASSES - 1)) if len(gaps) else [],
            usual=_modes(token, gaps, person_weights(people, token), len(tokens), encodings.min_subjects),
        )


def _most(encodings: Encodings, tokens: Tokens, sample: Histories) -> Ints:
    """A token's plain limit, if it has one. A family's count is also trimmed, as a number's range is."""
    (owner, item, counts), most = tokens.holdings(sample), np.zeros(len(tokens) + tokens.families)
    np.maximum.at(most, item, counts)
    most[np.bincount(item, counts == most[item], len(most)) < SURELY_MOST] = np.inf
    people = encodings.layout.person_of(sample.subject[sample.starts])[owner]
    for family in range(len(tokens), len(most)):
        most[family] = np.fmin(
            most[family], reached(counts[item == family], people[item == family], encodings.min_subjects)
        )
    most[: len(tokens)] = np.minimum(most[: len(tokens)], most[len(tokens) + tokens.family])
    return np.minimum(most, 2**31).astype(np.int64)


def _modes(token: Ints, gaps: Floats, weights: Floats, size: int, least: int) -> Floats:
    """By token: the middle of the gaps within the busiest narrow band, if that holds enough people."""
    places = token * 1000 + np.log(gaps)  # So that one search serves every token.
    order = np.argsort(places)
    places, token, gaps, totals = (
        places[order],
        token[order],
        gaps[order],
        np.append(0, np.cumsum(weights[order])),
    )
    low, high = (np.searchsorted(places, places + side) for side in (-REGULAR, REGULAR))
    near, modes = totals[high] - totals[low], np.full(size, np.nan)
    enough = np.flatnonzero(
        near >= np.maximum(USUAL_SHARE * np.bincount(token, weights[order])[token], least)
    )
    best = enough[np.argsort(near[enough])]
    modes[token[best]] = gaps[(low + high)[best] // 2]
    return modes
