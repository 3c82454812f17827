"""Bringing a run folder of an earlier format up to this one."""

import numpy as np

from cohortsmith import progress
from cohortsmith.gate.retire import vacant
from cohortsmith.model.generator import Generator
from cohortsmith.pipeline.content import prepared_content
from cohortsmith.pipeline.job import Job
from cohortsmith.storage.files import copy
from cohortsmith.storage.run_folder import FORMAT, Stage, fingerprint


def migrate(job: Job) -> None:
    """From format 1, whose tables were drawn wrongly and whose verdicts came from weaker checks.

    All that was made from its data is kept in `superseded/`. The model stays in use if it fits the study.
    """
    run = job.run
    if run.format == FORMAT:
        return
    job.withdraw()
    for folder in (run.model, run.candidate):
        if Stage(folder).manifest():
            copy(folder, vacant(run, folder.name))
    prepared, model = Stage(run.prepared.folder).manifest(), Stage(run.model).manifest()
    if (
        prepared
        and model
        and model["fingerprint"] == fingerprint(1, prepared["fingerprint"], *_settings(job))
    ):
        lstm = Generator.load(run.model).lstm
        if not lstm or all(np.isfinite(weights).all() for weights in lstm.weights.values()):
            Stage(run.model).commit(fingerprint(prepared_content(run), *_settings(job)), model["summary"])
    run.stamp()
    progress.note(f"This run folder is from cohortsmith 0.1.0. What it held is kept in {run.superseded}.")


def _settings(job: Job) -> list[object]:
    return [job.study.seed, job.study.model.model_dump()]
