"""Write a report as one HTML file, and as JSON."""

from jinja2 import Environment, PackageLoader, StrictUndefined
from pydantic import TypeAdapter
from upath import UPath

from cohortsmith.evaluation.replication.results import THRESHOLD
from cohortsmith.reporting import charts, findings, formats, grades, verdicts
from cohortsmith.reporting.document import Report, Verdicts

FILTERS = (
    formats.count,
    formats.fixed,
    formats.interval,
    formats.label,
    formats.listed,
    formats.percent,
    formats.point,
)


def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("cohortsmith.reporting"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {function.__name__: function for function in FILTERS}
    environment.globals |= {
        "charts": charts,
        "grades": grades,
        "sides": findings.sides,
        "MODELS": verdicts.MODELS,
        "THRESHOLD": THRESHOLD,
    }
    return environment


def render(report: Report) -> str:
    return _environment().get_template("report.html").render(vars(report) | vars(report.evaluation))


def notebook_html(verdicts: Verdicts, file: str) -> str:
    return _environment().get_template("notebook.html").render(verdicts=verdicts, file=file)


def write_report(report: Report, page: UPath, figures: UPath) -> None:
    page.write_text(render(report), encoding="utf-8")
    figures.write_bytes(TypeAdapter(Report).dump_json(report, indent=1))
