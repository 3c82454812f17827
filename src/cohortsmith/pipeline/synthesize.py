"""The whole pipeline, from data frames to data frames."""

import secrets
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import PurePath

from pydantic import TypeAdapter
from upath import UPath

from cohortsmith.drafting.draft import init
from cohortsmith.errors import PrivacyError, StudyError, plain_errors
from cohortsmith.generation import Request
from cohortsmith.pipeline.generate import generated
from cohortsmith.pipeline.job import Place, StudyLike, fingerprint_of, opened
from cohortsmith.pipeline.run import run
from cohortsmith.pipeline.runtime import LAPTOP, Runtime
from cohortsmith.reporting.document import Report
from cohortsmith.sources.frames import Frame, frames_in, read_frame, write_frame
from cohortsmith.storage.files import remove
from cohortsmith.storage.run_folder import RunFolder, Stage
from cohortsmith.study import SUBJECTS, Study
from cohortsmith.study.load import content_of, study_of
from cohortsmith.study.sources import Files


def synthesize(
    tables: Mapping[str, Frame] | Frame,
    study: StudyLike | None = None,
    out: Place = "run",
    *,
    subjects: int | None = None,
    accept_unproven: bool = False,
    runtime: Runtime = LAPTOP,
) -> Synthesis:
    """Run every stage on pandas, Polars, Arrow or Spark frames. With no study, `init` drafts one.

    A table reads the frame that is named as its source's file or database table, or else as the table itself.
    """
    frames, folder = frames_in(tables), RunFolder.open(out)
    with plain_errors(folder.confidential / "error.txt"):
        study, origins = _on_frames(init(frames) if study is None else study, list(frames), folder)
        remove(folder.frames)
        try:
            for name in set(origins.values()):
                write_frame(frames[name], name, folder.frames / f"{name}.parquet")
            run(study, out, subjects=subjects, accept_unproven=accept_unproven, runtime=runtime)
            refusal = None
        except PrivacyError as error:
            if not folder.reports[1].exists():  # The budget is spent, so there is no result.
                raise
            refusal = str(error)
        finally:
            remove(folder.frames)
    report = TypeAdapter(Report).validate_json(folder.reports[1].read_bytes())
    own = {
        table: next(v for k, v in origins.items() if k.startswith(f"{study.key_of(table)}."))
        for table in study.tables
    }
    names = {
        own[SUBJECTS] if table == SUBJECTS and own[SUBJECTS] not in study.events else table: table
        for table in own
    }
    like = {table: frames[name] for table, name in own.items()}
    return Synthesis(
        study, report, _Folder(folder, names, like, runtime, fingerprint_of(folder.candidate)), refusal
    )


def _on_frames(given: StudyLike, names: list[str], folder: RunFolder) -> tuple[Study, dict[str, str]]:
    """The study of the frames' files, and the frame at each place in it."""
    if not isinstance(given, Study):
        content, file = content_of(given)
        with suppress(AttributeError, TypeError):  # The study's own check says what is amiss.
            content[SUBJECTS] = {"source": SUBJECTS} | content.get(SUBJECTS)  # type: ignore[operator]
            for section in content.keys() & {"events", "lookups"}:
                content[section] = {name: {"source": name} | own for name, own in content[section].items()}
        given = study_of(content, file)
    known, origins = {name.lower(): name for name in names}, {}

    def replace(source: Files, key: str) -> Files:
        stem = getattr(source, "table", None) or PurePath(source.path).name.partition(".")[0]
        is_table, only = key.startswith((SUBJECTS, "events.")), names[0] if len(names) == 1 else None
        name = known.get(stem.lower()) or known.get(key.removesuffix(".source").rpartition(".")[2].lower())
        if not (name := name or (only if is_table else None)):
            if is_table:
                raise StudyError(key, f'there is no frame "{stem}". They are {", ".join(names)}.', given.file)
            return source
        origins[key] = name
        return Files(
            path=str(folder.frames / f"{name}.parquet"), missing=source.missing, decimal=source.decimal
        )

    return given.with_sources(replace), origins


@dataclass(frozen=True)
class _Folder:
    run: RunFolder
    names: dict[str, str]
    """The study's table under each name that the user knows."""
    like: dict[str, Frame] = field(repr=False)
    runtime: Runtime
    candidate: str

    def check_current(self) -> None:
        if not Stage(self.run.candidate).is_current(self.candidate):
            raise PrivacyError(
                f"{self.run.root} has since been used for other tables. Call `synthesize` again."
            )


class Tables(Mapping[str, Frame]):
    """Frames under the names that came in. The study's names, such as "subjects", work too."""

    def __init__(self, place: UPath, folder: _Folder) -> None:
        self._names = folder.names
        self._frames = {
            name: read_frame(place / f"{name}.parquet", like) for name, like in folder.like.items()
        }

    def __getitem__(self, name: str) -> Frame:
        return self._frames[self._names.get(name, name)]

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)

    def __repr__(self) -> str:
        return f"Tables({', '.join(self)})"


@dataclass(frozen=True, repr=False)
class Synthesis:
    study: Study
    report: Report
    """As in `report.json`."""
    _folder: _Folder
    _refusal: str | None

    @cached_property
    def candidate(self) -> Tables:
        """The synthetic tables, whatever the gate decided. They are as confidential as the real ones."""
        self._folder.check_current()
        return Tables(self._folder.run.candidate, self._folder)

    @cached_property
    def release(self) -> Tables:
        """The tables to share. Raises `PrivacyError` unless the gate opened."""
        if self._refusal:
            raise PrivacyError(self._refusal)
        self._folder.check_current()
        return Tables(self._folder.run.release, self._folder)

    def sample(self, n: int, *, seed: int | None = None, where: str | None = None) -> Tables:
        """Draw `n` more subjects. No privacy test reads these, and the release stays as it is."""
        self._folder.check_current()
        request = Request(n, secrets.randbits(32) if seed is None else seed, where)
        with opened(None, str(self._folder.run.root), self._folder.runtime) as job:
            generated(job, request, place := job.run.samples / f"{n}-{request.seed}")
        return Tables(place, self._folder)

    def __repr__(self) -> str:
        return f"Can it be shared? {self.report.verdicts.sharing} The report is {self._folder.run.reports[0]}"

    def _repr_html_(self) -> str:
        from cohortsmith.reporting.page import notebook_html

        return notebook_html(self.report.verdicts, str(self._folder.run.reports[0]))
