"""The commands that hand tables to others."""

from typing import Annotated

import typer

import cohortsmith
from cohortsmith.cli.options import Data, Out, StudyFile

AcceptUnproven = Annotated[
    bool,
    typer.Option(
        "--accept-unproven",
        help="Release tables when there are too few subjects, or no holdout, to test their privacy, and say "
        "so on the data card. Never ones that failed, or that match real records.",
    ),
]


def release(
    study: StudyFile,
    out: Out = "run",
    data: Data = None,
    accept_unproven: AcceptUnproven = False,
    *,
    runtime: cohortsmith.Runtime,
) -> None:
    """Write release/ if the tables evaluated last pass the privacy gate. Exits with 3 if not."""
    loaded = cohortsmith.load_study(study, data)
    cohortsmith.release(loaded, out, accept_unproven=accept_unproven, runtime=runtime)


def split(study: StudyFile, out: Out = "run", data: Data = None, *, runtime: cohortsmith.Runtime) -> None:
    """Export the real training and holdout tables, to train another tool on the same split."""
    cohortsmith.split(cohortsmith.load_study(study, data), out, runtime=runtime)
