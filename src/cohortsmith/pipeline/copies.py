"""The synthetic tables that an evaluation reads: the candidate, more copies of it, or another tool's."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from upath import UPath

from cohortsmith import progress
from cohortsmith.errors import CohortsmithError
from cohortsmith.generation import Request
from cohortsmith.pipeline.generate import generated
from cohortsmith.pipeline.job import Job, Summary, fingerprint_of
from cohortsmith.pipeline.train import trained
from cohortsmith.storage.files import checksums, locate, remove
from cohortsmith.storage.prepared import Prepared
from cohortsmith.storage.run_folder import Stage, fingerprint


@dataclass(frozen=True)
class PreparedCopy:
    tables: UPath
    checksums: dict[str, str]
    prepared: Prepared
    rows: Summary
    """Each table's usable rows, and those set aside."""


def own_copies(job: Job, count: int) -> list[UPath]:
    """The candidate as it was last asked for, then other draws from the same model."""
    if count < 1:
        raise CohortsmithError("The number of copies must be at least 1.")
    before = Stage(job.run.model).manifest()
    trained(job)
    manifest = Stage(job.run.candidate).manifest()
    request = Request(**manifest["summary"]["request"]) if manifest else Request()
    if before != Stage(job.run.model).manifest():
        request = replace(request, seed=None)
    seed = generated(job, request)["request"]["seed"]
    others = [job.run.copies / str(number) / "tables" for number in range(2, count + 1)]
    for step, folder in enumerate(others, 1):
        generated(job, replace(request, seed=seed + step), folder)
    return [job.run.candidate, *others]


def supplied_copies(places: Sequence[str]) -> list[UPath]:
    folders = [locate(place).resolve() for place in places]
    for folder in folders:
        if not folder.is_dir():
            raise CohortsmithError(f"{folder} is not a folder. It should hold a table for each in the study.")
    if len(set(folders)) < len(folders):
        raise CohortsmithError(
            "A folder of synthetic tables is given twice, which would pool it with itself."
        )
    return folders


def prepare_copies(job: Job, folders: Sequence[UPath]) -> list[PreparedCopy]:
    copies = [_prepare_copy(job, number, folder) for number, folder in enumerate(folders, 1)]
    for place in list(job.run.copies.iterdir()):
        if place not in [copy.prepared.folder.parent for copy in copies]:
            remove(place)
    return copies


def _prepare_copy(job: Job, number: int, tables: UPath) -> PreparedCopy:
    run, into, contents = job.run, Prepared(job.run.copies / str(number) / "prepared"), checksums(tables)

    def work() -> Summary:
        from cohortsmith.preparation import prepare_synthetic, spark_session

        with progress.bar("Reading synthetic tables"), spark_session(job.runtime.spark, run.scratch) as spark:
            summary = prepare_synthetic(spark, job.study, run.prepared, tables, into, run.scratch / "copy")
        remove(run.scratch / "copy")
        for name, rows in summary["rows"].items():
            if lost := sum(rows["rejected"].values()):
                reasons = ", ".join(rows["rejected"])
                progress.note(f"synthetic {name}: {lost:,} rows set aside ({reasons})", loud=True)
        return summary

    identity = fingerprint(fingerprint_of(run.prepared.folder), contents)
    return PreparedCopy(
        tables, contents, into, job.stage("read synthetic", into.folder, identity, work)["rows"]
    )
