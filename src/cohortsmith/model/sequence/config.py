"""All that fixes a network's shape and inputs, before any training. It needs no torch."""

from typing import Self

import numpy as np
from pydantic import BaseModel

from cohortsmith.columns.arrays import Array
from cohortsmith.model.corpus import Corpus
from cohortsmith.model.plan.planner import Planner
from cohortsmith.model.sequence.attributes import fit_attributes
from cohortsmith.model.sequence.clocks import Availability, Clocks
from cohortsmith.model.sequence.contexts import Contexts
from cohortsmith.model.sequence.encoder import Encoder
from cohortsmith.model.sequence.outline import Outliner
from cohortsmith.model.sequence.recurrence import Recurrence
from cohortsmith.model.sequence.terms import DirectTerms
from cohortsmith.model.sequence.timing import TimeBins
from cohortsmith.model.sequence.tokens import Tokens
from cohortsmith.study.settings import ModelSettings

SAMPLE_EVENTS = 1_500_000  # Enough to place bins and screen pairs.


class Sizes(BaseModel, frozen=True):
    hidden: int
    layers: int
    embedding: int
    dropout: float


class NetworkConfig(BaseModel, frozen=True):
    encoder: Encoder
    factors: list[int]
    """The size of each."""
    numbers: int
    terms: DirectTerms
    time_prior: Array
    """The log share of each class of time."""
    sizes: Sizes

    @classmethod
    def fit(cls, corpus: Corpus, planner: Planner, settings: ModelSettings, sizes: Sizes) -> Self:
        encodings, outliner, rng = corpus.encodings, Outliner.fit(corpus, planner), np.random.default_rng(0)
        sample = corpus.sample(SAMPLE_EVENTS)
        tokens = Tokens.fit(encodings, corpus, sample)
        sample, outline = tokens.encode(sample), outliner.outline(corpus.plans_of(sample), rng)
        shards = (
            (tokens.encode(each), outliner.outline(corpus.plans_of(each), rng).traits) for each in corpus
        )
        contexts = Contexts(
            outliner=outliner,
            clocks=Clocks.fit(sample, outline.origins),
            availability=Availability.fit(encodings, sample),
            calendar=encodings.layout.clock == "calendar",
        )
        encoder = Encoder(
            slots=[variable.slot for variable in encodings.attributes],
            tokens=tokens,
            attributes=fit_attributes(encodings, tokens, shards, sample),
            contexts=contexts,
            bins=TimeBins.fit(encodings, sample, outline.traits),
            recurrence=Recurrence.fit(encodings, tokens, sample),
            window=settings.window,
        )
        replay = encoder.replay(sample, outline)
        people = encodings.layout.person_of(sample.subject[sample.starts])[replay.owner]
        times = np.bincount(replay.times, minlength=encoder.bins.size) + 0.01
        return cls(
            encoder=encoder,
            factors=[factor.size for factor in replay.reading.factors],
            numbers=replay.reading.inputs.numbers.shape[1],
            terms=DirectTerms.fit(
                encoder, replay, people, encodings.min_subjects, learnt=settings.direct_terms
            ),
            time_prior=np.log(times / times.sum()).astype(np.float32),
            sizes=sizes,
        )
