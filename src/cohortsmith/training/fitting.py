"""The trees, then the LSTM."""

import itertools
from dataclasses import asdict
from functools import partial
from typing import TYPE_CHECKING, Any

from upath import UPath

from cohortsmith import progress
from cohortsmith.columns.encodings import Encodings
from cohortsmith.errors import StudyError
from cohortsmith.model.corpus import Corpus
from cohortsmith.model.generator import Generator, Lstm
from cohortsmith.model.lstm.rules import Rules
from cohortsmith.model.lstm.schedule import Schedule, sizes_for
from cohortsmith.model.lstm.timing import Timing
from cohortsmith.model.plans import FIRST, LAST
from cohortsmith.model.trees.planner import Planner
from cohortsmith.parallel import Workers
from cohortsmith.storage.delta import count_rows
from cohortsmith.storage.prepared import Prepared
from cohortsmith.study import Study
from cohortsmith.training.crew import Crew

if TYPE_CHECKING:
    from cohortsmith.model.lstm.loop import Check

TIMING_SHARDS = 6  # Enough to place the sojourn bins.


def fit_generator(
    study: Study, prepared: Prepared, checkpoint: UPath, workers: Workers, crew: Crew | None = None
) -> tuple[Generator, dict[str, Any]]:
    """The generator, and a summary of its training. An interrupted fit goes on from `checkpoint`."""
    generator, corpus = untrained_generator(study, prepared, workers)
    if not generator.lstm:
        return generator, {"checks": []}
    # A flat table never pays for importing torch.
    from cohortsmith.model.lstm.loop import fit
    from cohortsmith.model.lstm.team import Solo

    schedule = Schedule.of(study.model, corpus, study.seed)
    work = partial(fit, generator.blueprint, corpus, schedule)
    if crew:
        from cohortsmith.training.ray_train import run_team

        progress.note(
            f"Training on {crew.size} {'GPU' if crew.on_gpus else 'CPU'} workers, with {crew.backend}"
        )
        weights, checks = run_team(lambda team: work(team, None if team.rank else _tell), crew, checkpoint)
    else:
        weights, checks = work(Solo(checkpoint))
    if weights is None:
        checkpoint.unlink(missing_ok=True)
        cause = f"training diverged at a rate of {schedule.learning_rate:.3g}, so no model was saved."
        raise StudyError("model.learning_rate", f"{cause} Set a lower one.")
    generator = generator.model_copy(update={"lstm": generator.lstm.model_copy(update={"weights": weights})})
    summary = {
        "events": corpus.events,
        "sizes": generator.blueprint.sizes.model_dump(),
        "schedule": asdict(schedule),
    }
    return generator, summary | {"checks": [asdict(check) for check in checks]}


def untrained_generator(study: Study, prepared: Prepared, workers: Workers) -> tuple[Generator, Corpus]:
    """All but the LSTM's weights."""
    encodings = Encodings.model_validate_json(prepared.encodings_file.read_bytes())
    corpus = Corpus.open(prepared, encodings, study.model)
    dates = [field.slot for field in encodings.layout.baseline if field.role == "date"]
    if corpus.shards and encodings.layout.clock == "calendar":
        dates += [FIRST, LAST]
    planner = Planner.fit(corpus.variables, corpus.plans, dates, study.seed, workers)
    lstm = None
    if corpus.shards:
        timing = Timing.fit(encodings, list(itertools.islice(corpus, TIMING_SHARDS)))
        rules = Rules.fit(encodings, timing, progress.track(corpus, "Counting events", len(corpus.shards)))
        lstm = Lstm(rules=rules, sizes=sizes_for(study.model, corpus.events))
    return Generator(
        encodings=encodings, planner=planner, subjects=count_rows(prepared.baseline), lstm=lstm
    ), corpus


def _tell(check: "Check") -> None:
    """A worker has no terminal to draw a bar on, and Ray passes on what it prints."""
    progress.note(f"step {check.step:,}: validation loss {check.validation:.3f}")
