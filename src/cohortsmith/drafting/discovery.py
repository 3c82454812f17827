"""The tables in a folder, an archive, a workbook, a database or some data frames."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from typing import Any

import pyarrow as pa
from upath import UPath

from cohortsmith import progress
from cohortsmith.drafting.profiles import Table, profile
from cohortsmith.errors import StudyError
from cohortsmith.sources import column_names
from cohortsmith.sources.delimited import NoHeaderError
from cohortsmith.sources.frames import Frame, to_arrow
from cohortsmith.sources.listing import (
    FORMATS,
    MAYBE_TEXT,
    UNREADABLE,
    ZIP,
    archive,
    data_files,
    extension,
    reading,
)
from cohortsmith.sources.sampling import Sample
from cohortsmith.sources.workbooks import sheet_names
from cohortsmith.study.sources import Database, Files

SAMPLE_CELLS = 2_000_000


@dataclass
class Extract:
    """Tables, and why any other file beside them is not one."""

    tables: list[Table] = field(default_factory=list)
    skipped: dict[str, str] = field(default_factory=dict)

    def name_for(self, text: str) -> str:
        name = re.sub(r"[^\w-]+", "_", text).strip("_-").lower() or "table"
        while any(table.name == name for table in self.tables):
            name += "_"
        return name


def from_frames(frames: Mapping[str, Frame]) -> Extract:
    extract = Extract()
    for name, frame in frames.items():
        extract.tables.append(_in_memory(extract.name_for(name), name, to_arrow(frame, name, SAMPLE_CELLS)))
    return extract


def from_database(url: str, shown: str) -> Extract:
    """`shown` is the URL as the study will have it."""
    from cohortsmith.sources.copying import common_schema, conformed
    from cohortsmith.sources.databases import snapshot

    extract = Extract()
    with snapshot(url, "init") as database:
        names = {name: extract.name_for(name) for name in database.tables()}
        for name in progress.track(names, "Reading tables"):
            batches = list(
                database.batches(Database.model_construct(database=url, table=name), name, cells=SAMPLE_CELLS)
            )
            schema, keys = common_schema([batch.schema for batch in batches]), database.keys(name)
            rows = pa.concat_tables(conformed(batch, schema) for batch in batches)
            table = _in_memory(extract.name_for(name), {"database": shown, "table": name}, rows)
            foreign = {own: (names.get(other, other), key) for own, (other, key) in keys.foreign.items()}
            columns = [
                replace(own, is_key=own.name in (*keys.primary, *foreign), refers_to=foreign.get(own.name))
                for own in table.columns
            ]
            extract.tables.append(replace(table, columns=columns))
    return extract


def _in_memory(name: str, source: str | dict[str, Any], rows: pa.Table) -> Table:
    return _profiled(name, source, Sample(Files(path=name), name, SAMPLE_CELLS, rows))


def _profiled(name: str, source: str | dict[str, Any], sample: Sample, remark: str = "") -> Table:
    columns = [
        replace(profile(sample, own), has_missing_kinds=sample.has_missing_kinds(own)) for own in sample.names
    ]
    return Table(name, source, columns, len(sample.rows), sample.is_whole, remark)


@dataclass(frozen=True)
class Folder:
    root: UPath
    shown: str
    """The folder as the study will name it."""
    settings: dict[str, Any]
    """Settings for every source."""
    header: list[str] | None
    """Column names for a file that has none."""

    def extract(self, only: UPath | None = None) -> Extract:
        extract = Extract()
        found = dict(
            self._found([only] if only else list(self.root.iterdir()), "", extract, is_named=bool(only))
        )
        for pattern in progress.track(self._patterns(found), "Reading tables"):
            stem = pattern.rpartition("/")[2].replace("[0-9]*", "").split(".")[0]
            try:
                extract.tables.append(self.table(extract.name_for(stem), pattern))
            except StudyError as error:
                _skip(extract, pattern, error)
        return extract

    def table(self, name: str, pattern: str) -> Table:
        settings, remark, path = self.settings, "", str(self.root / pattern)
        try:
            sample = Sample(Files(path=path, **settings), name, SAMPLE_CELLS)
        except NoHeaderError as error:
            settings = settings | {"header": self.header or [f"column_{n + 1}" for n in range(error.width)]}
            remark = "" if self.header else "It has no header. Name its columns with `init --header A,B,C`."
            sample = Sample(Files(path=path, **settings), name, SAMPLE_CELLS)
        shown = f"{self.shown}/{pattern}".removeprefix("./")
        return _profiled(name, {"path": shown, **settings} if settings else shown, sample, remark)

    def _found(
        self, entries: list[UPath], above: str, extract: Extract, *, is_named: bool = False
    ) -> Iterator[tuple[str, bool]]:
        """Each table's path, and whether it is a folder. Members of archives and sheets count too."""
        for entry in sorted(entries, key=str):
            path = above + entry.name
            if _is_hidden(entry):
                continue
            try:
                with reading(path, path):
                    if entry.is_dir():
                        if data_files(entry) and not (entry / "confidential").exists():
                            yield path, True
                    elif extension(entry) == ZIP:
                        members = [own for own in archive(entry).iterdir() if not _is_hidden(own)]
                        if len(members) == 1 and members[0].is_dir():  # A folder that was zipped whole.
                            path, members = f"{path}/{members[0].name}", list(members[0].iterdir())
                        yield from self._found(members, f"{path}/", extract)
                    elif FORMATS.get(extension(entry)) == "workbook":
                        sheets = sheet_names(entry.read_bytes())
                        yield from ((f"{path}/{own}" if len(sheets) > 1 else path, False) for own in sheets)
                    elif is_named or extension(entry) in {*FORMATS, *MAYBE_TEXT, *UNREADABLE}:
                        yield path, False
                    elif extension(entry) not in (".yaml", ".yml", ".sql", ".md"):
                        extract.skipped[path] = "not a known kind of data file."
            except StudyError as error:
                _skip(extract, path, error)

    def _patterns(self, found: dict[str, bool]) -> list[str]:
        """A path or glob for each table. Files such as claims_2019 and claims_2020 make one."""
        families: dict[Any, list[str]] = defaultdict(list)
        for path, is_folder in found.items():
            families[path if is_folder else (_numbered(path), self._header(path))].append(path)
        patterns = []
        for paths in families.values():
            glob = _numbered(paths[0])
            patterns += [glob] if 1 < len(paths) == sum(fnmatchcase(path, glob) for path in found) else paths
        return patterns

    def _header(self, path: str) -> Any:
        try:
            return frozenset(
                map(str.lower, column_names(Files(path=str(self.root / path), **self.settings), path))
            )
        except StudyError:
            return path


def _is_hidden(entry: UPath) -> bool:
    return bool(re.match(r"(?i)[._]|~\$|readme|licen[cs]e|changelog", entry.name))


def _numbered(path: str) -> str:
    above, slash, name = path.rpartition("/")
    return above + slash + re.sub(r"\d+(?!bdat)", "[0-9]*", name)


def _skip(extract: Extract, path: str, error: StudyError) -> None:
    extract.skipped[path] = error.cause.replace("Set `encoding`", "Pass --encoding")
    progress.note(f"Left out: {extract.skipped[path]}", loud=True)


def shown_from(folder: UPath, start: str) -> str:
    """A folder's path from the study file's folder; absolute where that is plainer."""
    if folder.protocol:
        return str(folder).rstrip("/")
    try:
        relative = os.path.relpath(str(folder), start)
    except ValueError:  # On another drive.
        relative = str(folder)
    return (str(folder) if relative.count("..") > 1 else relative).replace(os.sep, "/")
