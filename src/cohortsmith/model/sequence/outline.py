"""A plan as the network reads it."""

import itertools
from typing import NamedTuple, Self

import numpy as np
from pydantic import BaseModel

from cohortsmith.columns.arrays import Array, Floats, Ints
from cohortsmith.columns.histograms import reached
from cohortsmith.model.corpus import Corpus
from cohortsmith.model.plan.planner import Planner
from cohortsmith.model.plan.plans import (
    DENSITY,
    ENDING,
    FIRST,
    FIRST_ENDING,
    LAST,
    OCCASIONS,
    Plans,
    planned_labels,
)
from cohortsmith.model.plan.predictors import Summary

# A history can miss its planned size. The network reads sizes with this much noise, so it learns not to mind.
SIZE_NOISE = 0.08
MOST_GIVEN, MOST_DATES = 80, 6
TRAITS, TRAITS_A_COLUMN = 63, 5


class Outline(NamedTuple):
    """One row a subject."""

    levels: Ints
    numbers: Array
    traits: Ints
    """Bits: the commonest levels of the first columns, or their quarters."""
    origins: Floats
    """[subjects, clocks]: time 0, the first time, the last, and some baseline dates."""
    events: Ints
    occasions: Ints
    budget: Ints
    endings: Ints
    """[subjects, 2]: the places of the first and last closing label among all such; negative for none."""

    def take(self, rows: np.ndarray) -> Outline:
        return Outline(*(each[rows] for each in self))

    @property
    def first(self) -> Floats:
        return self.origins[:, 1]

    @property
    def last(self) -> Floats:
        return self.origins[:, 2]

    def landmark_after(self, now: Floats) -> Floats:
        dates = self.origins[:, 3:] if self.origins.shape[1] > 3 else self.origins[:, :1]
        return np.where(dates > now[:, None], dates, np.inf).min(axis=1)


class Outliner(BaseModel, frozen=True):
    given: dict[str, Summary]
    """The columns of the plan that are read, by slot."""
    dates: list[str]
    longest: int
    """The most events that enough subjects have."""

    @classmethod
    def fit(cls, corpus: Corpus, planner: Planner) -> Self:
        """Of a wide baseline, it reads the columns that say most about a history's times and size."""
        encodings, steps = corpus.encodings, {step.variable.slot: step for step in planner.steps}
        sizes = DENSITY, OCCASIONS, FIRST, LAST
        relevant = itertools.chain(*itertools.zip_longest(*(steps[slot].forest.relevant for slot in sizes)))
        planned = (each.slot for each in planned_labels(steps))
        slots = dict.fromkeys([ENDING, *planned, *relevant, *reversed(steps)])
        summaries = [(slot, steps[slot].summary) for slot in slots if slot in steps and slot not in sizes]
        lengths = reached(
            corpus.plans.length, encodings.layout.person_of(corpus.subjects), encodings.min_subjects
        )
        return cls(
            # Traits come from the first, so the baseline's small columns lead.
            given=dict(sorted(summaries[:MOST_GIVEN], key=lambda pair: (" " in pair[0], pair[1].size))),
            dates=encodings.baseline_dates[:MOST_DATES] * (encodings.layout.clock == "calendar"),
            longest=int(lengths),
        )

    def outline(self, plans: Plans, rng: np.random.Generator) -> Outline:
        levels, noise = [], np.exp(SIZE_NOISE * rng.normal(size=plans.count))
        numbers, traits, bit = [np.log1p(plans.length * noise) / 4], np.zeros(plans.count, dtype=np.int64), 0
        for slot, summary in self.given.items():
            column = summary.observe(plans.classes[slot], plans.modelled.get(slot))
            levels.append(cells := column.levels)
            if column.score is not None:
                numbers.append(np.arcsinh(np.nan_to_num(column.score)))
                cells = quarters(cells, summary.size)
            traits |= (cells < min(TRAITS_A_COLUMN, TRAITS - bit)) * 1 << np.minimum(bit + cells, TRAITS)
            bit += min(summary.size, TRAITS_A_COLUMN)
        first, last = plans.classes[FIRST_ENDING], plans.classes[ENDING]
        return Outline(
            levels=np.column_stack(levels).astype(np.int32),
            numbers=np.column_stack(numbers).astype(np.float32),
            traits=traits,
            origins=np.column_stack(
                [0 * noise, *(plans.values[slot] for slot in (FIRST, LAST, *self.dates))]
            ),
            events=np.rint(plans.length * noise).astype(np.int64),
            occasions=np.rint(plans.occasions * noise).astype(np.int64),
            budget=np.minimum(plans.budget, self.longest),
            endings=np.column_stack([np.where(first > 0, first, last), last]) - 2,
        )


def quarters(bands: Ints, size: int) -> Ints:
    """Ordered bands as four, with 0 still for missing."""
    return -(-bands * 4 // max(size - 1, 1))
