"""The trees that draw whole plans."""

import itertools
import zlib
from collections.abc import Mapping, Sequence
from functools import reduce
from typing import NamedTuple, Self

import numpy as np
from pydantic import BaseModel

from cohortsmith import progress
from cohortsmith.columns.arrays import Floats, Ints
from cohortsmith.columns.variables import Numeric, Variable
from cohortsmith.model.calendar import Calendar
from cohortsmith.model.plan.placement import Placement
from cohortsmith.model.plan.plans import DENSITY, ENDING, FIRST, LAST, OCCASIONS, Plans
from cohortsmith.model.plan.predictors import Interval, Observed, Summary
from cohortsmith.model.plan.step import Step
from cohortsmith.parallel import Workers

NEARLY_ALWAYS = 0.995  # An order that holds this often is a rule with a few errors in the data.
REDRAWS, MOST_INTERVALS, FEW_SPANS = 12, 8, 8
SUBJECTS_A_COLUMN, MOST_BLUR, WIDE = 25, 9, 20


class Planner(BaseModel, frozen=True):
    steps: list[Step]
    placements: dict[str, Placement]
    precedes: list[tuple[str, str]]
    """Pairs of dates that real subjects keep in order, such as birth and the first event."""
    intervals: list[Interval]

    @classmethod
    def fit(
        cls,
        variables: Sequence[Variable],
        real: Plans,
        calendars: Mapping[str, dict[int, Calendar]],
        seed: int,
        workers: Workers,
    ) -> Self:
        """`calendars` has an entry for each date."""
        summaries = {
            v.slot: Summary.fit(v, real.classes[v.slot], real.modelled.get(v.slot)) for v in variables
        }
        observed = {
            slot: summary.observe(real.classes[slot], real.modelled.get(slot))
            for slot, summary in summaries.items()
        }
        pairs = [
            (a, b)
            for a, b in itertools.permutations(calendars, 2)
            if _precedes(real.values[a], real.values[b])
        ]
        pairs = list(dict.fromkeys([(FIRST, LAST), *reversed(pairs)]))
        intervals = [
            Interval.fit(*pair, real.values) for pair in pairs[:MOST_INTERVALS] if pair[0] in real.values
        ]
        shared = _Shared(variables, summaries, observed, intervals, real, calendars, seed)
        fitted = list(
            progress.track(
                workers.map(_fit_step, shared, range(len(variables))), "Fitting trees", len(variables)
            )
        )
        return cls(
            steps=[step for step, _ in fitted],
            placements={step.variable.slot: placement for step, placement in fitted if placement},
            precedes=pairs,
            intervals=intervals,
        )

    def draw(
        self, count: int, rng: np.random.Generator, given: Plans | None = None, tries: int = REDRAWS
    ) -> Plans:
        """`given` holds the first few steps, already filled."""
        plans = given[np.arange(count)] if given else Plans(count, {}, {}, {})
        observed: dict[str, Observed] = {}
        for step in self.steps:
            if (slot := step.variable.slot) not in plans.classes:
                self._fill(step, plans, observed | _between(self.intervals, observed, plans), rng)
            observed[slot] = step.summary.observe(plans.classes[slot], plans.modelled.get(slot))
        if tries and len(rows := np.flatnonzero(self._off_schedule(plans, observed))):
            earlier = list(itertools.takewhile(LAST.__ne__, plans.classes))
            plans.put(rows, self.draw(len(rows), rng, plans[rows].only(earlier), tries - 1))
        return plans

    def _off_schedule(self, plans: Plans, observed: Mapping[str, Observed]) -> np.ndarray:
        """Where histories have one of a few spans: the plans whose last time leaves no room for theirs."""
        first = next((step for step in self.steps if step.variable.slot == FIRST), None)
        offset = first and getattr(first.variable, "offset", None)
        if not (first and offset and offset.base == LAST and first.variable.size <= FEW_SPANS):
            return np.zeros(plans.count, dtype=bool)
        off = np.abs(plans.values[FIRST] - plans.values[LAST] - plans.modelled[FIRST]) > 1e-6
        for name in first.forest.possible.keys() & observed.keys():
            off |= ~first.forest.possible[name][observed[name].classes, plans.classes[FIRST]] & (
                plans.classes[FIRST] > 0
            )
        return off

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
        self, step: Step, plans: Plans, before: Mapping[str, Observed], rng: np.random.Generator
    ) -> None:
        variable, slot = step.variable, step.variable.slot
        groups, rows = _groups(variable, plans), np.flatnonzero(_applies(slot, plans))
        classes = plans.classes[slot] = np.zeros(plans.count, dtype=np.int64)
        if not isinstance(variable, Numeric):
            classes[rows] = step.draw(_take(before, rows), groups[rows], rng)[0]
            return
        placement, modelled = self.placements[slot], np.full(plans.count, np.nan)
        before, strata = {**before, **placement.observe(variable, plans.values, groups)}, plans.strata(slot)
        needed = [name for name in plans.values if name in (*placement.anchors, *variable.needs)]
        earliest, latest = self._bounds(slot, plans.values)
        for _ in range(REDRAWS):
            classes[rows], within = step.draw(_take(before, rows), groups[rows], rng)
            others = {name: plans.values[name][rows] for name in needed}
            modelled[rows] = placement.place(
                variable, classes[rows], within, groups[rows], strata[rows], others, rng
            )
            values = variable.restore(modelled, groups, plans.values)
            lost = np.isnan(values) & ~np.isnan(modelled)  # Such as a gap where there is no start.
            known = plans.values | {slot: values}
            for each in (each for each in self.intervals if slot in (each.start, each.end)):
                lost |= known.get(each.end, np.nan) - known.get(each.start, np.nan) > each.longest
            if not len(rows := np.flatnonzero((values < earliest) | (values > latest) | lost)):
                break
        plans.modelled[slot], plans.values[slot] = modelled, np.clip(values, earliest, latest)

    def _bounds(self, slot: str, values: Mapping[str, Floats]) -> tuple[Floats, Floats]:
        floors = [values[a] for a, b in self.precedes if b == slot and a in values]
        ceilings = [values[b] for a, b in self.precedes if a == slot and b in values]
        return reduce(np.fmax, floors, np.array(-np.inf)), reduce(np.fmin, ceilings, np.array(np.inf))


