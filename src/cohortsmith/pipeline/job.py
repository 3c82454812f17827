"""A study with its run folder, as every stage starts from."""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from threadpoolctl import threadpool_limits
from upath import UPath

from cohortsmith import progress, sources
from cohortsmith.errors import CohortsmithError, StudyError, plain_errors
from cohortsmith.gate import withdraw
from cohortsmith.parallel import Workers
from cohortsmith.pipeline.runtime import Runtime
from cohortsmith.sources.listing import find, reading
from cohortsmith.storage.files import locate, remove
from cohortsmith.storage.run_folder import DamagedError, RunFolder, Stage
from cohortsmith.study import Study, blaming, load_study
from cohortsmith.study.sources import Files, Query
from cohortsmith.study.study import NamedHoldout

Place = str | PathLike[str]
StudyLike = Study | Place
Summary = dict[str, Any]


@dataclass(frozen=True)
class Job:
    study: Study
    run: RunFolder
    runtime: Runtime
    workers: Workers
    _signatures: dict[str, list[Any]] = field(default_factory=dict)

    def stage(
        self,
        name: str,
        folder: UPath,
        fingerprint: str,
        work: Callable[[], Summary],
        before: Callable[[], object] | None = None,
    ) -> Summary:
        """Do a stage's work unless its folder already holds the result, and return its summary.

        `before` runs while an outdated result is still in place.
        """
        stage = Stage(folder)
        if stage.is_current(fingerprint):
            stage.verify()
        else:
            started = time.monotonic()
            if before:
                before()
            stage.clear()
            folder.mkdir(parents=True, exist_ok=True)
            stage.commit(fingerprint, work())
            progress.note(f"{name}: done in {time.monotonic() - started:.0f} s")
        return summary_of(folder)

    def withdraw(self) -> None:
        withdraw(self.run)

    def signature(self, files: Files, key: str) -> list[Any]:
        """It reads the files through, so it is taken once a command."""
        if files.path not in self._signatures:
            self._signatures[files.path] = sources.signature(files, key)
        return self._signatures[files.path]

    @property
    def lookups(self) -> list[Any]:
        """Their settings and signatures."""
        return [
            [name, lookup, self.signature(lookup.source, f"lookups.{name}.source")]
            for name, lookup in self.study.lookups.items()
        ]


def summary_of(folder: UPath) -> Summary:
    return _manifest(folder)["summary"]


def fingerprint_of(folder: UPath) -> str:
    return _manifest(folder)["fingerprint"]


@contextmanager
def opened(study: StudyLike, out: Place, runtime: Runtime, inputs: Iterable[Place] = ()) -> Iterator[Job]:
    """Hold the run folder for one command, and leave no temporary files in it.

    `inputs` are what the command reads besides the study's sources.
    """
    study = study if isinstance(study, Study) else load_study(study)
    with blaming(study.file):
        resolved = RunFolder(locate(out).resolve())
        _keep_clear_of_sources(study, resolved)
        _keep_clear_of_stages([*filter(None, [study.file]), *inputs], resolved)
        run = RunFolder.open(out)
        with plain_errors(run.confidential / "error.txt"), _locked(run):
            remove(run.scratch)
            run.scratch.mkdir(exist_ok=True)
            try:
                # Workers supply the parallelism. BLAS threads on top of them only spin.
                with threadpool_limits(1, "blas"), runtime.started(run.scratch) as workers:
                    yield Job(study, run, runtime, workers)
            except DamagedError:
                withdraw(run)
                raise
            finally:
                run.tidy()


def source_files(study: Study) -> dict[str, Files]:
    """The files that `prepare` reads, by their place in the study."""
    found = {}
    for name, table in study.tables.items():
        key = f"{study.key_of(name)}.source"
        if isinstance(table.source, Files):
            found[key] = table.source
        elif isinstance(table.source, Query):
            found |= {f"{key}.files.{view}": files for view, files in table.source.files.items()}
    return found | ({"holdout.ids": study.holdout.ids} if isinstance(study.holdout, NamedHoldout) else {})


def _manifest(folder: UPath) -> dict[str, Any]:
    manifest = Stage(folder).manifest()
    assert manifest, f"{folder} is not finished"
    return manifest


def _keep_clear_of_sources(study: Study, run: RunFolder) -> None:
    """Stages empty their folders, and a folder source reads all that is under it."""
    lookups = {f"lookups.{name}.source": lookup.source for name, lookup in study.lookups.items()}
    for key, files in (source_files(study) | lookups).items():
        source = locate(files.path).resolve()
        overlaps = source in (run.root, *run.root.parents)
        if not overlaps:
            with reading(files.path, key):  # A glob or a link may lead anywhere.
                found = [file.resolve() for file in find(files, key).files]
            inside = [file for file in found if {run.confidential, run.release} & set(file.parents)]
            overlaps = any(key != "holdout.ids" or run.is_replaced(file) for file in inside)
        if overlaps:
            raise StudyError(key, f"overlaps the run folder, {run.root}. Choose another with --out.")


def _keep_clear_of_stages(inputs: Iterable[Place], run: RunFolder) -> None:
    for place in (locate(place).resolve() for place in inputs):
        if place in (run.root, *run.root.parents) or run.is_replaced(place):
            raise CohortsmithError(f"{place} overlaps the run folder. Copy it to a folder of its own.")


@contextmanager
def _locked(run: RunFolder) -> Iterator[None]:
    if not isinstance(run.confidential, Path):
        yield
        return
    try:
        lock = FileLock(run.confidential / ".lock", blocking=False).acquire()
    except Timeout:
        raise CohortsmithError(f"Another cohortsmith is working in {run.root}. Wait for it to end.") from None
    with lock:
        yield
