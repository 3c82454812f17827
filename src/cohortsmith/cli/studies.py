"""The commands that help to write a study."""

import json
import sys
from pathlib import Path
from typing import Annotated

import typer

import cohortsmith
from cohortsmith.cli.options import Data, Out, StudyFile
from cohortsmith.errors import CohortsmithError


def init(
    folder: Annotated[str, typer.Argument(metavar="SOURCE", help="A folder, a file or a database's URL.")],
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Write to this new file.")] = None,
    encoding: Annotated[str | None, typer.Option(help="Of text files that are not UTF-8.")] = None,
    header: Annotated[str | None, typer.Option(metavar="A,B,C", help="For a file with no header.")] = None,
    id: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="The person's id, if it is not found.")
    ] = None,
) -> None:
    """Draft a study from the tables, to review."""
    names = [name.strip() for name in header.split(",")] if header else None
    draft = cohortsmith.init(
        folder, relative_to=out.parent if out else ".", encoding=encoding, header=names, id=id
    )
    if not out:
        sys.stdout.buffer.write(draft.encode())
        return
    try:
        with out.open("xb") as file:
            file.write(draft.encode())
    except OSError as error:
        raise CohortsmithError(f"Cannot write {out}: {error.strerror}.") from None


def check(study: StudyFile, out: Out = "run", data: Data = None) -> None:
    """Try a study on its data, and forecast the rows set aside and the values coarsened."""
    cohortsmith.check(cohortsmith.load_study(study, data), out)


def schema() -> None:
    """Print the study file's JSON Schema, for editors."""
    from cohortsmith.study.schema import study_schema

    print(json.dumps(study_schema(), indent=1))
