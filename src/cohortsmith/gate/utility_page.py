"""The utility page, for researchers, who never see the report.

It leaves the building, so real rates are rounded too widely for any count to show. Findings name only
values that many subjects hold.
"""

import math

from cohortsmith.evaluation.findings.results import Rate
from cohortsmith.gate.markdown import render
from cohortsmith.reporting.document import Report
from cohortsmith.reporting.formats import percent

SMALLEST_COUNT = 10
STEPS = (1, 5, 10, 20, 25)


def utility_page(report: Report) -> str:
    found = report.evaluation.utility and report.evaluation.utility.findings
    rows, least = [], report.making.min_subjects
    for finding in found.worst if found else ():
        theirs = Rate(round(finding.synthetic.share * finding.real.total), finding.real.total)
        # A difference that rounding hides would only hint at a small count.
        if (real := rounded(finding.real, least)) != rounded(theirs, least):
            rows.append((finding, real))
    return render("utility.md", found=found, rows=rows, percent=percent)


def rounded(real: Rate, min_subjects: int) -> str | None:
    """In steps of many subjects, so that a few read the same as none. None if the group is too small."""
    least = math.ceil(100 * max(SMALLEST_COUNT, min_subjects) / real.total)
    if not (step := next((step for step in STEPS if step >= least), None)):
        return None
    if 100 * min(real.hits, real.total - real.hits) < step * real.total:
        return f"under {step}%" if real.share < 0.5 else f"over {100 - step}%"
    return f"about {round(100 * real.share / step) * step}%"
