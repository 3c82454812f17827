"""The LSTM's size, depth, learning rate, batch and embeddings, by validation loss."""

import itertools
from dataclasses import dataclass

from optuna import TrialPruned
from optuna.distributions import BaseDistribution, FloatDistribution, IntDistribution
from upath import UPath

from cohortsmith.errors import StudyError
from cohortsmith.model.corpus import Corpus
from cohortsmith.model.generator import Generator
from cohortsmith.parallel import Workers
from cohortsmith.study import Study
from cohortsmith.training.schedule import Schedule, sizes_for
from cohortsmith.tuning.search import Budget, Outcome, Report, Search, Settings


@dataclass(frozen=True)
class _Shared:
    study: Study
    generator: Generator
    corpus: Corpus


def best_network(
    study: Study, generator: Generator, corpus: Corpus, folder: UPath, budget: Budget, workers: Workers
) -> tuple[Outcome, Outcome]:
    """The study's own settings, and the best found around them."""
    sizes = sizes_for(study.model, corpus.events)
    schedule = Schedule.of(study.model, corpus, sizes, study.seed)
    rate, batch = schedule.learning_rate, schedule.batch_events
    start = sizes.model_dump(include={"hidden", "layers", "embedding"}) | {
        "learning_rate": rate,
        "batch_events": batch,
    }
    space: dict[str, BaseDistribution] = {
        "hidden": _around(sizes.hidden, 2),
        "layers": IntDistribution(1, sizes.layers + 1),
        "embedding": _around(sizes.embedding, 2),
        "learning_rate": FloatDistribution(rate / 5, rate * 3, log=True),
        "batch_events": _around(batch, 3),
    }
    search = Search(_validation_loss, _Shared(study, generator, corpus), space, start, folder, budget)
    outcomes = search.run("Trying LSTM settings", workers, study.seed)
    if not outcomes or outcomes[0].settings != start:
        raise StudyError(
            "model.learning_rate", f"training diverges at a rate of {rate:.3g}. Set a lower one."
        )
    return outcomes[0], min(outcomes, key=lambda outcome: outcome.score or 0)


def _around(value: int, factor: int) -> IntDistribution:
    return IntDistribution(max(1, value // factor), value * factor, log=True)


def _validation_loss(shared: _Shared, tried: Settings, report: Report) -> float:
    from cohortsmith.model.sequence.network import threads
    from cohortsmith.training.loop import fit
    from cohortsmith.training.process_group import SingleProcess

    settings, corpus, numbers = shared.study.model.model_copy(update=tried), shared.corpus, itertools.count()
    assert shared.generator.lstm
    config = shared.generator.lstm.config.model_copy(update={"sizes": sizes_for(settings, corpus.events)})
    schedule = Schedule.of(settings, corpus, config.sizes, shared.study.seed)
    with threads(1):
        weights, checks = fit(
            config, corpus, schedule, SingleProcess(), lambda check: report(next(numbers), check.validation)
        )
    if weights is None:
        raise TrialPruned
    return min(check.validation for check in checks)
