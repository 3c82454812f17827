"""Run every measure, keeping each finished one so that a rerun does only what has changed."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from pydantic import TypeAdapter, ValidationError
from upath import UPath

from cohortsmith.columns.layout import Layout
from cohortsmith.evaluation.cohort import Cohort
from cohortsmith.evaluation.findings.rules import Visit
from cohortsmith.evaluation.findings.search import Declared
from cohortsmith.evaluation.overview import take_overview
from cohortsmith.evaluation.privacy.assess import assess_privacy
from cohortsmith.evaluation.privacy.results import WORST_FIRST, PrivacyResult
from cohortsmith.evaluation.replication import Replication, replicate
from cohortsmith.evaluation.results import Evaluation
from cohortsmith.evaluation.rules import count_rules
from cohortsmith.evaluation.utility.assess import assess_utility
from cohortsmith.evaluation.utility.results import Utility
from cohortsmith.parallel import Workers
from cohortsmith.progress import bar
from cohortsmith.rules.rulebook import Rulebook
from cohortsmith.storage.files import write_whole
from cohortsmith.storage.run_folder import fingerprint, software
from cohortsmith.study import Study


@dataclass(frozen=True)
class Copy:
    """One set of synthetic tables."""

    cohort: Cohort
    fingerprint: str
    """Changes with these tables, and with the real ones."""
    own: bool = False
    """Whether our generator drew it."""
    for_sharing: bool = True
    """False for a copy that is drawn only to pool estimates, and so needs no privacy tests."""


def gather_evidence(
    rulebook: Rulebook,
    real: Cohort,
    holdout: Cohort | None,
    copies: Sequence[Copy],
    workers: Workers,
    keep: UPath,
) -> Evaluation:
    """Finished measures and bootstraps are kept in `keep`, and found there again."""
    study, first, seed = rulebook.study, copies[0], rulebook.study.seed
    common: dict[str, Any] = {"holdout": holdout, "workers": workers, "seed": seed}
    kept = partial(_kept, keep, seed)

    def utility() -> Utility | None:
        with bar("Measuring utility"):
            return assess_utility(real, first.cohort, declared=declared_in(rulebook, real.layout), **common)

    privacy = [
        kept(
            PrivacyResult,
            [copy.fingerprint, copy.own, study.privacy.model_dump()],
            partial(assess_privacy, study.privacy, real, synthetic=copy.cohort, own=copy.own, **common),
        )
        for copy in copies
        if copy.for_sharing
    ]
    measured = kept(Utility | None, [first.fingerprint, study.privacy.min_subjects, rulebook.rules], utility)
    cohorts = [copy.cohort for copy in copies]
    replications = [
        kept(
            Replication,
            [*(copy.fingerprint for copy in copies), name, analysis.model_dump()],
            partial(replicate, name, analysis, real, cohorts, keep=keep / "bootstraps", **common),
        )
        for name, analysis in study.analyses.items()
    ]
    worst = min(privacy, key=lambda result: (result.may_be_accepted, WORST_FIRST.index(result.verdict)))
    return Evaluation(
        take_overview(real, first.cohort, seed),
        measured,
        replications,
        worst,
        len(copies),
        count_rules(rulebook, real, first.cohort),
    )


def _kept[T](keep: UPath, seed: int, kind: Any, inputs: list[Any], measure: Callable[[], T]) -> T:
    file = keep / f"{fingerprint(software(), seed, kind, inputs)}.json"
    adapter = TypeAdapter(kind)
    with suppress(FileNotFoundError, ValidationError):  # A damaged one is measured again.
        return adapter.validate_json(file.read_bytes())
    write_whole(file, adapter.dump_json(measure()))
    return adapter.validate_json(file.read_bytes())


def declared_in(rulebook: Rulebook, layout: Layout) -> Declared:
    study = rulebook.study
    visits = [
        Visit(name, table.parent.table, parent.end)
        for name, table in study.events.items()
        if table.time and table.parent and (parent := study.events[table.parent.table]).time
    ]
    return Declared(_scales(study, layout), visits, study.privacy.min_subjects, rulebook)


def _scales(study: Study, layout: Layout) -> dict[str, str]:
    """The slot of each numeric attribute's `by` column, unless that column makes the labels."""
    scales = {}
    for field in layout.attributes:
        table = layout.tables[field.table]
        by = getattr(study.tables[field.table].columns.get(field.name), "by", None)
        if by and table.named(by) in table.values:
            scales[field.slot] = table.named(by).slot
    return scales
