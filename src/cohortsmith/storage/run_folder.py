"""The run folder, and the manifests by which its stages commit."""

import hashlib
import json
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from os import PathLike
from pathlib import Path
from typing import Any, Self

from upath import UPath

from cohortsmith.errors import CohortsmithError
from cohortsmith.storage.files import checksum, files_in, locate, remove, write_whole
from cohortsmith.storage.prepared import Prepared

FORMAT = 4
MARKER = "cohortsmith.json"
NEWER = "was written by a newer cohortsmith. Upgrade to open it."


def fingerprint(*parts: Any) -> str:
    """A digest of JSON-like settings and inputs."""
    return hashlib.sha256(json.dumps(parts, default=str).encode()).hexdigest()[:20]


@cache
def software() -> str:
    """A digest of this cohortsmith. Its code counts too, since fixes reach users between versions."""
    package = Path(__file__).parents[1]
    files = sorted(file for kind in ("py", "html", "md") for file in package.rglob(f"*.{kind}"))
    return fingerprint(
        version("cohortsmith"), hashlib.sha256(b"".join(map(Path.read_bytes, files))).hexdigest()
    )


class DamagedError(CohortsmithError):
    """A finished stage's files are not as they were written."""


@dataclass(frozen=True)
class Stage:
    """One stage's folder. Its contents count only once the manifest, written last, is there."""

    folder: UPath

    @property
    def _manifest(self) -> UPath:
        return self.folder / "manifest.json"

    def manifest(self) -> dict[str, Any] | None:
        """`fingerprint`, `summary` and `files` of the finished stage; None before that."""
        if not self._manifest.exists():
            return None
        manifest = _read_json(self._manifest)
        if manifest.get("format", 0) > FORMAT:
            raise CohortsmithError(f"{self.folder} {NEWER}")
        if not {"format", "fingerprint", "summary"} <= manifest.keys():
            raise self.damaged("manifest.json is damaged")
        return manifest

    def is_current(self, fingerprint: str) -> bool:
        manifest = self.manifest()
        return manifest is not None and manifest["fingerprint"] == fingerprint

    def verify(self) -> None:
        """Raise unless the files that were committed are all there, unchanged."""
        for name, (size, *digest) in (self.manifest() or {}).get("files", {}).items():
            file = self.folder / name
            if not file.is_file() or file.stat().st_size != size or (digest and digest != [checksum(file)]):
                raise self.damaged(f"{name} is damaged, missing or edited")

    def damaged(self, fault: str) -> DamagedError:
        return DamagedError(f"{self.folder}: {fault}. Delete or move that folder, and it will be made again.")

    def clear(self) -> None:
        self._manifest.unlink(missing_ok=True)  # First, so that a half-removed stage never looks whole.
        remove(self.folder)

    def commit(self, fingerprint: str, summary: dict[str, Any]) -> None:
        # Hashing prepared tables in an object store would download them all at every command.
        hashed = isinstance(self.folder, Path) or self.folder.name != "prepared"
        files = {
            name: [file.stat().st_size, *([checksum(file)] if hashed else [])]
            for name, file in files_in(self.folder).items()
        }
        manifest = {"format": FORMAT, "fingerprint": fingerprint, "summary": summary, "files": files}
        write_whole(self._manifest, json.dumps(manifest, indent=1).encode())


def _read_json(file: UPath) -> dict[str, Any]:
    """Empty if it is damaged."""
    try:
        content = json.loads(file.read_bytes())
    except ValueError:
        return {}
    return content if isinstance(content, dict) and isinstance(content.get("format"), int) else {}


