"""Bringing the evaluation up to date, for each stage that rests on it."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any

from cohortsmith.errors import CohortsmithError
from cohortsmith.evaluation.cohort import Cohort
from cohortsmith.evaluation.privacy.roles import check_privacy
from cohortsmith.gate.attempts import record
from cohortsmith.generation import Finisher
from cohortsmith.pipeline.copies import PreparedCopy, own_copies, prepare_copies, supplied_copies
from cohortsmith.pipeline.job import Job, Summary, fingerprint_of, summary_of
from cohortsmith.pipeline.rules import rulebook_of
from cohortsmith.storage.prepared import Prepared
from cohortsmith.storage.run_folder import Stage, fingerprint, software
from cohortsmith.study.sources import Files
from cohortsmith.study.study import NamedHoldout


def checked(job: Job) -> None:
    """Try the analyses and privacy settings on the real tables, so that a mistake shows before training."""
    check_privacy(job.study.privacy, job.run.prepared.layout())
    stage = Stage(job.run.checked)
    identity = fingerprint(fingerprint_of(job.run.prepared.folder), _settings(job))
    if job.study.analyses and not stage.is_current(identity):
        from cohortsmith.evaluation.replication import check_analysis

        real = _cohort(job, job.run.prepared)
        for name, analysis in job.study.analyses.items():
            check_analysis(name, analysis, real)
        stage.folder.mkdir(exist_ok=True)
        stage.commit(identity, {})


def check_libraries() -> None:
    """Before training, rather than after it."""
    try:
        import xgboost  # noqa: F401
    except ValueError as error:  # Its own kind, when its compiled part cannot be loaded.
        raise CohortsmithError("XGBoost cannot load OpenMP. On macOS, run `brew install libomp`.") from error


def evaluated(job: Job, synthetic: Sequence[str] = (), copies: int = 1) -> Summary:
    """Evaluate the folders in `synthetic`, or else so many copies from our own model."""
    checked(job)
    folders = supplied_copies(synthetic) if synthetic else own_copies(job, copies)
    prepared = prepare_copies(job, folders)
    asked = {"synthetic": list(map(str, folders)) if synthetic else [], "copies": copies}
    inputs = [fingerprint_of(copy.prepared.folder) for copy in prepared]

    def work() -> Summary:
        return _measure(job, prepared, all_for_sharing=bool(synthetic)) | {"asked": asked}

    identity = fingerprint(asked, str(folders[0]), inputs, _settings(job), rulebook_of(job).rules)
    return job.stage("evaluate", job.run.evaluation, identity, work, before=job.withdraw)


def reevaluated(job: Job) -> Summary:
    """Evaluate whatever was evaluated last: by default, the candidate."""
    manifest = Stage(job.run.evaluation).manifest()
    return evaluated(job, **manifest["summary"]["asked"]) if manifest else evaluated(job)


def _measure(job: Job, prepared: list[PreparedCopy], *, all_for_sharing: bool) -> Summary:
    from cohortsmith.evaluation.evidence import Copy, gather_evidence

    run, first = job.run, prepared[0]
    real, holdout = (_cohort(job, run.prepared, holdout=held) for held in (False, True))
    copies = [
        Copy(
            _cohort(job, copy.prepared),
            fingerprint(fingerprint_of(copy.prepared.folder), job.lookups),
            own=not all_for_sharing,
            for_sharing=all_for_sharing or copy is first,
        )
        for copy in prepared
    ]
    evaluation = gather_evidence(
        rulebook_of(job), real, holdout or None, copies, job.workers, run.confidential / "measures"
    )
    tested = [copy.checksums for copy in (prepared if all_for_sharing else [first])]
    attempt = fingerprint(tested, _settings(job)), *_procedure(job, tested if all_for_sharing else None)
    evaluation = replace(evaluation, privacy=record(run, *attempt, evaluation.privacy))
    evaluation.save(run.evaluation)
    return {
        "privacy": asdict(evaluation.privacy),
        "tables": str(first.tables),
        "checksums": first.checksums,
        "rows": first.rows,
    }


def _procedure(job: Job, theirs: object) -> tuple[str, str]:
    """What made and tested the tables, apart from luck: as a fingerprint, and in words that may go out.

    All that is known of another tool is `theirs`, the checksums of its tables.
    """
    study = job.study
    common = software(), summary_of(job.run.prepared.folder)["content"], study.privacy.model_dump()
    holdout = "named" if isinstance(study.holdout, NamedHoldout) else study.holdout
    options = [f"min_subjects {study.privacy.min_subjects}", f"holdout {holdout}"]
    options += [
        f"{name} given" for name in study.privacy.model_dump(exclude_defaults=True, exclude={"min_subjects"})
    ]
    if theirs:
        return fingerprint(common, theirs), ", ".join(["another tool's tables", *options])
    request = summary_of(job.run.candidate)["request"]
    supplied = request["baseline"] and job.signature(Files(path=request["baseline"]), "--baseline")
    options += [
        f"model.{name} {value}" for name, value in study.model.model_dump(exclude_defaults=True).items()
    ]
    options += [f"--{name}" for name in ("where", "baseline") if request[name]]
    return fingerprint(common, study.model.model_dump(), request["where"], supplied), ", ".join(options)


def _cohort(job: Job, prepared: Prepared, *, holdout: bool = False) -> Cohort:
    lookups = Finisher.open(job.study, prepared.layout()).lookups
    return Cohort.open(prepared, job.run.scratch, lookups, holdout=holdout)


def _settings(job: Job) -> list[Any]:
    return [job.study.model_dump(include={"seed", "privacy", "analyses"}), job.lookups]
