"""What each result rests on, as fingerprints. A stage is done again when its own has changed."""

import uuid
from typing import Any

from cohortsmith.pipeline.job import Job, fingerprint_of, source_files, summary_of
from cohortsmith.rules.parsing import reads_itself
from cohortsmith.storage.files import checksums, locate
from cohortsmith.storage.run_folder import Stage, fingerprint, software
from cohortsmith.study import Study
from cohortsmith.study.columns import Derive
from cohortsmith.study.sources import Catalog, Query


def of_prepared(job: Job) -> str:
    inputs = [job.signature(files, key) for key, files in source_files(job.study).items()]
    return fingerprint(software(), _settings(job.study), inputs + _catalog_inputs(job))


def of_model(job: Job) -> str:
    """By what the prepared tables hold, so that an upgrade or a moved folder costs no training."""
    return fingerprint(
        summary_of(job.run.prepared.folder)["content"], job.study.seed, job.study.model.model_dump()
    )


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


def _settings(study: Study) -> list[Any]:
    tables = []
    for name, table in study.tables.items():
        # A formula is only computed after generation.
        formulas = {column: own.derive for column, own in table.columns.items() if isinstance(own, Derive)}
        amended = [column for column, formula in formulas.items() if reads_itself(formula, name, column)]
        tables.append(
            [
                name,
                table.model_dump(
                    exclude={"rules": True, "columns": {column: {"derive"} for column in formulas}}
                ),
                amended,
            ]
        )
    return [tables, study.holdout, study.max_rejected, study.privacy.min_subjects]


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
