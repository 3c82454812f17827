"""The `generate` stage."""

from dataclasses import asdict, replace

from upath import UPath

from cohortsmith import progress
from cohortsmith.errors import CohortsmithError
from cohortsmith.generation import Finisher, Request, generate_tables
from cohortsmith.generation.baselines import check_baselines
from cohortsmith.generation.writing import Written
from cohortsmith.model.generator import Generator, Model
from cohortsmith.pipeline.job import Job, Place, StudyLike, Summary, fingerprint_of, opened
from cohortsmith.pipeline.prepare import LOUD_SHARE, prepared
from cohortsmith.pipeline.rules import rulebook_of
from cohortsmith.pipeline.runtime import LAPTOP, Runtime
from cohortsmith.pipeline.train import trained
from cohortsmith.storage.delta import read_table
from cohortsmith.storage.files import files_in, locate, move
from cohortsmith.storage.run_folder import Stage, fingerprint, software
from cohortsmith.study import SUBJECTS, Study
from cohortsmith.study.sources import Files


def generate(
    study: StudyLike | None = None,
    out: Place = "run",
    *,
    subjects: int | None = None,
    seed: int | None = None,
    where: str | None = None,
    baseline: Place | None = None,
    runtime: Runtime = LAPTOP,
) -> Summary:
    """Write synthetic tables to `confidential/candidate/`, preparing and training first if need be.

    There are as many subjects as in the source unless `subjects` says otherwise. `seed` draws other
    tables from the same model. `where` is an SQL condition that every subject meets. `baseline` is a file
    of subjects to write histories for. With no study, a trained run folder draws by itself.
    Returns each table's number of rows.
    """
    request = Request(subjects, seed, where, str(locate(baseline)) if baseline else None)
    with opened(study, out, runtime, [baseline] if baseline else []) as job:
        prepared(job)
        trained(job)
        return generated(job, request)


def generated(job: Job, request: Request, folder: UPath | None = None) -> Summary:
    """Draw the candidate, or another copy into `folder`."""
    study, run, target = job.study, job.run, folder or job.run.candidate
    request = replace(request, seed=study.seed) if request.seed is None else request
    partial, rulebook, written = run.scratch / "tables", rulebook_of(job), list[Written]()

    def draw() -> None:
        """The tables that were there stay until the new ones are whole."""
        generator = _kind_of_model(study).load(run.model)
        if request.baseline:
            if not isinstance(generator, Generator):
                raise CohortsmithError(
                    "--baseline rows are released as they are, outside `privacy.epsilon`. Use --where."
                )
            check_baselines(request.baseline, read_table(run.prepared.baseline), generator)
        finisher = Finisher.open(study, generator.encodings.layout, rulebook.found)
        written.append(generate_tables(generator, finisher, request, partial, job.workers))
        if not folder:
            job.withdraw()

    def put_in_place() -> Summary:
        rows = {name: written[0].rows[name] for name in (SUBJECTS, *study.events)}
        repairs = [[*key, count] for key, count in sorted(written[0].repairs.items()) if count]
        for file in list(partial.iterdir()):
            move(file, target / file.name)
        progress.note(
            f"{rows[SUBJECTS]:,} synthetic subjects, {sum(rows.values()):,} rows in all, are in {target}"
        )
        if empty := ", ".join(name for name in study.events if not rows[name]):
            progress.note(
                f"No rows were made for {empty}: too few people have any, for these settings", loud=True
            )
        for (table, rule, action), count in written[0].repairs.items():
            if action == "removed" and count > LOUD_SHARE * rows[table]:
                progress.note(
                    f"{table}: {count:,} rows were removed, as they broke the rule {rule}", loud=True
                )
        return {"request": asdict(request), "rows": rows, "repairs": repairs}

    supplied = request.baseline and job.signature(Files(path=request.baseline), "--baseline")
    finishing = [
        [table.columns for table in study.tables.values()],
        rulebook.rules,
        job.lookups,
        study.standard,
    ]
    identity = fingerprint(software(), fingerprint_of(run.model), request, supplied, finishing)
    summary = job.stage("generate", target, identity, put_in_place, before=draw)
    stage = Stage(target)
    if strays := sorted(files_in(target).keys() - (stage.manifest() or {})["files"].keys()):
        raise stage.damaged(f"{strays[0]} was not written by `generate`")
    return summary


def _kind_of_model(study: Study) -> type[Model]:
    if not study.privacy.epsilon:
        return Generator
    from cohortsmith.private.generator import PrivateGenerator

    return PrivateGenerator
