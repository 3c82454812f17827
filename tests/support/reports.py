"""Reports on in-memory tables, through the real measures and with no Spark."""

from pathlib import Path

from support.cohorts import cohort_of
from upath import UPath

from cohortsmith.evaluation.evidence import Copy, gather_evidence
from cohortsmith.evaluation.results import Evaluation
from cohortsmith.parallel import Threads
from cohortsmith.reporting.document import FORMAT, Coarsened, Loss, Making, Provenance, Report, SetAside
from cohortsmith.reporting.verdicts import give_verdicts
from cohortsmith.rules.rulebook import Rulebook
from cohortsmith.study import Study

MAKING = Making(
    min_subjects=5,
    set_aside=[SetAside("real", "labs", "no such subject", 3, 0.001)],
    coarsened=[Coarsened("subjects", "region", 0.02)],
    losses=[Loss(10, 2.0, 2.1), Loss(20, 1.5, None), Loss(30, 1.4, 1.6)],
)
PROVENANCE = Provenance(
    "study.yaml", "0a1b", 1, "2021-03-31 12:00 UTC", True, "candidate", "2c3d", {"x": "1"}
)


def study_of(tables: dict, **settings) -> Study:
    events = {name: {"source": name, "time": "time"} for name in tables if name != "subjects"}
    return Study.model_validate({"subjects": {"source": "subjects", "id": "id"}, "events": events} | settings)


def evaluation_of(folder: Path, real: dict, synthetic: dict, categories=(), **settings) -> Evaluation:
    """A third of the real subjects are the holdout."""
    everyone, copy = (cohort_of(folder, categories=categories, **tables) for tables in (real, synthetic))
    training, holdout = everyone.samples(2 * len(everyone) // 3, len(everyone) // 3, seed=0)
    study = study_of(real, **settings)
    return gather_evidence(
        Rulebook(study), training, holdout, [Copy(copy, "copy")], Threads(1), UPath(folder / "kept")
    )


def report_of(evaluation: Evaluation, making: Making = MAKING) -> Report:
    return Report(FORMAT, give_verdicts(evaluation, making), evaluation, making, PROVENANCE)
