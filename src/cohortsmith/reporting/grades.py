"""From figures to grades. Only what lies above the noise floor counts against the data."""

from math import sqrt

from cohortsmith.evaluation.findings.results import Analyses
from cohortsmith.evaluation.replication.results import THRESHOLD, Comparison, Replication
from cohortsmith.evaluation.utility.hellinger import hellinger
from cohortsmith.evaluation.utility.results import Distribution, Figure
from cohortsmith.reporting.document import Grade

HELLINGER = (0.05, 0.15)
"""The largest excess that is good, and the largest that is fair."""
JOINT = (0.2, 0.4)  # It sums over every pair of columns.
DISTINGUISHABILITY = (0.05, 0.2)
NOISE = 1.1
"""A figure may be this many times its floor by chance."""
BLIND_FLOOR = 2
"""When the floor is this many times the fair limit, a poor result would not show."""
OVERLAP_SHORTFALL, PASSED_SHORTFALL = 0.15, 0.2
UNDECLARED = (0.1, 0.25)
"""The largest shortfall from the floor, in findings repeated, false findings or overlap."""
WORST_FIRST: tuple[Grade, ...] = ("poor", "fair", "unknown", "good")


def excess(figure: Figure) -> float:
    """What is left after the most that noise could give. Noise and real differences add in squares."""
    noise = NOISE * figure.floor
    if figure.floor_high:  # Far enough out that one of hundreds of columns seldom passes it by chance.
        noise = max(noise, 2 * figure.floor_high - figure.floor)
    return sqrt(max(figure.value**2 - noise**2, 0))


def grade(figure: Figure, limits: tuple[float, float] = HELLINGER) -> Grade:
    good, fair = limits
    if excess(figure) > good:
        return "poor" if excess(figure) > fair else "fair"
    return "unknown" if figure.floor > BLIND_FLOOR * fair else "good"


def grade_classifier(score: Figure) -> Grade:
    """The score is a mean square already, so its floor is simply subtracted."""
    return grade(Figure(max(score.value - score.floor, 0), 0), DISTINGUISHABILITY)


def only_in_rare_values(found: Distribution) -> bool:
    """Whether a category matches once its rarer values are pooled."""
    pooled = hellinger([*found.real, found.real_missing], [*found.synthetic, found.synthetic_missing])
    return found.kind == "category" and pooled <= max(HELLINGER[0], found.distance.floor / 2)


def furthest_first(distributions: list[Distribution]) -> list[Distribution]:
    return sorted(distributions, key=lambda found: found.distance.floor**2 - found.distance.value**2)


def worst(*grades: Grade) -> Grade:
    return min(grades, key=WORST_FIRST.index)


def reverses(estimate: Comparison) -> bool:
    """Whether both sides find an effect, in opposite directions."""
    real, synthetic, null = estimate.real, estimate.synthetic, estimate.null
    if not (real and synthetic) or null is None:
        return False
    return max(real.low, synthetic.low) > null > min(real.high, synthetic.high)


def grade_analysis(replication: Replication) -> Grade:
    agreement, floor = replication.agreement, replication.floor
    if not (agreement and floor):
        return "unknown"
    if agreement.overlap < THRESHOLD or any(map(reverses, replication.estimates)):
        return "poor"
    near = agreement.overlap >= floor.overlap - OVERLAP_SHORTFALL
    return "good" if near and agreement.passed >= floor.passed - PASSED_SHORTFALL else "fair"


def grade_undeclared(analyses: Analyses) -> Grade:
    own, floor = analyses.synthetic, analyses.floor
    shortfalls = [floor.overlap - own.overlap]
    if own.repeated is not None and floor.repeated is not None:
        shortfalls.append(floor.repeated - own.repeated - 1 / analyses.clear)
    if own.false is not None:
        shortfalls.append(own.false - (floor.false or 0) - 1 / max(analyses.clear, 1))
    found = grade(Figure(max(*shortfalls, 0), 0), UNDECLARED)
    return "unknown" if found == "good" and own.repeated is None else found
