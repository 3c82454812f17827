"""Sums over people, in which nobody's whole contribution counts for more than one."""

import zlib
from typing import NamedTuple

import numpy as np
from scipy import sparse

from cohortsmith.columns.arrays import Ints
from cohortsmith.private.mechanisms import MOST_KEYS, UNIT


class Cells(NamedTuple):
    """Each entry adds 1 to a cell of a table. A person's entries rest on their own rows alone."""

    person: Ints
    """From 0."""
    cell: Ints
    shape: tuple[int, ...]

    @classmethod
    def at(cls, person: Ints, shape: tuple[int, ...], *places: Ints | int) -> Cells:
        return cls(person, np.ravel_multi_index(np.broadcast_arrays(person, *places)[1:], shape), shape)


class Keys(NamedTuple):
    """The same for cells that are not known beforehand, and go by their names."""

    person: Ints
    cell: Ints
    names: list[str]


def clipped(cells: Cells, norm: int = 2) -> Ints:
    """In `UNIT`. Each person's part is scaled to a norm of 1 and rounded down."""
    size = int(np.prod(cells.shape))
    if (np.diff(cells.person) > 0).all():
        return UNIT * np.bincount(cells.cell, minlength=size).reshape(cells.shape)
    counts = _by_person(cells.person, cells.cell, size)
    norms = np.asarray(counts.power(norm).sum(axis=1)) ** (1 / norm)
    parts = np.floor(counts.data * (UNIT / np.repeat(norms, np.diff(counts.indptr))))
    return np.bincount(counts.indices, parts, size).astype(np.int64).reshape(cells.shape)


def clipped_keys(keys: Keys) -> dict[str, int]:
    """Each of a person's k keys has a weight of 1 / sqrt(k). A hash picks which, if they are many."""
    if not len(keys.cell):
        return {}
    names = sorted(set(keys.names), key=lambda name: (zlib.crc32(name.encode()), name))
    places = {name: place for place, name in enumerate(names)}
    held = _by_person(
        keys.person, np.array([places[name] for name in keys.names])[keys.cell], len(names)
    ).tocoo()
    person, cell = held.coords
    first = np.arange(len(person)) - np.searchsorted(person, person) < MOST_KEYS
    sums = clipped(Cells(person[first], cell[first], (len(names),)))
    return {name: int(total) for name, total in zip(names, sums, strict=True) if total}


def _by_person(person: Ints, cell: Ints, size: int) -> sparse.csr_array:
    counts = sparse.csr_array((np.ones(len(cell)), (person, cell)), (person.max() + 1, size))
    counts.sum_duplicates()
    return counts
