"""The search for faults, on samples small enough to hold in memory."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from cohortsmith.evaluation.cohort import Cohort
from cohortsmith.evaluation.findings.analyses import replicate_questions
from cohortsmith.evaluation.findings.frequencies import frequency_tables
from cohortsmith.evaluation.findings.rates import FALSE_FINDINGS, findings_in, strength_of
from cohortsmith.evaluation.findings.relations import relation_tables
from cohortsmith.evaluation.findings.results import Findings
from cohortsmith.evaluation.findings.rules import Visit, rule_tables
from cohortsmith.evaluation.findings.sample import Sample, read_frames
from cohortsmith.evaluation.findings.terms import Terms
from cohortsmith.rules.rulebook import Rulebook

MOST_SUBJECTS, MOST_EVENTS, MOST_CELLS = 20_000, 600_000, 20_000_000  # In each of the four samples.


@dataclass(frozen=True)
class Declared:
    """What the study says that the layout does not."""

    scales: Mapping[str, str] = field(default_factory=dict)
    """The slot of each number's `by` column."""
    visits: Sequence[Visit] = ()
    min_subjects: int = 5
    rulebook: Rulebook | None = None


def search(reference: Cohort, control: Cohort, synthetic: Cohort, declared: Declared, seed: int) -> Findings:
    """The two real samples are of one size, and the synthetic cohort is at least as large."""
    layout = reference.layout
    events = min(MOST_EVENTS, MOST_CELLS // max(len(layout.attributes), 1))
    longest = max(cohort.events / len(cohort) for cohort in (reference, synthetic))
    size = max(1, min(len(reference), MOST_SUBJECTS, int(events / max(longest, 1))))
    cohorts = [*reference.samples(size, seed=seed), *control.samples(size, seed=seed)]
    cohorts += filter(len, synthetic.samples(size, min(size, len(synthetic) - size), seed=seed))
    frames = list(map(read_frames, cohorts))
    baseline, real_events = (pa.concat_tables(pair) for pair in zip(*frames[:2], strict=True))
    terms = Terms.fit(layout, baseline, real_events, declared.scales, declared.min_subjects)
    samples = [Sample(terms, cohort, *own) for cohort, own in zip(cohorts, frames, strict=True)]

    sizes = np.unique(baseline["person"].to_numpy(), return_counts=True)[1]
    tables = [
        *frequency_tables(samples),
        *relation_tables(samples),
        *rule_tables(samples, declared.visits, declared.rulebook),
    ]
    found = [
        findings_in(table, FALSE_FINDINGS / len(tables), float(sizes @ sizes / sizes.sum()))
        for table in tables
    ]
    worst = [finding for findings, _ in found for finding in findings]
    return Findings(
        subjects=size,
        compared=sum(count for _, count in found),
        worst=sorted(worst, key=lambda finding: (finding.grade != "poor", -finding.strength)),
        strengths=[strength for strength in map(strength_of, tables) if strength],
        analyses=replicate_questions(samples[0], samples[1], samples[2], seed),
    )
