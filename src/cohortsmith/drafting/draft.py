"""A commented study, drafted from the tables."""

import re
from collections.abc import Mapping
from os import PathLike
from typing import Any
from urllib.parse import unquote

from pydantic import ValidationError
from upath import UPath

from cohortsmith import progress
from cohortsmith.drafting.discovery import Extract, Folder, from_database, from_frames, shown_from
from cohortsmith.drafting.document import Block, comment, lines
from cohortsmith.drafting.general import draft_tables
from cohortsmith.drafting.meds import draft_meds, is_meds
from cohortsmith.drafting.omop import draft_omop, is_omop
from cohortsmith.errors import CohortsmithError, plain_errors
from cohortsmith.sources import listing
from cohortsmith.sources.frames import Frame, frames_in
from cohortsmith.sources.listing import extension
from cohortsmith.storage.files import locate
from cohortsmith.study.sources import PASSWORD, SQLITE, Files

PREAMBLE = (
    "A draft from the first rows of each table. Review it: every column listed here will be modelled and "
    "released, and no other. Then run `cohortsmith check` on it."
)
PASSWORD_VARIABLE = "COHORTSMITH_PASSWORD"
DATABASE_URL = re.compile(r"(postgresql|mysql|mariadb|mssql|oracle|sqlite)(\+\w+)?://.*|\$\{\w+\}")


@plain_errors()
def init(
    folder: str | PathLike[str] | Mapping[str, Frame] | Frame,
    *,
    relative_to: str | PathLike[str] = ".",
    encoding: str | None = None,
    header: list[str] | None = None,
    id: str | None = None,
) -> str:
    """Draft a study of a folder, one file, a database's URL or data frames. Paths start from `relative_to`.

    `id` names the column that identifies a person, where its name does not show that.
    """
    if not isinstance(folder, str | PathLike | UPath):
        return _text(from_frames(frames_in(folder)), id)
    is_url = DATABASE_URL.fullmatch(str(folder)) and not str(folder).startswith(SQLITE)
    if is_url:
        shown = PASSWORD.sub(_as_variable, str(folder))
        if shown != folder:
            progress.note(f"The draft has no password. Set {PASSWORD_VARIABLE} to it.", loud=True)
        return _text(from_database(PASSWORD.sub(lambda found: unquote(found[0]), str(folder)), shown), id)
    place = locate(str(folder).removeprefix(SQLITE))
    if not place.exists():
        raise CohortsmithError(f"{place} does not exist.")
    if str(folder).startswith(SQLITE) or (place.is_file() and extension(place) in listing.SQLITE):
        return _text(from_database(f"{SQLITE}{place}", SQLITE + shown_from(place, str(relative_to))), id)
    settings: dict[str, Any] = {"encoding": encoding} if encoding else {}
    try:
        Files(path="", **settings)
    except ValidationError:
        raise CohortsmithError(
            f'"{encoding}" is not an encoding. Usual ones are cp1252 and utf-16.'
        ) from None
    only = place if place.is_file() or (place / "_delta_log").exists() else None
    root = place.parent if only else place
    files = Folder(root, shown_from(root, str(relative_to)), settings, header)
    if not (only or id) and is_meds(root):
        return _text(Extract(), id, draft_meds(files.table("data", "data")))
    return _text(files.extract(only), id)


def _as_variable(found: re.Match[str]) -> str:
    is_variable = re.fullmatch(r"\$\{\w+\}", found[2] or found[4])
    return found[0] if is_variable else f"{found[1] or found[3]}${{{PASSWORD_VARIABLE}}}"


def _text(extract: Extract, id: str | None, study: Block | None = None) -> str:
    if not (study or extract.tables):
        raise CohortsmithError("There is no table that can be read there.")
    study = study or (draft_omop(extract) if is_omop(extract) and not id else draft_tables(extract, id))
    _add_choices(study)
    skipped = [line for name, why in extract.skipped.items() for line in comment(f"Not used: {name}: {why}")]
    return "\n".join([*comment(PREAMBLE), *skipped, *lines(study)]) + "\n"


def _add_choices(study: Block) -> None:
    privacy = Block()
    privacy.add("min_subjects", 5, "No value that fewer subjects hold reaches the output.")
    privacy.add(
        "quasi_identifiers", ["COLUMN"], "What an outsider may know. By default, the baseline.", off=True
    )
    privacy.add("sensitive", ["COLUMN"], "What an outsider must not learn. By default, the rest.", off=True)
    study.add("max_rejected", 0.05, "The run stops when a larger share of a table's rows cannot be used.")
    study.add("privacy", privacy)
