"""The rules that the training subjects keep. They are found once, for `check`, `generate` and the report."""

from dataclasses import asdict

from cohortsmith.evaluation.cohort import Cohort
from cohortsmith.evaluation.rules import scope_of
from cohortsmith.pipeline.job import Job, Summary, fingerprint_of
from cohortsmith.rules.finding.search import SAMPLE_CELLS, find_rules
from cohortsmith.rules.rulebook import Rule, Rulebook
from cohortsmith.storage.run_folder import fingerprint


def rulebook_of(job: Job) -> Rulebook:
    study, run = job.study, job.run
    if not study.find_rules or study.privacy.epsilon:
        return Rulebook(study)

    def work() -> Summary:
        real = Cohort.open(run.prepared, run.scratch)
        found = find_rules(scope_of(real, study, SAMPLE_CELLS), real.layout.subject_bits)
        return {"found": list(map(asdict, found))}

    settings = [study.formulas(name) for name in study.tables], [each.key for each in study.lookups.values()]
    summary = job.stage(
        "find rules", run.rules, fingerprint(fingerprint_of(run.prepared.folder), settings), work
    )
    return Rulebook(study, [Rule(**rule) for rule in summary["found"]])
