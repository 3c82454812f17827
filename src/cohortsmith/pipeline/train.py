"""The `train` stage."""

from functools import partial

from cohortsmith.pipeline import identities
from cohortsmith.pipeline.job import Job, Place, StudyLike, Summary, opened, summary_of
from cohortsmith.pipeline.prepare import prepared
from cohortsmith.pipeline.private import affordable, fit_privately
from cohortsmith.pipeline.runtime import LAPTOP, Runtime
from cohortsmith.storage.files import remove
from cohortsmith.training.fitting import fit_generator


def train(study: StudyLike, out: Place = "run", *, runtime: Runtime = LAPTOP) -> Summary:
    """Fit the trees and the LSTM, preparing first if need be. Returns the course of training."""
    with opened(study, out, runtime) as job:
        prepared(job)
        return trained(job)


def trained(job: Job) -> Summary:
    study, run = job.study, job.run
    identity = identities.of_model(job)

    if study.privacy.epsilon:
        fit, _ = affordable(job, identity, summary_of(run.prepared.folder))
        return job.stage("train", run.model, identity, partial(fit_privately, job, fit))

    def work() -> Summary:
        checkpoints = run.checkpoints / identity  # Only the same fit may go on from them.
        checkpoints.mkdir(parents=True, exist_ok=True)
        generator, summary = fit_generator(
            study,
            run.prepared,
            checkpoints / "latest.safetensors",
            job.workers,
            job.runtime.scaling(run.scratch),
        )
        generator.save(run.model)
        return summary

    summary = job.stage("train", run.model, identity, work)
    remove(run.checkpoints)
    return summary
