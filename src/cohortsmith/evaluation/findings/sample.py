"""Some subjects in memory, as the terms that they and their events have."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csc_array, csr_array

from cohortsmith.columns.arrays import Array, Floats, Ints
from cohortsmith.columns.labels import table_of
from cohortsmith.columns.vocabulary import distinct
from cohortsmith.evaluation.cohort import Cohort
from cohortsmith.evaluation.findings.terms import Terms, values_of


def read_frames(cohort: Cohort) -> tuple[pa.Table, pa.Table]:
    """The baseline and the events, in order, each with `person`. Events also get their `table`."""
    person = f"subject >> {cohort.layout.subject_bits} AS person"
    with cohort.connect() as database:
        baseline = database.sql(f"SELECT *, {person} FROM frame.baseline ORDER BY subject").to_arrow_table()
        if not cohort.layout.clock:
            empty = {"subject": pa.int64(), "time": pa.float64(), "label": pa.string(), "table": pa.string()}
            return baseline, pa.schema(empty).empty_table()
        events = database.sql(f"SELECT *, {person} FROM frame.events").to_arrow_table()
    events = events.sort_by([("subject", "ascending"), ("position", "ascending")]).combine_chunks()
    labels, places = distinct(events["label"])
    tables = pa.array([table_of(label or "") for label in labels], pa.string())
    return baseline, events.append_column("table", tables.take(places))


@dataclass(frozen=True)
class Uses:
    """Each term's events, term after term and subject after subject, with one for each time."""

    term: Ints
    event: Ints
    rows: Ints
    """How many events at that time have the term."""
    starts: Ints
    """Where each subject's run of a term starts."""
    sizes: Ints

    def one_each(self, rng: np.random.Generator, *, followed: bool = False) -> Ints:
        """A random use from each run; if `followed`, not its last.

        Counting one a subject makes every rate a binomial one, however long some histories are.
        """
        runs = np.flatnonzero(self.sizes > followed)
        return self.starts[runs] + rng.integers(self.sizes[runs] - followed)


@dataclass(frozen=True, eq=False)
class Sample:
    terms: Terms
    cohort: Cohort
    baseline: pa.Table
    events: pa.Table

    def __len__(self) -> int:
        return len(self.baseline)

    @cached_property
    def traits(self) -> Array:
        """[subjects, traits], as 0 and 1."""
        columns = [trait.holds(self.baseline[trait.slot]) for trait in self.terms.traits]
        return np.array(columns, dtype=np.float32).reshape(-1, len(self)).T

    @cached_property
    def owner(self) -> Ints:
        """Each event's subject."""
        return np.searchsorted(self.baseline["subject"].to_numpy(), self.events["subject"].to_numpy())

    @cached_property
    def time(self) -> Floats:
        return self.events["time"].to_numpy()

    @cached_property
    def lengths(self) -> Ints:
        return np.bincount(self.owner, minlength=len(self))

    @cached_property
    def occasion(self) -> Ints:
        """Numbers each subject's distinct times."""
        return np.cumsum((np.diff(self.owner, prepend=-1) != 0) | (np.diff(self.time, prepend=0) != 0)) - 1

    @cached_property
    def marks(self) -> csr_array:
        """[events, terms]"""
        terms, cells = self.terms, [np.empty((2, 0), dtype=np.int64)]
        for slot in dict.fromkeys(code.slot for code in terms.codes):
            own = np.array([place for place, code in enumerate(terms.codes) if code.slot == slot])
            events, places = self._having(slot, [terms.codes[place].value for place in own])
            cells.append(np.array([events, own[places]]))
        for slot in dict.fromkeys(measure.slot for measure in terms.measures):
            own = np.array([place for place, measure in enumerate(terms.measures) if measure.slot == slot])
            measures = [terms.measures[place] for place in own]
            events, places = self._having(measures[0].scale, [measure.group for measure in measures])
            values = values_of(self.events, slot, measures[0].from_time, terms.layout)[events]
            low, high = np.array([(measure.low, measure.high) for measure in measures])[places].T
            for band, inside in enumerate((np.isfinite(values), values <= low, values > high)):
                cells.append(np.array([events[inside], terms.measured[own[places[inside]]] + band]))
        events, columns = np.hstack(cells)
        return csr_array(
            (np.ones(len(events), np.float32), (events, columns)), (len(self.events), len(terms.texts))
        )

    @cached_property
    def occasions(self) -> csr_array:
        """[occasions, terms]"""
        return self.pooled(self.occasion, int(self.occasion.max(initial=-1)) + 1).sign()

    @cached_property
    def has(self) -> Array:
        """[subjects, codes], as 0 and 1."""
        return self.pooled(self.owner, len(self))[:, : len(self.terms.codes)].sign().toarray()

    @cached_property
    def uses(self) -> Uses:
        by_term = csc_array(self.marks).sorted_indices()
        term, event = np.repeat(np.arange(by_term.shape[1]), np.diff(by_term.indptr)), by_term.indices
        new_term = np.diff(term, prepend=-1) != 0
        kept = new_term | (np.diff(self.occasion[event], prepend=-1) != 0)
        term, event = term[kept], event[kept].astype(np.int64)
        rows = np.diff(np.flatnonzero(kept), append=len(kept))
        starts = np.flatnonzero(new_term[kept] | (np.diff(self.owner[event], prepend=-1) != 0))
        return Uses(term, event, rows, starts, np.diff(starts, append=len(term)))

    @cached_property
    def anchors(self) -> csr_array:
        """[terms, events]: one event of each term for each subject who has it."""
        chosen = self.uses.one_each(np.random.default_rng(0))
        cells = self.uses.term[chosen], self.uses.event[chosen]
        return csr_array((np.ones(len(chosen), np.float32), cells), self.marks.shape[::-1])

    @cached_property
    def anchor_occasions(self) -> csr_array:
        """[terms, occasions]"""
        return self.anchors @ indicators(self.occasion, self.occasions.shape[0])

    @cached_property
    def first_times(self) -> Floats:
        """[subjects, codes]; NaN for a code that a subject lacks."""
        starts = self.uses.starts[self.uses.term[self.uses.starts] < len(self.terms.codes)]
        times, events = np.full(self.has.shape, np.nan), self.uses.event[starts]
        times[self.owner[events], self.uses.term[starts]] = self.time[events]
        return times

    def pooled(self, groups: Ints, count: int) -> csr_array:
        """[groups, terms]: the events' terms, counted by group."""
        return indicators(groups, count).T.tocsr() @ self.marks

    def _having(self, slot: str, values: list[str]) -> tuple[Ints, Ints]:
        """The events with one of these values, and which."""
        places = pc.index_in(self.events[slot], pa.array(values)).fill_null(-1).to_numpy()
        return np.flatnonzero(places >= 0), places[places >= 0]


def indicators(groups: Ints, count: int) -> csr_array:
    """[rows, groups]"""
    return csr_array(
        (np.ones(len(groups), np.float32), groups, np.arange(len(groups) + 1)), (len(groups), count)
    )
