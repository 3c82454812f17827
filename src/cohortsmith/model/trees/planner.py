"""The trees that draw whole plans."""

from collections.abc import Mapping, Sequence
from functools import reduce
from typing import Self

import numpy as np
from pydantic import BaseModel

from cohortsmith import progress
from cohortsmith.columns.arrays import Floats, Ints
from cohortsmith.columns.variables import Numeric, Variable
from cohortsmith.model.milestones import AFTER_INDEX, BY_INDEX, MOST_MILESTONES, PREFIX
from cohortsmith.model.plans import FIRST, LAST, LENGTH, Plans
from cohortsmith.model.trees.loners import Loners, extended
from cohortsmith.model.trees.predictors import CATEGORY_LEVELS, Observed
from cohortsmith.model.trees.step import Step, Summary
from cohortsmith.parallel import Workers

NEARLY_ALWAYS = 0.995  # An order that holds this often is a rule with a few errors in the data.
REDRAWS = 12


class Planner(BaseModel, frozen=True):
    steps: list[Step]
    precedes: list[tuple[str, str]]
    """Pairs of dates that real subjects keep in order, such as birth and the first event."""

    @classmethod
    def fit(
        cls, variables: Sequence[Variable], real: Plans, dates: Sequence[str], seed: int, workers: Workers
    ) -> Self:
        summaries = {
            v.slot: Summary.fit(v, real.classes[v.slot], real.modelled.get(v.slot)) for v in variables
        }
        observed = {
            slot: summary.observe(real.classes[slot], real.modelled.get(slot))
            for slot, summary in summaries.items()
        }
        fitted = workers.map(_fit_step, (variables, summaries, observed, real, seed), range(len(variables)))
        steps, factors = [], []
        for step, without in progress.track(fitted, "Fitting trees", len(variables)):
            steps.append(step)
            factors.append((real.classes[step.variable.slot], without))
        loners = Loners.by_step(factors, real.count)
        pairs = [(a, b) for a in dates for b in dates if a != b and _precedes(real.values[a], real.values[b])]
        return cls(
            steps=[step.model_copy(update={"loners": own}) for step, own in zip(steps, loners, strict=True)],
            precedes=[*pairs, (FIRST, LAST)],
        )

    def draw(self, count: int, rng: np.random.Generator, given: Plans | None = None) -> Plans:
        """`given` holds the first few steps, already filled."""
        plans = given[np.arange(count)] if given else Plans(count, {}, {}, {})
        observed, digests = dict[str, Observed](), np.zeros(count, dtype=np.int64)
        for step in self.steps:
            if (slot := step.variable.slot) not in plans.classes:
                self._fill(step, plans, observed | _promised(observed), digests, rng)
            observed[slot] = step.summary.observe(plans.classes[slot], plans.modelled.get(slot))
            digests = extended(digests, plans.classes[slot])
        return plans

    def reordered(self, plans: Plans) -> Plans:
        """After a history's ends have moved, move any baseline date that they passed."""
        values = dict(plans.values)
        for variable in (step.variable for step in reversed(self.steps)):
            if isinstance(variable, Numeric) and variable.slot not in (FIRST, LAST):
                own, (earliest, latest) = values[variable.slot], self._bounds(variable.slot, values)
                if len(rows := np.flatnonzero((own < earliest) | (own > latest))):
                    grid = (variable.limits or variable.scales).grid(_groups(variable, plans)[rows])
                    passed, bound = (own > latest)[rows], np.where(own > latest, latest, earliest)[rows]
                    own = values[variable.slot] = own.copy()
                    own[rows] = grid.at(np.where(passed, grid.floor(bound), grid.ceil(bound)))
        return Plans(plans.count, plans.classes, plans.modelled, values)

    def _fill(
        self,
        step: Step,
        plans: Plans,
        before: Mapping[str, Observed],
        digests: Ints,
        rng: np.random.Generator,
    ) -> None:
        variable, slot = step.variable, step.variable.slot
        groups = _groups(variable, plans)
        rows = np.flatnonzero(_applies(slot, plans))
        plans.classes[slot] = np.zeros(plans.count, dtype=np.int64)
        if not isinstance(variable, Numeric):
            plans.classes[slot][rows] = step.draw(_take(before, rows), digests[rows], groups[rows], rng)[0]
            return
        modelled = plans.modelled[slot] = np.full(plans.count, np.nan)
        earliest, latest = self._bounds(slot, plans.values)
        for _ in range(REDRAWS):
            plans.classes[slot][rows], within = step.draw(
                _take(before, rows), digests[rows], groups[rows], rng
            )
            modelled[rows] = variable.scales.decode(plans.classes[slot][rows], groups[rows], within)
            values = variable.restore(modelled, groups, plans.values)
            lost = np.isnan(values) & ~np.isnan(modelled)  # Such as a gap where there is no start.
            if not len(rows := np.flatnonzero((values < earliest) | (values > latest) | lost)):
                break
        plans.values[slot] = np.clip(values, earliest, latest)

    def _bounds(self, slot: str, values: Mapping[str, Floats]) -> tuple[Floats, Floats]:
        floors = [values[a] for a, b in self.precedes if b == slot and a in values]
        ceilings = [values[b] for a, b in self.precedes if a == slot and b in values]
        return reduce(np.fmax, floors, np.array(-np.inf)), reduce(np.fmin, ceilings, np.array(np.inf))


