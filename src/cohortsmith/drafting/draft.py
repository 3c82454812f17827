"""A commented study, drafted from a folder of files."""

from os import PathLike
from typing import Any

from pydantic import ValidationError

from cohortsmith.drafting.discovery import Extract, shown_from
from cohortsmith.drafting.document import Block, comment, lines
from cohortsmith.drafting.general import draft_tables
from cohortsmith.drafting.meds import draft_meds, is_meds
from cohortsmith.drafting.omop import draft_omop, is_omop
from cohortsmith.errors import CohortsmithError, plain_errors
from cohortsmith.storage.files import locate
from cohortsmith.study.sources import Files

PREAMBLE = (
    "A draft from the first rows of each table. Review it: every column listed here will be modelled and "
    "released, and no other. Then run `cohortsmith check` on it."
)


@plain_errors()
def init(
    folder: str | PathLike[str],
    *,
    relative_to: str | PathLike[str] = ".",
    encoding: str | None = None,
    header: list[str] | None = None,
    id: str | None = None,
) -> str:
    """Draft a study of a folder's tables, or of one file. Its paths start from `relative_to`.

    `id` names the column that identifies a person, where its name does not show that.
    """
    place = locate(folder)
    if not place.exists():
        raise CohortsmithError(f"{folder} does not exist.")
    settings: dict[str, Any] = {"encoding": encoding} if encoding else {}
    try:
        Files(path="", **settings)
    except ValidationError:
        raise CohortsmithError(
            f'"{encoding}" is not an encoding. Usual ones are cp1252 and utf-16.'
        ) from None
    only = place if place.is_file() or (place / "_delta_log").exists() else None
    root = place.parent if only else place
    extract = Extract(root, shown_from(root, str(relative_to)), settings, header)
    if not (only or id) and is_meds(root):
        study = draft_meds(extract)
    else:
        extract.discover(only)
        study = draft_omop(extract) if is_omop(extract) and not id else draft_tables(extract, id)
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
