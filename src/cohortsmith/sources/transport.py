"""Kinds of missing value in SAS transport files, which pyreadstat neither reads nor writes.

Rows are of one width (SAS technical paper TS-140). The value .A is the letter A followed by zeros.
"""

from collections.abc import Mapping
from itertools import accumulate, pairwise
from pathlib import Path
from typing import IO

import numpy as np
import pyarrow as pa

CARD, ROWS_HEADER = 80, b"HEADER RECORD*******OBS"
KINDS = pa.array(
    [f".{chr(byte)}" if chr(byte) in "ABCDEFGHIJKLMNOPQRSTUVWXYZ_" else None for byte in range(256)]
)


def read_kinds(stream: IO[bytes], widths: Mapping[str, int], name: str, start: int, rows: int) -> pa.Array:
    width = sum(widths.values())
    stream.seek(_first_row(stream) + start * width)
    cells = np.frombuffer(stream.read(rows * width), np.uint8).reshape(rows, width)[:, _spans(widths)[name]]
    return KINDS.take(cells[:, 0] * ~cells[:, 1:].any(axis=1))


def write_kinds(file: Path, widths: Mapping[str, int], kinds: Mapping[str, pa.Array]) -> None:
    """Into cells that were written as plainly missing."""
    with file.open("rb") as stream:
        offset = _first_row(stream)
    for name, own in kinds.items():
        if len(rows := np.flatnonzero(own.is_valid())):
            cells = np.memmap(file, np.uint8, "r+", offset, (len(own), sum(widths.values())))
            cells[rows, _spans(widths)[name].start] = [ord(kind[1]) for kind in own.drop_null().to_pylist()]
            cells.flush()


def _first_row(stream: IO[bytes]) -> int:
    next(card for card in iter(lambda: stream.read(CARD), b"") if card.startswith(ROWS_HEADER))
    return stream.tell()


def _spans(widths: Mapping[str, int]) -> dict[str, slice]:
    edges = pairwise(accumulate(widths.values(), initial=0))
    return {name: slice(*edge) for name, edge in zip(widths, edges, strict=True)}
