"""What a run folder keeps of its study, so that it goes on working when the sources are gone."""

import json
from pathlib import PurePath
from typing import Any

from cohortsmith import progress, sources
from cohortsmith.errors import CohortsmithError
from cohortsmith.rules.parsing import reads_itself
from cohortsmith.sources.listing import is_there
from cohortsmith.storage.files import write_whole
from cohortsmith.storage.lookups import LookupTable
from cohortsmith.storage.run_folder import FORMAT, RunFolder, Stage
from cohortsmith.study import Study
from cohortsmith.study.columns import Derive
from cohortsmith.study.load import study_of
from cohortsmith.study.sources import Database, Files

STUDY = "study.json"


def keep(study: Study, lookups: tuple[LookupTable, ...], run: RunFolder) -> None:
    for lookup in lookups:
        sources.write(lookup.rows, run.kept / f"{lookup.name}.parquet", "parquet")
    write_whole(run.kept / STUDY, study.model_dump_json(exclude_unset=True, indent=1).encode())


def kept_study(run: RunFolder) -> Study:
    if not _is_kept(run):
        raise CohortsmithError(f"{run.root} holds no run of this version to go on from. Give the study too.")
    return with_kept_lookups(study_of(json.loads((run.kept / STUDY).read_bytes()), ""), run, always=True)


def with_kept_lookups(study: Study, run: RunFolder, *, always: bool = False) -> Study:
    def replace(source: Files, key: str) -> Files:
        if key.startswith("lookups.") and (always or isinstance(source, Database) or not is_there(source)):
            return Files(path=str(run.kept / f"{key.split('.')[1]}.parquet"))
        return source

    return study.with_sources(replace)


def outlives_sources(study: Study, run: RunFolder) -> bool:
    """Whether every source is gone, and the folder was prepared from files of those names, in that way."""
    read = [source for key, source in study.sources.items() if not key.startswith("lookups.")]
    if not (read and _is_kept(run)) or any(isinstance(own, Database) or is_there(own) for own in read):
        return False
    if preparation_settings(by_name(study)) != preparation_settings(by_name(kept_study(run))):
        return False
    progress.note("The sources are gone, so this goes on from the rows that were prepared.", loud=True)
    return True


def preparation_settings(study: Study) -> list[object]:
    tables = []
    for name, table in study.tables.items():
        # A formula is only computed after generation.
        formulas = {column: own.derive for column, own in table.columns.items() if isinstance(own, Derive)}
        amended = [column for column, formula in formulas.items() if reads_itself(formula, name, column)]
        later: Any = {"rules": True, "columns": {column: {"derive"} for column in formulas}}
        tables.append([name, table.model_dump(exclude=later), amended])
    return [
        tables,
        study.holdout,
        study.max_rejected,
        study.privacy.min_subjects,
        bool(study.privacy.epsilon),
    ]


def by_name(study: Study) -> Study:
    return study.with_sources(
        lambda source, _: source.model_copy(update={"path": PurePath(source.path).name})
    )


def _is_kept(run: RunFolder) -> bool:
    return (
        (run.kept / STUDY).exists() and run.format == FORMAT and bool(Stage(run.prepared.folder).manifest())
    )
