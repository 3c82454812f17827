"""What each result rests on, as fingerprints. A stage is done again when its own has changed."""

import uuid
from typing import Any

from cohortsmith.pipeline.job import Job, fingerprint_of, summary_of
from cohortsmith.pipeline.keeping import by_name, preparation_settings
from cohortsmith.storage.files import checksums, locate
from cohortsmith.storage.run_folder import Stage, fingerprint, software
from cohortsmith.study.sources import Catalog, Query


def of_prepared(job: Job) -> str:
    inputs = [
        job.signature(own, key) for key, own in job.study.sources.items() if not key.startswith("lookups.")
    ]
    return fingerprint(software(), preparation_settings(job.study), inputs + _catalog_inputs(job))


def of_model(job: Job) -> str:
    """By what the prepared tables hold, so that an upgrade or a moved folder costs no training."""
    study, content = job.study, summary_of(job.run.prepared.folder)["content"]
    if study.privacy.epsilon:  # No seed reaches this fit.
        budget = study.privacy.model_dump(include={"epsilon", "delta", "share"})
        return fingerprint(content, budget, preparation_settings(by_name(study)))
    return fingerprint(content, study.seed, study.model.model_dump())


def of_report(job: Job) -> str:
    """All that a verdict and a release rest on."""
    evaluation = Stage(job.run.evaluation).manifest()
    asked = evaluation and [evaluation["summary"]["tables"], *evaluation["summary"]["asked"]["synthetic"][1:]]
    return fingerprint(
        software(),
        job.study.model_dump(),
        job.lookups,
        fingerprint_of(job.run.prepared.folder),
        evaluation and evaluation["fingerprint"],
        [checksums(locate(folder)) for folder in asked or ()],
    )


def _catalog_inputs(job: Job) -> list[Any]:
    def may_read_catalog(source: Catalog | Query) -> bool:
        # The embedded engine's catalog is empty, so there a query over files reads nothing else.
        return isinstance(source, Catalog) or not source.files or job.runtime.spark is not None

    every = (table.source for table in job.study.tables.values())
    readers = [each for each in every if isinstance(each, Catalog | Query) and may_read_catalog(each)]
    if not readers:
        return []
    from cohortsmith.preparation import spark_session
    from cohortsmith.preparation.catalog import catalog_signature

    with spark_session(job.runtime.spark, job.run.scratch) as spark:
        signatures = [catalog_signature(spark, source) for source in readers]
    return [uuid.uuid4() if signature is None else signature for signature in signatures if signature != []]