@dataclass(frozen=True)
class RunFolder:
    root: UPath

    @classmethod
    def open(cls, place: str | PathLike[str] | UPath) -> Self:
        """Create the folder if need be, with `confidential/` closed to other users."""
        run = cls(locate(place))
        try:
            bucket = run.root.drive
            if run.root.protocol and not run.root.fs.exists(bucket):  # s3fs would create it.
                raise CohortsmithError(f'{run.root}: there is no bucket "{bucket}", or no access to it.')
            found = run.format
            if found > FORMAT:
                raise CohortsmithError(f"{run.root} {NEWER}")
            run.confidential.mkdir(parents=True, exist_ok=True)
            if isinstance(run.confidential, Path):
                run.confidential.chmod(0o700)
            if not found:
                run.stamp()
            run.scratch.mkdir(exist_ok=True)
        except OSError as error:
            raise CohortsmithError(f"Cannot write to {run.root}: {error.strerror or error}.") from None
        return run

    @property
    def format(self) -> int:
        """0 for a new run folder. Raises if anyone else's files are where stages would replace them."""
        if (self.confidential / MARKER).exists():
            return _read_json(self.confidential / MARKER).get("format", FORMAT)
        manifests = (_read_json(file) for file in self.confidential.glob("*/manifest.json"))
        if any("fingerprint" in manifest for manifest in manifests):  # Format 1 has no marker.
            return 1
        for folder in (self.confidential, self.release):
            if folder.is_file() or any(
                file.is_file() and file.name not in (".lock", "error.txt") for file in folder.rglob("*")
            ):
                raise CohortsmithError(
                    f"{folder} holds files that cohortsmith did not write, and a run would replace them. "
                    "Choose another folder with --out."
                )
        return 0

    def is_replaced(self, place: UPath) -> bool:
        """Whether a file or folder lies where some stage may delete or move it."""
        working = {self.scratch, self.rejected, self.checkpoints, self.copies, self.checked, self.reported}
        results = {self.prepared.folder, self.kept, self.rules, self.model, self.evaluation, self.release}
        return bool((working | results) & {place, *place.parents})

    def tidy(self) -> None:
        """Remove temporary files, and the marker too where there is nothing else."""
        remove(self.scratch)
        if {file.name for file in self.confidential.iterdir()} <= {MARKER, ".lock"}:
            (self.confidential / MARKER).unlink(missing_ok=True)

    def stamp(self) -> None:
        write_whole(self.confidential / MARKER, json.dumps({"format": FORMAT}).encode())

    @property
    def confidential(self) -> UPath:
        return self.root / "confidential"

    @property
    def scratch(self) -> UPath:
        """Temporary and spill files."""
        return self.confidential / "scratch"

    @property
    def frames(self) -> UPath:
        """Data frames, as files, while `synthesize` runs."""
        return self.confidential / "frames"

    @property
    def kept(self) -> UPath:
        """The study and its lookups, with which the folder needs no source."""
        return self.confidential / "study"

    @property
    def samples(self) -> UPath:
        return self.confidential / "samples"

    @property
    def prepared(self) -> Prepared:
        return Prepared(self.confidential / "prepared")

    @property
    def rejected(self) -> UPath:
        return self.confidential / "rejected"

    @property
    def rules(self) -> UPath:
        return self.confidential / "rules"

    @property
    def model(self) -> UPath:
        return self.confidential / "model"

    @property
    def checkpoints(self) -> UPath:
        return self.confidential / "checkpoints"

    @property
    def candidate(self) -> UPath:
        return self.confidential / "candidate"

    @property
    def evaluation(self) -> UPath:
        return self.confidential / "evaluation"

    @property
    def copies(self) -> UPath:
        return self.confidential / "copies"

    @property
    def ledger(self) -> UPath:
        return self.confidential / "ledger"

    @property
    def attempts(self) -> UPath:
        return self.confidential / "attempts.json"

    @property
    def checked(self) -> UPath:
        return self.confidential / "checked"

    @property
    def reported(self) -> UPath:
        return self.confidential / "reported"

    @property
    def superseded(self) -> UPath:
        return self.confidential / "superseded"

    @property
    def reports(self) -> tuple[UPath, UPath]:
        return self.confidential / "report.html", self.confidential / "report.json"

    @property
    def release(self) -> UPath:
        return self.root / "release"
