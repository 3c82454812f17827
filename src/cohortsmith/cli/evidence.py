"""The commands that weigh synthetic tables against the real ones."""

from typing import Annotated

import typer

import cohortsmith
from cohortsmith.cli.options import Data, Out, StudyFile


def evaluate(
    study: StudyFile,
    out: Out = "run",
    data: Data = None,
    synthetic: Annotated[
        list[str] | None,
        typer.Option(
            metavar="FOLDER", help="Any tool's tables, not the candidate. Repeat it for several copies."
        ),
    ] = None,
    copies: Annotated[int, typer.Option(help="Pool the analyses over so many draws from our own model.")] = 1,
    *,
    runtime: cohortsmith.Runtime,
) -> None:
    """Measure utility, replicate the analyses and test privacy. Exits with 3 if a privacy test fails."""
    loaded = cohortsmith.load_study(study, data)
    cohortsmith.evaluate(loaded, out, synthetic=synthetic or (), copies=copies, runtime=runtime)


def report(study: StudyFile, out: Out = "run", data: Data = None, *, runtime: cohortsmith.Runtime) -> None:
    """Write confidential/report.html and report.json, and print the verdicts."""
    cohortsmith.report(cohortsmith.load_study(study, data), out, runtime=runtime)
