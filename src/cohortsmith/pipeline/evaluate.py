"""The `evaluate` stage."""

from collections.abc import Sequence
from os import PathLike

from cohortsmith.errors import CohortsmithError, PrivacyError
from cohortsmith.pipeline.evidence import evaluated
from cohortsmith.pipeline.job import Job, Place, StudyLike, Summary, opened
from cohortsmith.pipeline.prepare import prepared
from cohortsmith.pipeline.report import announce, reported
from cohortsmith.pipeline.runtime import LAPTOP, Runtime


def evaluate(
    study: StudyLike,
    out: Place = "run",
    *,
    synthetic: Place | Sequence[Place] = (),
    copies: int = 1,
    runtime: Runtime = LAPTOP,
) -> Summary:
    """Measure utility, replicate the analyses, test privacy and write the report.

    It evaluates the candidate, generating it first if need be, or any tool's tables in the folder
    `synthetic`. Analyses are pooled over several folders, or over `copies` draws from our own model.
    Raises `PrivacyError` when a privacy test fails. Returns the privacy result and the tables' checksums.
    """
    folders = list(map(str, [synthetic] if isinstance(synthetic, str | PathLike) else synthetic))
    if folders and copies != 1:
        raise CohortsmithError("--copies draws from our own model. For another tool, repeat --synthetic.")
    with opened(study, out, runtime, folders) as job:
        prepared(job)
        summary = judged(job, folders, copies)
        announce(job, reported(job))
        return summary


def judged(job: Job, synthetic: Sequence[str] = (), copies: int = 1) -> Summary:
    """Evaluate, and stop if a privacy test fails, with the report written to say why."""
    summary = evaluated(job, synthetic, copies)
    if (privacy := summary["privacy"])["verdict"] == "fail":
        announce(job, reported(job))
        raise PrivacyError(" ".join([privacy["summary"], *privacy["advice"]]))
    return summary
