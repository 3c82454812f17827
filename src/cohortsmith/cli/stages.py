"""The commands that make synthetic tables."""

from pathlib import Path
from typing import Annotated

import typer

import cohortsmith
from cohortsmith.cli.options import Data, Out, StudyFile, Subjects
from cohortsmith.cli.sharing import AcceptUnproven


def run(
    study: StudyFile,
    out: Out = "run",
    data: Data = None,
    until: Annotated[str | None, typer.Option(metavar="STAGE", help="Stop after this stage.")] = None,
    subjects: Subjects = None,
    accept_unproven: AcceptUnproven = False,
    *,
    runtime: cohortsmith.Runtime,
) -> None:
    """Run every stage that is not up to date."""
    loaded = cohortsmith.load_study(study, data)
    cohortsmith.run(
        loaded, out, until=until, subjects=subjects, accept_unproven=accept_unproven, runtime=runtime
    )


def prepare(study: StudyFile, out: Out = "run", data: Data = None, *, runtime: cohortsmith.Runtime) -> None:
    """Join the sources into Delta tables, and fit their encodings."""
    cohortsmith.prepare(cohortsmith.load_study(study, data), out, runtime=runtime)


def train(study: StudyFile, out: Out = "run", data: Data = None, *, runtime: cohortsmith.Runtime) -> None:
    """Fit the trees and the LSTM."""
    cohortsmith.train(cohortsmith.load_study(study, data), out, runtime=runtime)


def generate(
    study: Annotated[
        Path | None, typer.Argument(metavar="[STUDY]", help="The study file. A trained run needs none.")
    ] = None,
    out: Out = "run",
    data: Data = None,
    subjects: Subjects = None,
    seed: Annotated[int | None, typer.Option(help="Draw other tables from the same model.")] = None,
    where: Annotated[
        str | None, typer.Option(metavar="SQL", help="A condition that every subject meets.")
    ] = None,
    baseline: Annotated[
        str | None, typer.Option(metavar="FILE", help="Subjects to write histories for.")
    ] = None,
    *,
    runtime: cohortsmith.Runtime,
) -> None:
    """Write synthetic tables to confidential/candidate/."""
    loaded = cohortsmith.load_study(study, data) if study else None
    cohortsmith.generate(
        loaded, out, subjects=subjects, seed=seed, where=where, baseline=baseline, runtime=runtime
    )


def tune(
    study: StudyFile,
    out: Out = "run",
    data: Data = None,
    minutes: Annotated[float, typer.Option(help="The time to spend.")] = 10,
    trials: Annotated[int, typer.Option(help="The most trials, counting those of earlier runs.")] = 40,
    *,
    runtime: cohortsmith.Runtime,
) -> None:
    """Search the model's settings, and print them for the study file."""
    from cohortsmith.pipeline.tune import as_yaml

    loaded = cohortsmith.load_study(study, data)
    print(as_yaml(cohortsmith.tune(loaded, out, minutes=minutes, trials=trials, runtime=runtime)), end="")
