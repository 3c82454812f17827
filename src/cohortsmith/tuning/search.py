"""An Optuna search whose trials are tasks. Each leaves a file, which pruning and later searches read."""

import json
import time
import uuid
from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict, dataclass
from typing import Any, TypeVar

import optuna
from optuna.distributions import BaseDistribution
from optuna.trial import TrialState, create_trial
from upath import UPath

from cohortsmith import progress
from cohortsmith.parallel import Workers
from cohortsmith.storage.files import write_whole

Shared = TypeVar("Shared")
Settings = dict[str, Any]
Report = Callable[[int, float], None]
"""Takes a trial's score so far at a numbered check, and raises if the trial should stop."""


@dataclass(frozen=True)
class Budget:
    deadline: float
    """By the wall clock, which a cluster's nodes share."""
    trials: int
    """In all, counting those of earlier runs."""

    @property
    def spent(self) -> bool:
        return time.time() > self.deadline


@dataclass(frozen=True)
class Outcome:
    settings: Settings
    score: float | None
    """Lower is better. None when the trial was pruned."""
    course: list[tuple[int, float]]


@dataclass(frozen=True)
class Search[Shared]:
    objective: Callable[[Shared, Settings, Report], float]
    shared: Shared
    space: Mapping[str, BaseDistribution]
    start: Settings
    """The first trial, which always runs to its end, so that there is something to beat."""
    folder: UPath
    budget: Budget
    good_enough: float = float("-inf")

    def run(self, description: str, workers: Workers, seed: int) -> list[Outcome]:
        """The finished trials, the start first."""
        self.folder.mkdir(parents=True, exist_ok=True)
        if not self.outcomes():
            list(workers.map(_try, self, [self.start]))
        for _ in progress.track(
            workers.map(_try, self, self._proposals(seed)), description, self.budget.trials
        ):
            pass
        return [outcome for outcome in self.outcomes() if outcome.score is not None]

    def outcomes(self) -> list[Outcome]:
        found = [Outcome(**json.loads(file.read_bytes())) for file in sorted(self.folder.glob("*.json"))]
        return sorted(found, key=lambda outcome: outcome.settings != self.start)

    def recalled(self, seed: int = 0) -> optuna.Study:
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        pruner = optuna.pruners.MedianPruner(n_startup_trials=2, n_warmup_steps=3)
        study = optuna.create_study(
            sampler=optuna.samplers.TPESampler(n_startup_trials=6, seed=seed), pruner=pruner
        )
        for outcome in self.outcomes():
            state = TrialState.PRUNED if outcome.score is None else TrialState.COMPLETE
            trial = create_trial(
                state=state,
                value=outcome.score,
                params=outcome.settings,
                distributions=dict(self.space),
                intermediate_values=dict(outcome.course),
            )
            study.add_trial(trial)
        return study

    def _proposals(self, seed: int) -> Iterator[Settings]:
        for number in range(len(self.outcomes()), self.budget.trials):
            study = self.recalled(seed + number)
            finished = study.get_trials(states=[TrialState.COMPLETE])
            if self.budget.spent or not finished or study.best_value <= self.good_enough:
                return
            yield study.ask(dict(self.space)).params


def _try(search: Search[Any], settings: Settings) -> None:
    optional = settings != search.start
    if optional and search.budget.spent:
        return
    trial, course = search.recalled().ask(), []

    def report(check: int, score: float) -> None:
        course.append((check, score))
        trial.report(score, check)
        if optional and search.budget.spent:
            raise TimeoutError
        if optional and trial.should_prune():
            raise optuna.TrialPruned

    try:
        score = search.objective(search.shared, settings, report)
    except optuna.TrialPruned:
        score = None
    except TimeoutError:
        return
    outcome = json.dumps(asdict(Outcome(settings, score, course)))
    write_whole(search.folder / f"{uuid.uuid4().hex}.json", outcome.encode())
