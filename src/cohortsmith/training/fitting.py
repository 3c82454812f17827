"""The trees, then the LSTM."""

from dataclasses import asdict
from functools import partial
from typing import TYPE_CHECKING, Any

from upath import UPath

from cohortsmith import progress
from cohortsmith.columns.encodings import Encodings
from cohortsmith.errors import StudyError
from cohortsmith.model.corpus import Corpus
from cohortsmith.model.generator import Generator, Lstm
from cohortsmith.model.plan.planner import Planner
from cohortsmith.model.sequence.config import NetworkConfig
from cohortsmith.parallel import Workers
from cohortsmith.storage.delta import count_rows
from cohortsmith.storage.prepared import Prepared
from cohortsmith.study import Study
from cohortsmith.training.scaling import ScalingConfig
from cohortsmith.training.schedule import Schedule, sizes_for

if TYPE_CHECKING:
    from cohortsmith.training.loop import ValidationPoint


def fit_generator(
    study: Study,
    prepared: Prepared,
    checkpoint: UPath,
    workers: Workers,
    scaling: ScalingConfig | None = None,
) -> tuple[Generator, dict[str, Any]]:
    """The generator, and a summary of its training. An interrupted fit goes on from `checkpoint`."""
    generator, corpus = untrained_generator(study, prepared, workers)
    if not generator.lstm:
        return generator, {"checks": []}
    # A flat table never pays for importing torch.
    from cohortsmith.training.loop import fit
    from cohortsmith.training.matching import matched
    from cohortsmith.training.process_group import SingleProcess, best_device

    sizes = sizes_for(
        study.model, corpus.events, on_gpus=scaling.on_gpus if scaling else best_device().type == "cuda"
    )
    generator = generator.with_lstm(generator.lstm.config.model_copy(update={"sizes": sizes}))
    assert generator.lstm
    schedule = Schedule.of(study.model, corpus, sizes, study.seed)
    work = partial(fit, generator.lstm.config, corpus, schedule)
    if scaling:
        from cohortsmith.training.ray_train import run_group

        progress.note(f"Training on {scaling.size} {scaling.resource} workers, with {scaling.backend}")
        weights, checks = run_group(
            lambda group: work(group, None if group.rank else _tell), scaling, checkpoint
        )
    else:
        weights, checks = work(SingleProcess(checkpoint))
    if weights is None:
        checkpoint.unlink(missing_ok=True)
        cause = f"training diverged at a rate of {schedule.learning_rate:.3g}, so no model was saved."
        raise StudyError("model.learning_rate", f"{cause} Set a lower one.")
    generator = generator.with_lstm(generator.lstm.config, matched(generator, weights, corpus, study.seed))
    summary = {
        "events": corpus.events,
        "sizes": sizes.model_dump(),
        "schedule": asdict(schedule),
    }
    return generator, summary | {"checks": [asdict(check) for check in checks]}


def untrained_generator(study: Study, prepared: Prepared, workers: Workers) -> tuple[Generator, Corpus]:
    """All but the LSTM's weights."""
    encodings = Encodings.model_validate_json(prepared.encodings_file.read_bytes())
    corpus = Corpus.open(prepared, encodings, study.model)
    planner = Planner.fit(corpus.variables, corpus.plans, corpus.calendars, study.seed, workers)
    lstm = None
    if corpus.shards:
        lstm = Lstm(
            config=NetworkConfig.fit(corpus, planner, study.model, sizes_for(study.model, corpus.events))
        )
    return Generator(
        encodings=encodings, planner=planner, subjects=count_rows(prepared.baseline), lstm=lstm
    ), corpus


def _tell(check: ValidationPoint) -> None:
    """A worker has no terminal to draw a bar on, and Ray passes on what it prints."""
    progress.note(f"step {check.step:,}: validation loss {check.validation:.3f}")
