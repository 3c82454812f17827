"""All the stages, in order."""

from collections.abc import Callable

from cohortsmith.errors import CohortsmithError
from cohortsmith.generation import Request
from cohortsmith.pipeline.evaluate import judged
from cohortsmith.pipeline.evidence import check_libraries, checked
from cohortsmith.pipeline.generate import generated
from cohortsmith.pipeline.job import Job, Place, StudyLike, Summary, opened
from cohortsmith.pipeline.prepare import prepared
from cohortsmith.pipeline.release import released
from cohortsmith.pipeline.report import announce, reported
from cohortsmith.pipeline.runtime import LAPTOP, Runtime
from cohortsmith.pipeline.train import trained


def run(
    study: StudyLike,
    out: Place = "run",
    *,
    until: str | None = None,
    subjects: int | None = None,
    accept_unproven: bool = False,
    runtime: Runtime = LAPTOP,
) -> dict[str, Summary]:
    """Run each stage that is not up to date, or those up to `until`. Returns their summaries.

    Raises `PrivacyError` when the gate stays shut. `accept_unproven` is as in `release`.
    """
    request = Request(subjects)
    stages: dict[str, Callable[[Job], Summary]] = {
        "prepare": prepared,
        "train": _checked_and_trained,
        "generate": lambda job: generated(job, request),
        "evaluate": judged,
        "report": reported,
        "release": lambda job: released(job, accept_unproven=accept_unproven),
    }
    if until is not None and until not in stages:
        raise CohortsmithError(f'There is no stage "{until}". The stages are {", ".join(stages)}.')
    summaries: dict[str, Summary] = {}
    with opened(study, out, runtime) as job:
        try:
            for name, stage in stages.items():
                summaries[name] = stage(job)
                if name == until:
                    break
        finally:  # The verdicts come last, whatever the gate decides.
            if "report" in summaries:
                announce(job, summaries["report"])
    return summaries


def _checked_and_trained(job: Job) -> Summary:
    checked(job)
    check_libraries()
    return trained(job)
