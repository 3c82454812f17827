"""Training and forecasting under `privacy.epsilon`."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from cohortsmith.pipeline.job import Job, Summary
from cohortsmith.private.budget import by_purpose
from cohortsmith.private.curator import Curator, Scan, Sums, added
from cohortsmith.private.forecast import people_needed, shares_lost
from cohortsmith.private.ledger import Fit, Ledger, whole_budget
from cohortsmith.private.records import Records, bucket_files, records_in
from cohortsmith.storage.prepared import Prepared


def affordable(job: Job, identity: str, summary: Summary) -> tuple[Fit, int]:
    """The price of a fit, and the people that a value then needs. Raises if it is too high, or too low."""
    fit, split = Ledger(job.run.ledger).quote(identity, job.study.privacy), summary["subjects"]
    people = summary["people"]["count"] * split["training"] / sum(split.values()) / summary["sample"]
    return fit, people_needed(job.study, job.run.prepared.layout(), fit, people)


def fit_privately(job: Job, fit: Fit) -> Summary:
    from cohortsmith.private.fitting import fit_private

    with _scanning(job) as scan:
        curator = Curator(
            scan, Ledger(job.run.ledger).charge(fit), fit.rho, fit.delta, job.study.privacy.min_subjects
        )
        fit_private(job.written, job.run.prepared.layout(), curator).save(job.run.model)
    share = fit.rho / whole_budget(job.study.privacy)
    return {"checks": [], "share": share, "spent": curator.spent, "split": by_purpose(curator.spent, fit.rho)}


def forecast(job: Job, summary: Summary) -> Summary:
    fit, needed = affordable(job, "a trial", summary)
    with _scanning(job) as scan:
        lost = shares_lost(job.study, job.run.prepared.layout(), scan, fit, summary["sample"])
    return {"coarsened": lost, "needed": needed}


@contextmanager
def _scanning(job: Job) -> Iterator[Scan]:
    from cohortsmith.preparation import spark_session
    from cohortsmith.preparation.buckets import for_each_bucket

    files = bucket_files(prepared := job.run.prepared)
    with spark_session(job.runtime.spark, job.run.scratch) as spark:
        yield lambda tally: added(
            for_each_bucket(spark, len(files), partial(_bucket_sums, prepared, files, tally))
        )


def _bucket_sums(prepared: Prepared, files: list[str], tally: Callable[[Records], Sums], bucket: int) -> Sums:
    return added(map(tally, records_in(prepared, prepared.layout(), files, bucket)))
