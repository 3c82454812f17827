"""Can this be shared, what is it good for, and what is it not for: the answers in plain words."""

from collections.abc import Iterator
from dataclasses import replace

from cohortsmith.evaluation.findings.results import Finding, Topic
from cohortsmith.evaluation.privacy.results import Verdict
from cohortsmith.evaluation.replication.results import Replication
from cohortsmith.evaluation.results import Evaluation
from cohortsmith.evaluation.utility.results import Figure, Utility
from cohortsmith.reporting.document import Making, Use, Verdicts
from cohortsmith.reporting.findings import first_screen, headline, sentence
from cohortsmith.reporting.formats import count, fixed, listed, percent
from cohortsmith.reporting.grades import (
    JOINT,
    excess,
    furthest_first,
    grade,
    grade_analysis,
    grade_classifier,
    grade_undeclared,
    only_in_rare_values,
    reverses,
    worst,
)
from cohortsmith.study import SUBJECTS

SHARING: dict[Verdict, str] = {
    "pass": "Yes. It passed the privacy tests.",
    "fail": "No. It failed a privacy test.",
    "inconclusive": "Not on this evidence. The privacy tests could not decide.",
    "not assessed": "Not on this evidence. Privacy was not assessed.",
}
MODELS = {"boosted": "boosted trees", "logistic": "logistic regression", "cox": "Cox regression"}
HEAVILY_COARSENED = 0.1


def give_verdicts(evaluation: Evaluation, making: Making) -> Verdicts:
    privacy, found = evaluation.privacy, evaluation.utility and evaluation.utility.findings
    graded = [_analysis(number, each) for number, each in enumerate(evaluation.replications, 1)]
    if evaluation.utility:
        graded += _general_uses(evaluation.utility)
    else:
        graded.append(
            Use("Statistics of any kind", "There are too few subjects to compare.", "unknown", "utility")
        )
    sharing, because = SHARING[privacy.verdict], privacy.summary
    if guarantee := making.guarantee if privacy.may_be_accepted else None:
        sharing = f"Yes. It is differentially private, at {guarantee.terms}."
    if untested := sum(rows.rows for rows in making.set_aside if rows.side == "synthetic"):
        because += f" {count(untested)} synthetic rows were set aside as unusable, and were not tested."
    return Verdicts(
        privacy=privacy.verdict,
        sharing=sharing,
        because=because,
        advice=[] if guarantee else privacy.advice,
        good_for=[use for wanted in ("good", "fair") for use in graded if use.grade == wanted],
        not_for=[use for use in graded if use.grade in ("poor", "unknown")]
        + list(_limits(evaluation, making)),
        findings=[sentence(finding) for finding in first_screen(found.worst)] if found else [],
        headline=headline(found.analyses) if found and found.analyses else "",
    )


def _analysis(number: int, found: Replication) -> Use:
    if found.agreement and found.floor:
        evidence = (
            f"Intervals overlap {percent(max(found.agreement.overlap, 0))}, "
            f"against {percent(found.floor.overlap)} between real samples."
        )
        if differing := [
            each.name for each in found.estimates if each.agreement and not each.agreement.passed
        ]:
            evidence += f" Differs on {listed(differing, 2)}."
    else:
        evidence = "It could not be fitted to the real data."
    if reversed_ := [estimate.name for estimate in found.estimates if reverses(estimate)]:
        evidence = f"The effect of {listed(reversed_)} is reversed. {evidence}"
    name = f"The {found.name} analysis ({MODELS[found.model]})"
    return Use(name, evidence, grade_analysis(found), f"analysis-{number}")


