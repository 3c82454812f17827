"""The private generator as it is stored and drawn from. It holds nothing but functions of noisy answers."""

from dataclasses import replace

import numpy as np
from pydantic import BaseModel

from cohortsmith.columns.arrays import Ints
from cohortsmith.columns.variables import Variable
from cohortsmith.model.generator import Model
from cohortsmith.model.histories import Histories
from cohortsmith.model.plan.plans import DENSITY, ENDING, FIRST, LAST, Plans
from cohortsmith.private.attributes import Events
from cohortsmith.private.chain import Chain
from cohortsmith.private.planner import MixturePlanner
from cohortsmith.private.tokens import Tokens
from cohortsmith.private.walks import Walks

CLOSERS = "the closing labels"
MOST_CONTEXTS, CONTEXT_LEVELS = 10, 12


class Endings(BaseModel, frozen=True):
    """A class is 0 with no events. From 1 it counts the declared ending, then the found ones as bits."""

    declared: Ints
    found: Ints
    """Labels that come once, at the last time."""

    @property
    def size(self) -> int:
        return 1 + (len(self.declared) + 1 << len(self.found))

    def parts(self, classes: Ints) -> tuple[Ints, np.ndarray]:
        """The place of each declared ending from 1, or 0; and [subjects, found]."""
        code = np.maximum(classes - 1, 0)
        return code >> len(self.found), code[:, None] >> np.arange(len(self.found)) & 1 > 0


class PrivateGenerator(Model, frozen=True):
    planner: MixturePlanner
    endings: Endings | None = None
    tokens: Tokens | None = None
    chain: Chain | None = None
    density: float = 1
    """Room for events, by the occasion."""

    def plans(self, count: int, rng: np.random.Generator, given: Plans | None = None) -> Plans:
        plans = self.planner.draw(count, rng)
        if not self.endings:
            return plans
        closers, last = plans.classes[ENDING], plans.values[LAST]
        classes = {CLOSERS: closers, ENDING: (closers > 0) + self.endings.parts(closers)[0]}
        values = {FIRST: np.fmin(plans.values[FIRST], last), DENSITY: np.full(count, self.density)}
        return replace(plans, classes=plans.classes | classes, values=plans.values | values)

    def histories(self, plans: Plans, rng: np.random.Generator) -> Histories | None:
        if not (self.chain and self.tokens and self.endings):
            return None
        walks = self.walks(plans, rng)
        subject, place = np.nonzero(
            self.endings.parts(plans.classes[CLOSERS])[1] & (plans.occasions > 0)[:, None]
        )
        occasion = np.append(walks.occasion, np.searchsorted(walks.subject, subject, "right") - 1)
        order = np.argsort(occasion, kind="stable")
        token = np.append(walks.token, np.full(len(subject), -1))[order]
        label = np.append(self.tokens.label[walks.token], self.endings.found[place])[order]
        subject, time = (
            walks.subject[occasion[order]],
            self.chain.times.grid(0 * occasion).at(walks.tick[occasion[order]]),
        )
        classes = Events(self.tokens, subject, label, token).draw(self.chain.weights["attributes"], rng)
        return Histories(subject, label, np.fmin(time, plans.values[LAST][subject]), classes)

    def walks(self, plans: Plans, rng: np.random.Generator) -> Walks:
        assert self.chain
        closers = plans.classes[CLOSERS]
        levels = self.planner.levels(replace(plans, classes=plans.classes | {ENDING: closers}))
        return self.chain.draw(plans, self.contexts(levels), closers > 1, rng)

    def contexts(self, levels: Ints) -> Ints:
        """[subjects, columns]: rows of the table "plan". Ordered levels are pooled in quarters."""
        columns: list[Ints] = []
        for place in self.context_steps:
            step = self.planner.steps[place]
            size, is_number = step.chances.shape[1], step.column.variable.kind == "numeric"
            own = (
                -(-levels[place] * 4 // max(size - 1, 1))
                if is_number
                else np.minimum(levels[place], CONTEXT_LEVELS - 1)
            )
            columns.append(CONTEXT_LEVELS * len(columns) + own)
        return np.column_stack(columns)

    @property
    def context_steps(self) -> list[int]:
        """The outline's, and the first of the baseline's."""
        variables: list[Variable] = [step.column.variable for step in self.planner.steps]
        places = [place for place, own in enumerate(variables) if own.slot not in (FIRST, LAST)]
        return places[: MOST_CONTEXTS - 2] + places[MOST_CONTEXTS - 2 :][-2:]
