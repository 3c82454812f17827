"""The `check` command: a trial of `prepare` that keeps nothing."""

from collections.abc import Iterator
from dataclasses import replace
from math import ceil

from cohortsmith import progress
from cohortsmith.drafting.contradictions import contradicted
from cohortsmith.errors import StudyError
from cohortsmith.evaluation.cohort import Cohort
from cohortsmith.evaluation.rules import COUNTED_CELLS, broken_rows, scope_of
from cohortsmith.generation import Finisher
from cohortsmith.pipeline.evidence import checked
from cohortsmith.pipeline.job import Job, Place, StudyLike, Summary, opened
from cohortsmith.pipeline.prepare import LOUD_SHARE, check_finishing, split_lines
from cohortsmith.pipeline.private import forecast
from cohortsmith.pipeline.rules import rulebook_of
from cohortsmith.pipeline.runtime import LAPTOP, Runtime
from cohortsmith.storage.run_folder import RunFolder, Stage

MOST_ROWS = 2_500_000
SHOWN_SHARE = 0.01


def check(study: StudyLike, out: Place = "run", *, runtime: Runtime = LAPTOP) -> Summary:
    """Try a study on its data, and raise what a run would. `out` holds only temporary files meanwhile.

    Returns what `prepare` does, with the share of subjects tried, that of rows that contradict a
    column's `derive` or `follows`, and each rule with the real rows that break it.
    """
    from cohortsmith.preparation.cleaning import RowCounts

    with opened(study, out, runtime) as job:
        summary = _try(job)
        for line, loud in _forecast(summary):
            progress.note(line, loud=loud)
        lost = {name: RowCounts(**rows).share_lost for name, rows in summary["rows"].items()}
        worst = max(lost, key=lost.__getitem__)
        if lost[worst] > job.study.max_rejected:
            raise StudyError(
                job.study.key_of(worst),
                f"{lost[worst]:.1%} of its rows cannot be used, so a run would stop. Mend them, leave them "
                f"out with `where`, or set `max_rejected: {ceil(lost[worst] * 100) / 100}`.",
            )
        progress.note("The study is ready to run.")
        return summary


def _try(job: Job) -> Summary:
    from cohortsmith.preparation import prepare_study, spark_session

    study = job.study.model_copy(update={"max_rejected": 1.0})  # So that every table gets its forecast.
    run = RunFolder.open(job.run.scratch / "check")
    with spark_session(job.runtime.spark, run.scratch) as spark:
        summary = prepare_study(
            spark,
            study,
            run.prepared,
            run.rejected,
            run.scratch,
            lambda layout: Finisher.open(study, layout),
            MOST_ROWS,
        )
    Stage(run.prepared.folder).commit("trial", summary)
    check_finishing(trial := replace(job, run=run))
    checked(trial)
    if study.privacy.epsilon:
        summary |= forecast(trial, summary)
    real, rulebook = (
        scope_of(Cohort.open(run.prepared, run.scratch), study, COUNTED_CELLS),
        rulebook_of(trial),
    )
    rules = [
        {
            "table": rule.table,
            "name": rule.name,
            "words": rule.words,
            "broken": int(rows.sum()),
            "rows": len(rows),
        }
        for rule, rows in broken_rows(rulebook, real)
    ]
    found = {(rule.table, rule.name) for rule in rulebook.found}
    for name, table in study.tables.items():
        for rule in (rule for rule, on in table.rules.items() if not on and (name, rule) not in found):
            progress.note(
                f"{study.key_of(name)}.rules.{rule}: no such rule was found, so this switches nothing off",
                loud=True,
            )
    return summary | {"contradicted": contradicted(real), "rules": rules}


def _forecast(summary: Summary) -> Iterator[tuple[str, bool]]:
    """Lines to show, and whether each is a warning."""
    if (sample := summary["sample"]) < 1:
        yield f"These figures are for {sample:.1%} of the subjects. With all, fewer values are rare.", False
    yield from ((line, False) for line in split_lines(summary))
    if needed := summary.get("needed"):
        yield (
            f"At this budget, a value needs at least {needed:,} people to appear, unless it is declared.",
            False,
        )
    for name, rows in summary["rows"].items():
        yield f"{name}: {rows['usable']:,} usable rows", False
        for reason, count in rows["rejected"].items():
            yield f"  {count:,} rows set aside: {reason}", False
        for what, fate in (
            ("coarsened", "of values are too rare to keep"),
            ("contradicted", "of rows contradict its setting"),
        ):
            for column, share in summary[what].get(name, {}).items():
                if share >= SHOWN_SHARE:
                    yield f"  {column}: {share:.0%} {fate}", share >= LOUD_SHARE
        for rule in (rule for rule in summary["rules"] if rule["table"] == name):
            broken = f" ({rule['broken']:,} of {rule['rows']:,} real rows break it)" * bool(rule["broken"])
            yield (
                f"  rule {rule['name']}: {rule['words']}{broken}",
                rule["broken"] > SHOWN_SHARE * rule["rows"],
            )
