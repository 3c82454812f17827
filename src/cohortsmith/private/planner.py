"""Draws plans from the mixture, a variable at a time."""

from functools import reduce

import numpy as np
from pydantic import BaseModel

from cohortsmith.columns.arrays import Array, Floats, Ints
from cohortsmith.columns.variables import Numeric
from cohortsmith.model.plan.draws import pick
from cohortsmith.model.plan.plans import ENDING, FIRST, LAST, OCCASIONS, Plans
from cohortsmith.private.encoding import Column

REDRAWS, SORTED_BY = 8, 12
GOLDEN = (5**0.5 - 1) / 2


class Step(BaseModel, frozen=True):
    column: Column
    levels: Ints
    """By class. A category's rarer classes share one."""
    chances: Array
    """[components, levels]"""


class MixturePlanner(BaseModel, frozen=True):
    steps: list[Step]
    precedes: list[tuple[str, str]]

    def draw(self, count: int, rng: np.random.Generator) -> Plans:
        plans, drawn = Plans(count, {}, {}, {}), [rng.permutation(count)]
        posterior = np.ones((count, len(self.steps[0].chances)), dtype=np.float32)
        for step in self.steps:
            # Evenly spread along rows that are alike, so that counts come out near their expectation.
            uniforms = np.empty(count)
            uniforms[np.lexsort([drawn[0], *drawn[SORTED_BY:0:-1]])] = (
                rng.random() + GOLDEN * np.arange(count)
            ) % 1
            self._fill(step, plans, posterior @ step.chances, uniforms, rng)
            drawn.append(step.levels[plans.classes[step.column.variable.slot]])
            posterior *= step.chances.T[drawn[-1]] + np.float32(1e-20)
            posterior /= posterior.sum(axis=1, keepdims=True)
        return plans

    def levels(self, plans: Plans) -> Ints:
        """[variables, subjects]"""
        return np.array([step.levels[plans.classes[step.column.variable.slot]] for step in self.steps])

    def _fill(
        self, step: Step, plans: Plans, chances: Array, uniforms: Floats, rng: np.random.Generator
    ) -> None:
        variable, slot = step.column.variable, step.column.variable.slot
        groups, overall = (
            variable.groups(np.zeros(plans.count, dtype=np.int64), plans.classes),
            step.column.counts.sum(axis=0),
        )
        within = overall / (np.bincount(step.levels, overall)[step.levels] + 1e-300)
        weights = (chances[:, step.levels] * within + 1e-7 * overall / overall.sum()) * (
            step.column.counts_in(groups) > 0
        )
        if (present := _present(slot, plans)) is not None:
            weights[:, 1:] *= present[:, None]
            weights[:, 0] = ~weights[:, 1:].any(axis=1)
        weights[:, 0] += ~weights.any(axis=1)
        weights /= weights.sum(axis=1, keepdims=True)
        classes = plans.classes[slot] = pick(weights, uniforms[:, None])[0][:, 0]
        if not isinstance(variable, Numeric):
            return
        earlier, later = (
            [
                plans.values[pair[side]]
                for pair in self.precedes
                if pair[1 - side] == slot and pair[side] in plans.values
            ]
            for side in (0, 1)
        )
        earliest, latest = (
            reduce(np.fmax, earlier, np.array(-np.inf)),
            reduce(np.fmin, later, np.array(np.inf)),
        )
        modelled, rows = np.full(plans.count, np.nan), np.arange(plans.count)
        for attempt in range(REDRAWS):
            if attempt > 1:  # At first only within the class, which keeps the counts.
                classes[rows] = pick(weights[rows], rng.random((len(rows), 1)))[0][:, 0]
            modelled[rows] = variable.scales.decode(classes[rows], groups[rows], rng.random(len(rows)))
            values = variable.restore(modelled, groups, plans.values)
            rows = np.flatnonzero(
                (values < earliest) | (values > latest) | (slot == FIRST and values == latest)
            )
            if not len(rows):
                break
        plans.modelled[slot], plans.values[slot] = modelled, np.clip(values, earliest, latest)


def _present(slot: str, plans: Plans) -> np.ndarray | None:
    """A history has times only if it has events, and a first time only if it has several."""
    if slot == FIRST:
        return plans.values[OCCASIONS] > 1
    return plans.classes[ENDING] > 0 if slot in (LAST, OCCASIONS) else None
