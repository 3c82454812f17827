"""All the utility measures, on one set of samples."""

from cohortsmith.evaluation.cohort import Cohort
from cohortsmith.evaluation.findings.search import Declared, search
from cohortsmith.evaluation.summaries import Summaries
from cohortsmith.evaluation.utility.distinguishability import measure_distinguishability
from cohortsmith.evaluation.utility.distributions import Variable, measure_variables
from cohortsmith.evaluation.utility.histories import measure_histories
from cohortsmith.evaluation.utility.joint import measure_joint
from cohortsmith.evaluation.utility.random_cohorts import QUERIES, measure_random_cohorts
from cohortsmith.evaluation.utility.results import Utility
from cohortsmith.evaluation.utility.samples import draw_samples, sample_size
from cohortsmith.parallel import Workers

MIN_SUBJECTS = 10


def assess_utility(
    real: Cohort,
    synthetic: Cohort,
    *,
    holdout: Cohort | None = None,
    workers: Workers,
    seed: int = 0,
    declared: Declared | None = None,
    queries: int = QUERIES,
) -> Utility | None:
    """None when there are too few subjects to compare."""
    declared = declared or Declared()
    size, layout = sample_size(real, synthetic, holdout), real.layout
    if size < MIN_SUBJECTS:
        return None
    with draw_samples(real, synthetic, holdout, size, seed) as samples:
        with samples.connect() as databases:
            variables = [
                Variable(field.name, field.kind, f"SELECT subject, {field.slot} AS value FROM frame.baseline")
                for field in layout.baseline
            ]
            baseline = measure_variables(databases, variables)
            histories = measure_histories(databases, layout, declared.scales) if layout.clock else None
        summaries = Summaries.fit(samples.real)
        both, chosen = summaries.matrix(samples.real), samples.in_reference
        matrices = [both[chosen], summaries.matrix(samples.synthetic), both[~chosen]]
        reference, _, control = samples.sides
        return Utility(
            subjects=size,
            baseline=baseline,
            histories=histories,
            joint=measure_joint(summaries.features, *matrices),
            distinguishability=measure_distinguishability(summaries.features, matrices, workers, seed),
            random_cohorts=measure_random_cohorts(samples.sides, workers, seed, queries=queries),
            findings=search(reference, control, synthetic, declared, seed),
        )
