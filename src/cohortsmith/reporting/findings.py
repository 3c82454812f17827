"""Findings in words."""

from collections.abc import Sequence

from cohortsmith.evaluation.findings.results import Analyses, Finding
from cohortsmith.reporting.formats import count, percent

ON_FIRST_SCREEN = 8


def first_screen(findings: Sequence[Finding]) -> list[Finding]:
    """The worst of each kind, since one fault can raise many."""
    worst = {finding.kind: finding for finding in reversed(findings)}
    return [finding for finding in findings if worst[finding.kind] is finding][:ON_FIRST_SCREEN]


def sentence(finding: Finding) -> str:
    real, synthetic = sides(finding)
    return f"{finding.text}: {real} real, {synthetic} synthetic"


def sides(finding: Finding) -> list[str]:
    rates = finding.real, finding.synthetic
    if not all(rate.hits for rate in rates):
        return [f"{count(rate.hits)} of {count(rate.total)}" for rate in rates]
    is_fine = any(0 < min(rate.share, 1 - rate.share) < 0.01 for rate in rates)
    return [percent(rate.share, int(is_fine)) for rate in rates]


def headline(analyses: Analyses) -> str:
    own, floor = analyses.synthetic, analyses.floor
    parts = [f"Intervals overlap {percent(own.overlap)} ({percent(floor.overlap)})."]
    if own.false is not None:
        parts.insert(0, f"{percent(own.false)} of its own are false ({percent(floor.false or 0)}).")
    if own.repeated is not None and floor.repeated is not None:
        parts.insert(0, f"Repeats {percent(own.repeated)} of clear findings ({percent(floor.repeated)}).")
    return " ".join([*parts, "In brackets: other real subjects."])
