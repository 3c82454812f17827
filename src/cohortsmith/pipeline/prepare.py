"""The `prepare` stage, with which every command starts."""

from collections.abc import Iterator

from cohortsmith import progress
from cohortsmith.columns.layout import Layout
from cohortsmith.evaluation.cohort import Cohort
from cohortsmith.gate.lookups import check_public
from cohortsmith.generation import Finisher
from cohortsmith.pipeline import identities
from cohortsmith.pipeline.content import prepared_content
from cohortsmith.pipeline.job import Job, Place, StudyLike, Summary, fingerprint_of, opened
from cohortsmith.pipeline.keeping import keep
from cohortsmith.pipeline.migration import migrate
from cohortsmith.pipeline.runtime import LAPTOP, Runtime
from cohortsmith.storage.files import remove
from cohortsmith.storage.lookups import LookupTable
from cohortsmith.storage.run_folder import Stage

LOUD_SHARE = 0.1


def prepare(study: StudyLike, out: Place = "run", *, runtime: Runtime = LAPTOP) -> Summary:
    """Join the sources into Delta tables and fit their encodings.

    Returns the sizes of the split, the rows set aside and the share of each column that is coarsened.
    """
    with opened(study, out, runtime) as job:
        return prepared(job)


def prepared(job: Job) -> Summary:
    """Also withdraws a release and its report if anything that they rest on has changed."""
    study, run = job.study, job.run

    def check(layout: Layout) -> None:
        Finisher.open(study, layout)

    def work() -> Summary:
        from cohortsmith.preparation import prepare_study, spark_session

        remove(run.rejected)
        with spark_session(job.runtime.spark, run.scratch) as spark:
            summary = prepare_study(spark, study, run.prepared, run.rejected, run.scratch / "prepare", check)
        remove(run.scratch / "prepare")
        _tell(summary, job)
        return summary | {"content": prepared_content(run)}

    migrate(run)
    identity = fingerprint_of(run.prepared.folder) if job.is_detached else identities.of_prepared(job)
    summary = job.stage("prepare", run.prepared.folder, identity, work, before=job.withdraw)
    if not Stage(run.reported).is_current(identities.of_report(job)):
        job.withdraw()
    lookups = check_finishing(job)
    keep(job.written, lookups, run)
    return summary


def check_finishing(job: Job) -> tuple[LookupTable, ...]:
    """Try the formulas, and make sure that each lookup is public."""
    if lookups := Finisher.open(job.study, job.run.prepared.layout()).lookups:
        check_public(job.study, Cohort.open(job.run.prepared, job.run.scratch), lookups)
    return lookups


def split_lines(summary: Summary) -> Iterator[str]:
    split, people = summary["subjects"], summary["people"]
    yield f"{split['training']:,} subjects to train on, and {split['holdout']:,} held out"
    if people["columns"]:
        yield (
            f"They are {people['count']:,} people, told apart by {', '.join(people['columns'])}. "
            "`min_subjects` and the holdout count people."
        )


def _tell(summary: Summary, job: Job) -> None:
    for line in split_lines(summary):
        progress.note(line)
    for name, rows in summary["rows"].items():
        if rows["rejected"]:
            reasons = ", ".join(f"{reason}: {count:,}" for reason, count in rows["rejected"].items())
            progress.note(f"{name}: rows set aside ({reasons}), saved in {job.run.rejected / name}")
    for name, shares in summary["coarsened"].items():
        if shown := [f"{column} {share:.1%}" for column, share in shares.items() if share >= 0.001]:
            loud = max(shares.values()) >= LOUD_SHARE
            progress.note(f"{name}: too rare to keep as they are: {', '.join(shown)}", loud=loud)
