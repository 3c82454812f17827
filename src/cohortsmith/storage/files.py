"""Files and folders, on this machine or in an object store."""

import hashlib
import re
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from os import PathLike
from pathlib import Path
from posixpath import relpath
from typing import IO, Any
from urllib.request import url2pathname

from upath import UPath

from cohortsmith.errors import CohortsmithError


def locate(place: str | PathLike[str] | UPath) -> UPath:
    """An absolute path, or a URI as it is."""
    if not isinstance(place, str | PathLike | UPath):  # Its text might be a table of real rows.
        raise CohortsmithError(f"A path is needed here, and this is a {type(place).__name__}.")
    if local := re.fullmatch(r"(?:file|local):(?://localhost|//)?(/.*)", str(place), re.IGNORECASE):
        return UPath(Path(url2pathname(local[1])).absolute())
    if str(place).startswith("dbfs:"):
        raise CohortsmithError(f"{place}: name it by its path on the nodes, under /Volumes or /dbfs.")
    if "://" not in str(place):
        if re.match(r"\w\w+:/", str(place)):
            raise CohortsmithError(f"{place} is neither a path nor a URI, which would have :// in it.")
        return UPath(Path(str(place)).absolute())
    # Spark and other nodes write to the same store, so a cached listing goes stale.
    options: dict[str, Any] = {"use_listings_cache": False}
    if str(place).startswith("s3"):  # Parquet is read in small ranges, and s3fs would fetch 50 MiB for each.
        options["default_block_size"] = 5 << 20
    try:
        path = UPath(str(place), **options)
        path.fs  # noqa: B018
    except (ImportError, ValueError) as error:
        way_out = "Install cohortsmith with its `s3` extra." if "default_block_size" in options else error
        raise CohortsmithError(f"{place} cannot be opened. {way_out}") from None
    return UPath(Path(path.path).absolute()) if path.protocol in ("file", "local") else path


def local_scratch(scratch: UPath) -> Path:
    """Where to spill: in the run folder or, when that is in an object store, privately on this machine."""
    return scratch if isinstance(scratch, Path) else Path(_private_folder().name)


@cache
def _private_folder() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="cohortsmith")  # Mode 0700, and removed at exit.


def move(source: UPath, target: UPath) -> None:
    """Rename a file or folder. An object store has no folders, so there each file goes on its own."""
    if isinstance(source, Path):
        source.rename(target)
        return
    for file in source.fs.find(source.path):
        source.fs.cp_file(file, target.path + file.removeprefix(source.path))
    remove(source)


def remove(folder: UPath) -> None:
    if folder.exists():
        folder.fs.rm(folder.path, recursive=True)


@contextmanager
def whole(file: UPath) -> Iterator[IO[bytes]]:
    """Write all of a file or none of it, so that an interruption, or a task that runs twice, does no harm."""
    file.parent.mkdir(parents=True, exist_ok=True)
    partial = file.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with partial.open("wb") as stream:
            yield stream
    except BaseException:
        partial.unlink(missing_ok=True)
        raise
    (partial.replace if isinstance(partial, Path) else partial.rename)(file)  # Windows renames onto nothing.


def write_whole(file: UPath, content: bytes) -> None:
    with whole(file) as stream:
        stream.write(content)


def files_in(folder: UPath) -> dict[str, UPath]:
    """By relative path, leaving out hidden files and a stage's manifest."""
    files = {relpath(file.path, folder.path): file for file in folder.rglob("*") if file.is_file()}
    return {
        name: file
        for name, file in sorted(files.items())
        if name != "manifest.json" and not any(part.startswith((".", "~$")) for part in name.split("/"))
    }


def checksums(folder: UPath) -> dict[str, str]:
    return {name: checksum(file) for name, file in files_in(folder).items()}


def checksum(file: UPath) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()  # type: ignore[call-overload]
