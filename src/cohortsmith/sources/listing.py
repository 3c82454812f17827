"""The data files that a source's path stands for."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from glob import has_magic
from pathlib import Path
from typing import Any

import pyarrow as pa
from upath import UPath

from cohortsmith.errors import CohortsmithError, StudyError, did_you_mean, without_values
from cohortsmith.sources.headers import is_table
from cohortsmith.storage.files import checksum, locate
from cohortsmith.study.sources import Files

COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}
FORMATS = {
    ".csv": "csv", ".tsv": "tsv", ".tab": "tsv", ".parquet": "parquet", ".pq": "parquet",
    ".sas7bdat": "sas7bdat", ".xpt": "xpt", ".dta": "dta", ".sav": "sav", ".zsav": "sav",
    **dict.fromkeys((".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), "workbook"),
}  # fmt: skip
# In a folder these may as well be notes, so they count only when nothing else is there.
MAYBE_TEXT = {".txt", ".dat", ".data", ".psv"}
ZIP, SQLITE = ".zip", {".db", ".sqlite", ".sqlite3"}
UNREADABLE = {".7z", ".xz", ".json", ".rds", ".rda", ".rdata", *SQLITE}
DOCUMENT = re.compile(
    r"(readme|licen[cs]e|changelog|thumbs\.db|desktop\.ini).*|(manifest|meta\w*|schema)\.json"
    r"|.*\.(md|pdf|docx?|rtf|html?|png|jpe?g|ya?ml|sql|log|py|r|sas|do|crc|md5|sha\d*)",
    re.IGNORECASE,
)
SNIFFED_BYTES = 1 << 16


@dataclass(frozen=True)
class Listing:
    root: UPath
    files: list[UPath]
    format: str
    sheet: str = ""


def find(files: Files, key: str) -> Listing:
    """A source's files in order of name. For a Delta table, those of its log."""
    root, sheet = entered(locate(files.path))
    if (root / "_delta_log").is_dir():
        return Listing(root, sorted((root / "_delta_log").glob("*.json"), key=str), "delta")
    if root.is_file():
        found = [root]
    elif root.is_dir():
        found = _table_in([root], key)
    elif has_magic(files.path):
        fixed = next(parent for parent in root.parents if not has_magic(str(parent)))
        matches = [path for path in fixed.glob(str(root.relative_to(fixed))) if _is_visible(path, fixed)]
        folders = [path for path in matches if path.is_dir()]
        found = [*(path for path in matches if path not in folders), *_table_in(folders, key)]
        root, found = fixed, sorted(set(found), key=str)
    else:
        beside = [file.name for file in root.parent.iterdir()] if root.parent.is_dir() else []
        raise StudyError(key, f"{root} does not exist.{did_you_mean(root.name, beside)}")
    found = [own for f in found for own in (_table_in([archive(f)], key) if extension(f) == ZIP else [f])]
    if not found:
        raise StudyError(key, f"there are no data files in {files.path}.")
    if unreadable := [file for file in found if extension(file) in UNREADABLE]:
        if extension(unreadable[0]) in SQLITE:
            raise StudyError(key, f"name this as {{database: sqlite:///{unreadable[0].name}, table: NAME}}.")
        raise StudyError(key, f"{unreadable[0].name} is in a format that cannot be read. Save it as CSV.")
    formats = sorted({FORMATS.get(extension(file), "csv") for file in found})
    if len(formats) > 1:
        cause = f"{files.path} holds {' and '.join(formats)} files."
        raise StudyError(key, f"{cause} Choose one kind, as in {root}/*.{formats[0]}.")
    return Listing(root, found, formats[0], sheet)


def entered(place: UPath) -> tuple[UPath, str]:
    """A path may go on inside a zip archive, and may end in a workbook's sheet."""
    for parent in place.parents:
        if extension(parent) == ZIP and parent.is_file():
            return entered(archive(parent).joinpath(*place.parts[len(parent.parts) :]))
    is_sheet = FORMATS.get(extension(place.parent)) == "workbook" and not place.parent.is_dir()
    return (place.parent, place.name) if is_sheet else (place, "")


