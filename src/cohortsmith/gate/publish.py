"""Writing `release/`, whole or not at all."""

import hashlib
import shutil

from upath import UPath

from cohortsmith.errors import PrivacyError
from cohortsmith.gate.retire import retire_release
from cohortsmith.storage.files import checksum, checksums, move
from cohortsmith.storage.run_folder import RunFolder

CARD, UTILITY = "DATA_CARD.md", "UTILITY.md"
SUMS = "SHA256SUMS"


def publish(run: RunFolder, folder: UPath, tables: dict[str, str], pages: dict[str, str]) -> None:
    """Copy these files of a folder, which must still have these checksums, and add the pages and sums."""
    texts = {name: page.encode() for name, page in pages.items()}
    sums = tables | {name: hashlib.sha256(text).hexdigest() for name, text in texts.items()}
    texts[SUMS] = "".join(f"{digest}  {name}\n" for name, digest in sums.items()).encode()
    if run.release.exists() and checksums(run.release) == sums | {
        SUMS: hashlib.sha256(texts[SUMS]).hexdigest()
    }:
        return
    partial = run.scratch / "release"
    for name, digest in tables.items():
        copy = partial / name
        copy.parent.mkdir(parents=True, exist_ok=True)
        with (folder / name).open("rb") as original, copy.open("wb") as stream:
            shutil.copyfileobj(original, stream)
        if checksum(copy) != digest:
            raise PrivacyError(
                f"Nothing was released. {folder / name} changed after it was tested. Try again."
            )
    for name, text in texts.items():
        (partial / name).write_bytes(text)
    retire_release(run)
    move(partial, run.release)