class _Shared(NamedTuple):
    variables: Sequence[Variable]
    summaries: dict[str, Summary]
    observed: dict[str, Observed]
    intervals: list[Interval]
    real: Plans
    calendars: Mapping[str, dict[int, Calendar]]
    seed: int


def _fit_step(shared: _Shared, index: int) -> tuple[Step, Placement | None]:
    real, variable, earlier = shared.real, shared.variables[index], shared.variables[:index]
    slot, rows = variable.slot, np.flatnonzero(_applies(variable.slot, real))
    target, groups, placement = shared.observed[slot][rows], _groups(variable, real)[rows], None
    before = {other.slot: shared.observed[other.slot] for other in earlier}
    before = _take(before | _between(shared.intervals, before, real), rows)
    if isinstance(variable, Numeric):
        values = {
            each.slot: real.values[each.slot][rows]
            for each in (*earlier, variable)
            if each.slot in real.values
        }
        placement = Placement.fit(variable, values, target.classes, groups, shared.calendars.get(slot, {}))
        before |= placement.observe(variable, values, groups)
    # By a digest of the data too, so that runs repeat and no outsider can work the noise out.
    rng = np.random.default_rng([shared.seed, index, zlib.crc32(target.classes.tobytes())])
    # Each column's shares say a little of who was trained on, and those of many columns add up.
    blur = float(np.clip(SUBJECTS_A_COLUMN * len(shared.variables) / real.count - 1, 0, MOST_BLUR))
    blur *= len(shared.variables) > WIDE
    return Step.fit(variable, shared.summaries[slot], target, groups, before, blur, rng), placement


def _between(intervals: list[Interval], known: Mapping[str, Observed], plans: Plans) -> dict[str, Observed]:
    ready = (each for each in intervals if each.start in known and each.end in known)
    return {f"{each.start} to {each.end}": each.observe(plans.values) for each in ready}


def _applies(slot: str, plans: Plans) -> np.ndarray:
    """A history has times only if it has events, and a count of them only if it has several."""
    if slot == OCCASIONS:
        return plans.classes[FIRST] > 0
    return plans.classes[ENDING] > 0 if slot in (LAST, FIRST, DENSITY) else np.ones(plans.count, dtype=bool)


def _groups(variable: Variable, plans: Plans) -> Ints:
    return variable.groups(np.zeros(plans.count, dtype=np.int64), plans.classes)


def _take(columns: Mapping[str, Observed], rows: Ints) -> dict[str, Observed]:
    return {
        name: column if len(rows) == len(column.classes) else column[rows] for name, column in columns.items()
    }


def _precedes(earlier: Floats, later: Floats) -> bool:
    both = np.isfinite(earlier + later)
    return bool(both.any() and (earlier <= later)[both].mean() >= NEARLY_ALWAYS)