def _fit_step(
    shared: tuple[Sequence[Variable], dict[str, Summary], dict[str, Observed], Plans, int], index: int
) -> tuple[Step, Floats]:
    variables, summaries, observed, real, seed = shared
    variable, rng = variables[index], np.random.default_rng([seed, index])
    rows = np.flatnonzero(_applies(variable.slot, real))
    earlier = {other.slot: observed[other.slot] for other in variables[:index]}
    before = _take(earlier | _promised(earlier), rows)
    target, groups = observed[variable.slot][rows], _groups(variable, real)[rows]
    without = np.ones(real.count)
    step, without[rows] = Step.fit(variable, summaries[variable.slot], target, groups, before, rng)
    return step, without


def _applies(slot: str, plans: Plans) -> np.ndarray:
    """A history has a last time only if it has events, and more to plan only if it has several."""
    if slot in (LENGTH, FIRST) or slot.startswith(PREFIX):
        return plans.first_label >= 0
    return plans.last_label >= 0 if slot == LAST else np.ones(plans.count, dtype=bool)


def _promised(before: Mapping[str, Observed]) -> dict[str, Observed]:
    """The milestones so far in sum, which bound a history's length and say on which side it starts."""
    sides = [column.classes for name, column in before.items() if name.startswith(PREFIX)]
    if not sides:
        return {}
    early, late = (np.count_nonzero(np.array(sides) & side, axis=0) for side in (BY_INDEX, AFTER_INDEX))
    total, starts_early = early + late, np.minimum(early, 1)
    return {
        "events promised": Observed(
            total, 2 * MOST_MILESTONES + 1, np.minimum(total, CATEGORY_LEVELS - 1), total / 4
        ),
        "starts early": Observed(starts_early, 2, starts_early),
    }


def _groups(variable: Variable, plans: Plans) -> Ints:
    return variable.groups(np.zeros(plans.count, dtype=np.int64), plans.classes)


def _take(columns: Mapping[str, Observed], rows: Ints) -> dict[str, Observed]:
    return {
        name: column if len(rows) == len(column.classes) else column[rows] for name, column in columns.items()
    }


def _precedes(earlier: Floats, later: Floats) -> bool:
    both = np.isfinite(earlier + later)
    return bool(both.any() and (earlier <= later)[both].mean() >= NEARLY_ALWAYS)