def _general_uses(utility: Utility) -> Iterator[Use]:
    findings = utility.findings.worst if utility.findings else []

    def with_findings(use: Use, *topics: Topic) -> Use:
        return _lowered(use, [finding for finding in findings if finding.topic in topics])

    if utility.findings and (analyses := utility.findings.analyses):
        evidence = f"Judged by {analyses.questions} ordinary questions."
        yield Use("Analyses that nobody declared", evidence, grade_undeclared(analyses), "undeclared")
    if utility.baseline:
        yield with_findings(
            _use("Describing who is in the study", "baseline", utility.baseline.mean), "subjects"
        )
    if utility.joint:
        related = _use("Relations between columns", "relations", utility.joint.distance, limits=JOINT)
        yield with_findings(related, "relations")
    if histories := utility.histories:
        counts = histories.event_mix.distance, histories.length.distance
        yield with_findings(_use("How often events happen", "histories", *counts), "frequency")
        timing = [found.distance for found in histories.timing.distributions]
        order = [found.weighted for found in histories.transitions[:1]]
        yield with_findings(_use("The order and timing of events", "histories", *timing, *order), "timing")
        if histories.attributes:
            values = _use("The codes and values of events", "attributes", histories.attributes.mean)
            yield with_findings(values, "values")
    if utility.random_cohorts:
        cohorts = _use("Counting cohorts with SQL", "cohorts", utility.random_cohorts.overall.distance)
        yield with_findings(cohorts, "subjects", "frequency")
    told = utility.distinguishability
    evidence = f"Told from real records with AUC {fixed(told.auc.value, 2)}; guessing gives 0.50."
    whole = Use("Models of whole records", evidence, grade_classifier(told.score), "relations")
    yield with_findings(whole, "relations")


def _lowered(use: Use, findings: list[Finding]) -> Use:
    """A grade is no better than the worst clear finding under it, which comes first."""
    if not findings or worst(use.grade or "good", findings[0].grade) != findings[0].grade:
        return use
    return replace(use, evidence=f"{sentence(findings[0])}.", grade=findings[0].grade, section="findings")


def _use(name: str, section: str, *figures: Figure, **limits: tuple[float, float]) -> Use:
    """Graded by its weakest figure."""
    weakest = max(figures, key=excess)
    found = worst(*(grade(figure, **limits) for figure in figures))
    evidence = f"Distance {fixed(weakest.value)}, against {fixed(weakest.floor)} between real samples."
    return Use(
        name, "There are too few subjects to tell." if found == "unknown" else evidence, found, section
    )


def _limits(evaluation: Evaluation, making: Making) -> Iterator[Use]:
    if evaluation.utility:
        yield from _weak_columns(evaluation.utility, making)
    rare = "Few real subjects show them, so the synthetic data cannot be trusted on them."
    if making.coarsened:
        rare = f"What fewer than {making.min_subjects} subjects share was merged or trimmed on purpose."
    yield Use("Rare conditions, small groups and extremes", rare, None, "making")
    yield Use(
        "Decisions about a person",
        "A synthetic subject is not a patient, even if it resembles one.",
        None,
        "privacy",
    )
    tested = "Only the listed analyses were" if evaluation.replications else "No analysis was"
    yield Use("Final results", f"{tested} checked. Confirm on real data.", None, "utility")


def _weak_columns(utility: Utility, making: Making) -> Iterator[Use]:
    groups = {"baseline": utility.baseline, "attributes": utility.histories and utility.histories.attributes}
    coarse = [
        each.column if each.table == SUBJECTS else f"{each.table}.{each.column}"
        for each in making.coarsened
        if each.share >= HEAVILY_COARSENED
    ]
    for section, variables in groups.items():
        ranked = furthest_first(variables.distributions) if variables else []
        poor = [found for found in ranked if grade(found.distance) == "poor"]
        coarse += [found.name for found in poor if only_in_rare_values(found)]
        if names := [found.name for found in poor if not only_in_rare_values(found)]:
            yield Use(
                f"Figures about {listed(names)}", "The synthetic values differ clearly.", "poor", section
            )
    if coarse:
        name = f"Rarer values of {listed(list(dict.fromkeys(coarse)))}"
        yield Use(name, "Only the common values are kept faithfully.", "poor", "making")
