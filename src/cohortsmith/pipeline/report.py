"""The `report` stage."""

import platform
from dataclasses import asdict
from datetime import UTC, datetime
from importlib.metadata import distributions
from pathlib import Path
from typing import Literal

from pydantic import TypeAdapter

from cohortsmith import progress
from cohortsmith.evaluation.results import Evaluation
from cohortsmith.pipeline import identities
from cohortsmith.pipeline.evidence import reevaluated
from cohortsmith.pipeline.job import Job, Place, StudyLike, Summary, opened, summary_of
from cohortsmith.pipeline.prepare import prepared
from cohortsmith.pipeline.runtime import LAPTOP, Runtime
from cohortsmith.reporting.document import (
    FORMAT,
    Coarsened,
    Guarantee,
    Loss,
    Making,
    Provenance,
    Repair,
    Report,
    SetAside,
    Verdicts,
)
from cohortsmith.reporting.terminal import print_verdicts
from cohortsmith.reporting.verdicts import give_verdicts
from cohortsmith.storage.files import checksum
from cohortsmith.storage.run_folder import Stage, fingerprint

WRITTEN = "checksums"
LIBRARIES = (
    "cohortsmith", "deltalake", "duckdb", "lifelines", "numpy", "pysail", "pyspark", "statsmodels", "torch",
    "xgboost",
)  # fmt: skip


def report(study: StudyLike, out: Place = "run", *, runtime: Runtime = LAPTOP) -> Summary:
    """Write `report.html` and `report.json` on the tables evaluated last. Returns the verdicts."""
    with opened(study, out, runtime) as job:
        prepared(job)
        reevaluated(job)
        summary = reported(job)
        announce(job, summary)
        return summary


def reported(job: Job) -> Summary:
    run = job.run
    stage = Stage(run.reported)

    def work() -> Summary:
        from cohortsmith.reporting.page import write_report

        evaluation, summary = Evaluation.load(run.evaluation), summary_of(run.evaluation)
        making = _making(job, summary)
        verdicts = give_verdicts(evaluation, making)
        write_report(Report(FORMAT, verdicts, evaluation, making, _provenance(job, summary)), *run.reports)
        (stage.folder / WRITTEN).write_text(_written(job))
        return asdict(verdicts)

    # The data card is made from the report, so one that is missing, damaged or edited is written again.
    if not ((stage.folder / WRITTEN).exists() and (stage.folder / WRITTEN).read_text() == _written(job)):
        stage.clear()
    return job.stage("report", stage.folder, identities.of_report(job), work)


def _written(job: Job) -> str:
    return " ".join(checksum(file) for file in job.run.reports if file.exists())


def announce(job: Job, verdicts: Summary) -> None:
    progress.note(f"\nThe report is {job.run.reports[0]}")
    print_verdicts(TypeAdapter(Verdicts).validate_python(verdicts))


def _making(job: Job, evaluation: Summary) -> Making:
    preparation = summary_of(job.run.prepared.folder)
    set_aside = _set_aside("real", preparation["rows"]) + _set_aside("synthetic", evaluation["rows"])
    coarsened, losses, repairs, guarantee = [], [], [], None
    if not evaluation["asked"]["synthetic"]:
        for table, shares in preparation["coarsened"].items():
            coarsened += [Coarsened(table, column, share) for column, share in shares.items()]
        checks = summary_of(job.run.model)["checks"]
        losses = [Loss(check["step"], check["training"], check["validation"]) for check in checks]
        repairs = [Repair(*each) for each in summary_of(job.run.candidate)["repairs"]]
        if epsilon := (privacy := job.study.privacy).epsilon:
            model = summary_of(job.run.model)
            guarantee = Guarantee(
                epsilon, privacy.delta, preparation["people"]["columns"], model["share"], model["split"]
            )
    coarsened.sort(key=lambda each: -each.share)
    return Making(job.study.privacy.min_subjects, set_aside, coarsened, losses, repairs, guarantee)


def _set_aside(side: Literal["real", "synthetic"], tables: Summary) -> list[SetAside]:
    return [
        SetAside(side, table, reason, count, count / (rows["usable"] + sum(rows["rejected"].values())))
        for table, rows in tables.items()
        for reason, count in rows["rejected"].items()
    ]


def _provenance(job: Job, evaluation: Summary) -> Provenance:
    installed = {found.name: found.version for name in LIBRARIES for found in distributions(name=name)}
    return Provenance(
        study=Path(job.study.file).name or "study",
        study_fingerprint=fingerprint(job.study.model_dump()),
        seed=job.study.seed,
        created=f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC",
        own_tables=not evaluation["asked"]["synthetic"],
        tables=evaluation["tables"],
        tables_fingerprint=fingerprint(evaluation["checksums"]),
        versions=installed | {"Python": platform.python_version()},
    )
