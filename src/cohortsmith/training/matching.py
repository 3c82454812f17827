"""Matches a few moments of the network's own histories to those of real ones.

It was trained to read real histories. Its own are a little less coherent, and errors feed on each other: rare
codes would come out a quarter too seldom, and a measure's level would drift.
"""

from typing import NamedTuple

import numpy as np
import torch

from cohortsmith import progress
from cohortsmith.columns.arrays import Array, Floats
from cohortsmith.model.corpus import Corpus
from cohortsmith.model.generator import Generator
from cohortsmith.model.histories import Histories
from cohortsmith.model.sequence.config import SAMPLE_EVENTS
from cohortsmith.model.sequence.encoder import Encoder
from cohortsmith.model.sequence.network import Network, threads
from cohortsmith.model.sequence.sampler import sample
from cohortsmith.model.sequence.tokens import TOKEN

STEPS = 0.7, 0.6, 0.4
DRAWN_EVENTS, MOST_COPIES = 70_000, 2  # Each step draws about so many events, or copies of the cohort.
# Repeats and scores feed on themselves, so a small push moves them far.
REPEAT_GAIN, SCORE_GAIN = 0.5, 0.35
LONG_HISTORY = 900  # Steps.
PSEUDOCOUNT, TRUSTED_COPY = 3, 0.25


class _Moments(NamedTuple):
    subjects: int
    holders: Floats
    """By item."""
    repeats: Floats
    """By item, for each holder."""
    scores: Floats
    """By measure: the mean."""


def matched(generator: Generator, weights: dict[str, Array], corpus: Corpus, seed: int) -> dict[str, Array]:
    """The weights with their intercepts moved by stochastic approximation (Robbins and Monro 1951)."""
    assert generator.lstm
    network, rng = Network.restored(generator.lstm.config, weights), np.random.default_rng([seed, 2])
    encoder, copies = network.config.encoder, min(DRAWN_EVENTS / corpus.events, MOST_COPIES)
    # A larger cohort drifts less, and the few subjects drawn would mostly add their own noise.
    count, trust = int(corpus.plans.count * copies) + 1, min(copies / TRUSTED_COPY, 1)
    histories, plans = corpus.sample(SAMPLE_EVENTS), generator.plans(count * len(STEPS), rng)
    # The longest histories are left out of both sides, since they would take most of the time.
    longest = max(LONG_HISTORY, np.quantile(histories.steps, 0.5))
    real = _moments(encoder, histories.only(np.flatnonzero(histories.steps <= longest)))
    plans = plans[plans.length + plans.occasions <= longest]
    with threads(1):
        for step in progress.track(STEPS, "Matching counts", len(STEPS)):
            drawn = _moments(encoder, sample(network, plans[rng.permutation(plans.count)[:count]], rng))
            wanted = real.holders * drawn.subjects / real.subjects
            first = _logit(wanted, drawn.subjects) - _logit(drawn.holders, drawn.subjects)
            clumps = drawn.holders / np.maximum(real.repeats, 1)
            again = np.log((real.repeats * clumps + PSEUDOCOUNT) / (drawn.repeats * clumps + PSEUDOCOUNT))
            again[len(encoder.tokens) :] = 0
            shifts = first, REPEAT_GAIN * again, SCORE_GAIN * (real.scores - drawn.scores)
            network.shift(*(torch.tensor(trust * step * each, dtype=torch.float32) for each in shifts))
    return network.weights()


def _moments(encoder: Encoder, histories: Histories) -> _Moments:
    histories = encoder.tokens.encode(histories)
    items, measures = encoder.tokens.items, encoder.tables.measures
    _, item, counts = encoder.tokens.holdings(histories)
    holders, rows = np.bincount(item, minlength=items), np.arange(len(histories))
    steps = encoder.steps(
        histories.classes[TOKEN], histories.time, rows, encoder.events(histories.label, histories.classes)
    )
    measure, scores = steps.measures[steps.measures >= 0], steps.scores[steps.measures >= 0]
    means = np.bincount(measure, scores, measures) / (np.bincount(measure, None, measures) + 50)
    return _Moments(
        len(histories.starts),
        holders.astype(float),
        np.bincount(item, counts - 1, items) / np.maximum(holders, 1),
        means,
    )


def _logit(holders: Floats, subjects: int) -> Floats:
    """Damped near 1, where a few subjects who lack an item would otherwise move it far."""
    return np.log((holders + PSEUDOCOUNT) / (1.1 * subjects - holders + PSEUDOCOUNT))
