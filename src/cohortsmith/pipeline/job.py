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
from cohortsmith.pipeline.keeping import kept_study, outlives_sources, with_kept_lookups
from cohortsmith.pipeline.runtime import Runtime
from cohortsmith.sources.listing import find, reading
from cohortsmith.storage.files import locate, remove
from cohortsmith.storage.run_folder import DamagedError, RunFolder, Stage
from cohortsmith.study import Study, blaming, load_study
from cohortsmith.study.load import StudyLike as StudyLike
from cohortsmith.study.sources import Database, Files

Place = str | PathLike[str]
Summary = dict[str, Any]


@dataclass(frozen=True)
class Job:
    study: Study
    run: RunFolder
    runtime: Runtime
    workers: Workers
    written: Study
    """The study as it was given. `study` has files in place of its databases."""
    is_detached: bool = False
    """Whether the sources are gone, and the prepared tables stand for them."""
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
def opened(
    given: StudyLike | None, out: Place, runtime: Runtime, inputs: Iterable[Place] = ()
) -> Iterator[Job]:
    """Hold the run folder for one command, and leave no temporary files in it.

    With no study, the folder's own is used. `inputs` are what the command reads besides the sources.
    """
    resolved = RunFolder(locate(out).resolve())
    study = written = kept_study(resolved) if given is None else load_study(given)
    with blaming(study.file):
        if is_detached := given is None or outlives_sources(study, resolved):
            study = with_kept_lookups(study, resolved)
        else:
            _keep_clear_of_sources(study, resolved)
        _keep_clear_of_stages([*filter(None, [study.file]), *inputs], resolved)
        run = RunFolder.open(out)
        with plain_errors(run.confidential / "error.txt"), _locked(run):
            remove(run.scratch)
            run.scratch.mkdir(exist_ok=True)
            try:
                signatures: dict[str, list[Any]] = {}
                if not is_detached and any(isinstance(source, Database) for source in study.sources.values()):
                    from cohortsmith.sources.copying import copy_databases

                    study, signatures = copy_databases(study, run.scratch / "databases")
                # Workers supply the parallelism. BLAS threads on top of them only spin.
                with threadpool_limits(1, "blas"), runtime.started(run.scratch) as workers:
                    yield Job(study, run, runtime, workers, written, is_detached, signatures)
            except DamagedError:
                withdraw(run)
                raise
            finally:
                run.tidy()


def _manifest(folder: UPath) -> dict[str, Any]:
    manifest = Stage(folder).manifest()
    assert manifest, f"{folder} is not finished"
    return manifest


def _keep_clear_of_sources(study: Study, run: RunFolder) -> None:
    """Stages empty their folders, and a folder source reads all that is under it."""
    for key, files in study.sources.items():
        source = locate(files.path).resolve()
        if isinstance(files, Database) or source.parent == run.frames:
            continue
        overlaps = source in (run.root, *run.root.parents)
        if not overlaps:
            with reading(files.path, key):  # A glob or a link may lead anywhere.
                found = [source, *(file.resolve() for file in find(files, key).files)]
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
