"""Three samples of one size, so that every figure has an exact noise floor.

A figure compares the reference (training subjects) with the synthetic sample. Its floor compares
the same reference with the control (other real subjects).
"""

import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import combinations

import duckdb
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from upath import UPath

from cohortsmith.evaluation.cohort import Cohort
from cohortsmith.evaluation.utility.results import Figure
from cohortsmith.storage.files import remove
from cohortsmith.storage.sql import literal

MAX_SUBJECTS = 50_000
MAX_EVENTS = 3_000_000

# Real subjects are counted in blocks: the reference's, then the control's. Any half of the blocks
# against the rest is another pair of real samples, so one count gives many floors.
BLOCKS = 8
SYNTHETIC_BLOCK = BLOCKS
_HALVES = [[0, *others] for others in combinations(range(1, BLOCKS), BLOCKS // 2 - 1)]

Counts = NDArray[np.float64]


@dataclass(frozen=True)
class Samples:
    real: Cohort
    """The reference and the control together."""
    blocks: NDArray[np.int8]
    """The block of each of `real.subjects`."""
    synthetic: Cohort

    @property
    def in_reference(self) -> NDArray[np.bool_]:
        return self.blocks < BLOCKS // 2

    @property
    def sides(self) -> tuple[Cohort, Cohort, Cohort]:
        """Reference, synthetic, control."""
        subjects, chosen = self.real.subjects, self.in_reference
        return self.real.only(subjects[chosen]), self.synthetic, self.real.only(subjects[~chosen])

    @contextmanager
    def connect(self) -> Iterator[list[duckdb.DuckDBPyConnection]]:
        """The real and the synthetic database, each with `frame.blocks (subject, block)`."""
        with self.real.connect() as real, self.synthetic.connect() as synthetic:
            real.from_arrow(pa.table({"subject": self.real.subjects, "block": self.blocks})).create(
                "frame.blocks"
            )
            synthetic.sql(f"SELECT *, {SYNTHETIC_BLOCK}::TINYINT AS block FROM frame.members").create(
                "frame.blocks"
            )
            yield [real, synthetic]


def sample_size(real: Cohort, synthetic: Cohort, holdout: Cohort | None) -> int:
    """The largest size that all three samples can have, within the bounds on work."""
    available = len(real) + (len(holdout) if holdout else 0)
    size = min(len(real), len(synthetic), available // 2, MAX_SUBJECTS)
    for cohort in (real, synthetic) if real.layout.clock else ():
        size = min(size, MAX_EVENTS * len(cohort) // max(cohort.events, 1))
    return size


@contextmanager
def draw_samples(
    real: Cohort, synthetic: Cohort, holdout: Cohort | None, size: int, seed: int
) -> Iterator[Samples]:
    """`holdout` is from the same prepared tables as `real`."""
    random = np.random.default_rng(seed)
    reference, others = np.split(random.permutation(real.subjects), [size])
    others = np.concatenate([others, holdout.subjects]) if holdout else others
    subjects = np.concatenate([reference, random.permutation(others)[:size]])
    blocks = (np.arange(2 * size) * BLOCKS // (2 * size)).astype(np.int8)[np.argsort(subjects)]
    sampled = real.only(subjects), synthetic.only(random.permutation(synthetic.subjects)[:size])
    folder = real.spill / f"samples-{uuid.uuid4().hex}"
    try:
        if len(real) > 4 * size:  # Small files of their own save a scan of everything for each figure.
            sampled = _extract(sampled[0], folder / "real"), _extract(sampled[1], folder / "synthetic")
        yield Samples(sampled[0], blocks, sampled[1])
    finally:
        remove(folder)


def _extract(cohort: Cohort, folder: UPath) -> Cohort:
    folder.mkdir(parents=True, exist_ok=True)
    files = {view: [str(folder / f"{number}.parquet")] for number, view in enumerate(cohort.files)}
    with cohort.connect(writing=[file for [file] in files.values()]) as database:
        for view, [file] in files.items():
            rows = "read_parquet($1, hive_partitioning = false) SEMI JOIN frame.members USING (subject)"
            database.execute(f"COPY (FROM {rows}) TO {literal(file)}", [cohort.files[view]])
    return replace(cohort, files=files)


def over_splits(counts: Counts, measure: Callable[[Counts, Counts], float]) -> NDArray[np.float64]:
    """From counts by block: the measure against synthetic, then between each two real halves."""
    whole = counts[:BLOCKS].sum(axis=0)
    halves = (counts[half].sum(axis=0) for half in _HALVES)
    floors = [measure(half, whole - half) for half in halves]
    return np.array([measure(reference_counts(counts), counts[SYNTHETIC_BLOCK]), *floors])


def reference_counts(counts: Counts) -> Counts:
    return counts[: BLOCKS // 2].sum(axis=0)


def as_figure(splits: NDArray[np.float64]) -> Figure:
    return Figure(float(splits[0]), float(splits[1:].mean()), float(np.quantile(splits[1:], 0.95)))
