"""Each subject's codes and runs of events, as sparse flags. Events are read a file at a time."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from cohortsmith.evaluation.cohort import Cohort
from cohortsmith.evaluation.privacy.records import Digests, Rows, compared, hashed, once_a_person
from cohortsmith.storage import sql

SEARCHED_EVENTS = 1_000_000  # Runs are sought for a sample of real subjects with about so many events.
MOST_CODES = 5_000
RUN_LENGTHS = (4, 8, 16, 32)
RUN_CHANCE = 0.01  # Runs are as long as it takes for under this share of real people to share one.
MIXER = np.uint64(0x9E3779B97F4A7C15)
FILTER_BITS = 24


@dataclass(frozen=True)
class _Events:
    """In order, with digests in place of values."""

    rows: Rows
    """Each one's subject, by its place in the cohort."""
    contents: Digests
    sojourns: Digests
    codes: NDArray[np.uint64]
    """[columns, events]: of the label and each category, or 0."""

    def runs(self, length: int) -> tuple[Rows, Digests]:
        """The subject and digest of each run of so many events, whenever it starts."""
        count = max(len(self.rows) - length + 1, 0)
        steps, digests = self.contents + self.sojourns, self.contents[:count].copy()
        for offset in range(1, length):
            digests *= MIXER
            digests += steps[offset : offset + count]
        whole = self.rows[:count] == self.rows[length - 1 : length - 1 + count]
        return self.rows[:count][whole], digests[whole]


@dataclass(frozen=True)
class Sequences:
    """What to look for, chosen on a sample of the real subjects."""

    codes: Digests
    """Commonest first."""
    run_length: int
    runs: Digests
    """Sorted. Those that at most two people in the sample have."""
    searched: NDArray[np.int64]
    """The sample's subjects."""

    @classmethod
    def fit(cls, real: Cohort) -> Self:
        [sample] = real.samples(
            min(len(real), SEARCHED_EVENTS * len(real) // max(real.events, 1) + 1), seed=0
        )
        parts = list(_read(sample))
        codes, counts = np.unique(_joined([part.codes.ravel() for part in parts]), return_counts=True)
        codes = codes[codes > 0][np.argsort(-counts[codes > 0], kind="stable")[:MOST_CODES]]
        for length in RUN_LENGTHS:
            found = [part.runs(length) for part in parts]
            people = sample.people[_joined([rows for rows, _ in found]).astype(np.intp)]
            digests = _joined([digests for _, digests in found])
            once = once_a_person(digests, people)
            runs, run, holders = np.unique(digests[once], return_inverse=True, return_counts=True)
            sharing = len(np.unique(people[once][holders[run] == 2]))
            if sharing * len(real) / len(sample) <= RUN_CHANCE * len(np.unique(people)):
                break
        return cls(codes, length, runs[holders <= 2], sample.subjects)

    def held(self, cohort: Cohort) -> tuple[csr_array, csr_array]:
        """Who has each code, and each run."""
        order, codes, runs = np.argsort(self.codes), [], []
        for part in _read(cohort):
            codes.append(_among(np.tile(part.rows, len(part.codes)), part.codes.ravel(), self.codes[order]))
            runs.append(_among(*part.runs(self.run_length), self.runs))
        has = _flags(codes, (len(cohort), len(order)))[:, np.argsort(order)]
        return has, _flags(runs, (len(cohort), len(self.runs)))


def _read(cohort: Cohort) -> Iterator[_Events]:
    layout = cohort.layout
    categories = [
        "label",
        *(f.slot for f in layout.attributes if f.kind == "category" and f.role != "derive"),
    ]
    # A date such as a discharge moves with its event.
    values = [
        f"{field.slot} - time" if field.kind == "date" and layout.clock == "calendar" else value
        for field in layout.attributes
        for value in compared([field])
    ]
    columns = [hashed("label", *values), hashed("sojourn::FLOAT")]
    columns += [f"CASE WHEN {slot} IS NULL THEN 0 ELSE hash({slot}, '{slot}') END" for slot in categories]
    for file in cohort.files.get("frame.events", []):
        with sql.connect(cohort.spill, files=[file]) as database:
            database.register("members", cohort.members)
            own = f"read_parquet({sql.literal(file)}, hive_partitioning = false)"
            query = (
                f"SELECT subject, position, {', '.join(columns)} FROM {own} SEMI JOIN members USING (subject)"
            )
            subject, position, *digests = (c.to_numpy() for c in database.sql(query).to_arrow_table().columns)
        rows = np.searchsorted(cohort.subjects, subject)
        order = np.argsort(rows << 32 | position, kind="stable")  # Quick, as they come nearly in order.
        contents, sojourns, *codes = (column[order].astype(np.uint64, copy=False) for column in digests)
        yield _Events(rows[order], contents, sojourns, np.array(codes))


def _joined(arrays: list[np.ndarray]) -> np.ndarray:
    return np.concatenate(arrays) if arrays else np.empty(0, dtype=np.uint64)


def _among(rows: Rows, digests: Digests, wanted: Digests) -> NDArray[np.int64]:
    """The cells, as `row << 32 | column`, of the digests that are among the sorted ones wanted."""
    possible, shift = np.zeros(1 << FILTER_BITS, dtype=bool), np.uint64(64 - FILTER_BITS)
    possible[wanted >> shift] = True  # Rules most out, with no search.
    kept = np.flatnonzero(possible[digests >> shift])
    columns = np.searchsorted(wanted, digests[kept]).clip(max=len(wanted) - 1)
    cells = np.sort((rows[kept] << 32 | columns)[wanted[columns] == digests[kept]])
    return cells[np.diff(cells, prepend=-1) > 0]


def _flags(cells: list[NDArray[np.int64]], shape: tuple[int, int]) -> csr_array:
    rows, columns = np.divmod(_joined(cells).astype(np.int64), 1 << 32)
    return csr_array((np.ones(len(rows), dtype=bool), (rows, columns)), shape=shape)
