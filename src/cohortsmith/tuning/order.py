"""The order in which the trees draw the baseline, by how well a classifier then tells real from synthetic."""

from dataclasses import dataclass

import numpy as np
from optuna.distributions import FloatDistribution
from upath import UPath

from cohortsmith.columns.arrays import Array
from cohortsmith.columns.layout import Layout
from cohortsmith.columns.variables import Categorical, Variable, in_order
from cohortsmith.evaluation.summaries import Feature
from cohortsmith.evaluation.utility.distinguishability import measure_distinguishability
from cohortsmith.model.calendar import Calendar
from cohortsmith.model.corpus import Corpus
from cohortsmith.model.plan.planner import Planner
from cohortsmith.model.plan.plans import Plans
from cohortsmith.parallel import Threads, Workers
from cohortsmith.tuning.search import Budget, Report, Search, Settings

VALIDATION = 0.3
NOISE = 0.002  # Of distinguishability: a smaller gain is no reason to change the order, or to go on.


@dataclass(frozen=True)
class _Shared:
    variables: list[Variable]
    calendars: dict[str, dict[int, Calendar]]
    fitted: Plans
    validation: Plans
    seed: int


@dataclass(frozen=True)
class Order:
    columns: list[str]
    before: float
    after: float


def best_order(
    corpus: Corpus, layout: Layout, folder: UPath, budget: Budget, workers: Workers, seed: int
) -> Order | None:
    """Each column has a priority, which Optuna searches. None when there is no order to choose."""
    fields = {field.slot: field for field in layout.baseline if not field.marks}
    variables = [variable for variable in corpus.variables if variable.slot in fields]
    validating = np.arange(corpus.plans.count) < VALIDATION * corpus.plans.count
    if len(variables) < 2 or validating.sum() < 20:
        return None
    calendars = {slot: own for slot, own in corpus.calendars.items() if slot in fields}
    shared = _Shared(variables, calendars, corpus.plans[~validating], corpus.plans[validating], seed)
    start = {variable.slot: place / len(variables) for place, variable in enumerate(variables)}
    space = dict.fromkeys(start, FloatDistribution(0, 1))
    search = Search(_distinguishability, shared, space, start, folder, budget, good_enough=NOISE)
    outcomes = search.run("Trying column orders", workers, seed)
    best = min(outcomes, key=lambda outcome: (outcome.score or 0) + NOISE * (outcome.settings != start))
    columns = [fields[variable.slot].name for variable in _ordered(variables, best.settings)]
    return Order(columns, outcomes[0].score or 0, best.score or 0)


def _ordered(variables: list[Variable], priorities: Settings) -> list[Variable]:
    return in_order(variables, sorted(priorities, key=priorities.__getitem__))


def _distinguishability(shared: _Shared, priorities: Settings, _: Report) -> float:
    alone, variables = Threads(1), shared.variables
    planner = Planner.fit(
        _ordered(variables, priorities), shared.fitted, shared.calendars, shared.seed, alone
    )
    drawn = planner.draw(shared.validation.count, np.random.default_rng(shared.seed))
    features = [
        Feature(
            v.slot, "baseline", tuple(map(str, v.vocabulary.values)) if isinstance(v, Categorical) else None
        )
        for v in variables
    ]
    sides = [_matrix(plans, variables) for plans in (shared.validation, drawn, shared.fitted)]
    return measure_distinguishability(features, sides, alone, shared.seed).score.value


def _matrix(plans: Plans, variables: list[Variable]) -> Array:
    columns = [plans.modelled.get(variable.slot, plans.classes[variable.slot]) for variable in variables]
    return np.column_stack(columns).astype(np.float32)