def archive(file: UPath) -> UPath:
    """A zip archive as a folder."""
    return UPath("/", protocol="zip", fo=str(file))


def is_there(files: Files) -> bool:
    """Whether a source has not been removed."""
    try:
        with reading(files.path, ""):
            return bool(find(files, ""))
    except StudyError:
        return entered(locate(files.path))[0].exists()


def data_files(folder: UPath) -> list[UPath]:
    return _of_known_kind(sorted(_walk(folder), key=str))


def _of_known_kind(files: list[UPath]) -> list[UPath]:
    plain = {own for own, format in FORMATS.items() if format != "workbook"}
    kinds = ([f for f in files if extension(f) in own] for own in (plain, FORMATS, {ZIP}))
    return next(
        filter(None, kinds),
        [f for f in files if extension(f) in MAYBE_TEXT and not DOCUMENT.fullmatch(f.name)],
    )


def _table_in(folders: list[UPath], key: str) -> list[UPath]:
    """The data files under some folders, where any other file must plainly hold no rows."""
    files = sorted((file for folder in folders for file in _walk(folder)), key=str)
    found = _of_known_kind(files)
    for file in sorted(set(files) - set(found), key=str):
        if _may_hold_rows(file):
            cause = f"{file} may hold rows, but is not of the kind of the folder's data files. Save it as one"
            pattern = f"*{''.join(found[0].suffixes[-2:])}" if found else "*.csv"
            raise StudyError(key, f"{cause}, move it away, or name the files to read, as in {pattern}.")
    return found


def _may_hold_rows(file: UPath) -> bool:
    if DOCUMENT.fullmatch(file.name):
        return False
    if extension(file) in {ZIP, *FORMATS, *UNREADABLE}:
        return True
    with open_bytes(file) as stream:
        start = stream.read(SNIFFED_BYTES)
    return b"\0" in start or is_table(start.decode("latin-1").splitlines())


def _walk(folder: UPath) -> Iterator[UPath]:
    """Unlike a glob, this enters linked folders, and fails on one that it may not read."""
    for path in folder.iterdir():
        if _is_visible(path, folder):
            yield from _walk(path) if path.is_dir() else [path]


def _is_visible(path: UPath, root: UPath) -> bool:
    parts = path.relative_to(root).parts
    return not any(part.startswith((".", "_", "~$")) and "=" not in part for part in parts)


def extension(file: UPath) -> str:
    """In lower case, and under any compression: .csv for A.CSV.gz."""
    name = Path(file.name.lower())
    return Path(name.stem).suffix if name.suffix in COMPRESSIONS else name.suffix


def open_bytes(file: UPath, content: bytes | None = None) -> pa.NativeFile:
    if content is not None:
        return pa.BufferReader(content)
    raw = pa.OSFile(str(file)) if isinstance(file, Path) else pa.PythonFile(file.open("rb"), "r")
    return pa.input_stream(raw, compression=COMPRESSIONS.get(file.suffix.lower()))


def signature(files: Files, key: str) -> list[Any]:
    """What changes whenever an input does."""
    with reading(files.path, key):
        return [[str(file), _version(file)] for file in find(files, key).files]


def _version(file: UPath) -> str:
    """A store's tag saves a download. A size and a time would not do: copying tools preserve both."""
    return (not isinstance(file, Path) and file.fs.info(file.path).get("ETag")) or checksum(file)


@contextmanager
def reading(name: str, key: str) -> Iterator[None]:
    try:
        yield
    except CohortsmithError:
        raise
    except Exception as error:  # Each format's library has errors of its own.
        raise StudyError(key, f"{name} cannot be read: {without_values(error)}.") from None
