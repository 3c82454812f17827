"""The training subjects' rows, a few whole people at a time."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cohortsmith.columns.arrays import Ints
from cohortsmith.columns.layout import Layout
from cohortsmith.model.histories import Histories
from cohortsmith.storage.delta import data_files, read_file, read_table
from cohortsmith.storage.prepared import Prepared

PART_EVENTS = 150_000
MOST_EVENTS = 5_000  # A history's later events are not read.


@dataclass(frozen=True)
class Records:
    baseline: pa.Table
    """In order of subject."""
    events: pa.Table
    """In order of subject and time."""
    person: Ints
    """By subject, from 0."""

    @cached_property
    def subject(self) -> Ints:
        """By event: its subject's row."""
        return np.searchsorted(self.baseline["subject"].to_numpy(), self.events["subject"].to_numpy())

    @cached_property
    def timeline(self) -> Histories:
        return Histories(self.subject, 0 * self.subject, self.events["time"].to_numpy(), {})


def bucket_files(prepared: Prepared) -> list[str]:
    return [file.name for file in data_files(prepared.events)] if prepared.layout().clock else [""]


def records_in(prepared: Prepared, layout: Layout, files: list[str], bucket: int) -> Iterator[Records]:
    baseline = read_table(prepared.baseline).filter(~pc.field("holdout")).sort_by("subject")
    baseline = baseline.filter(layout.person_of(baseline["subject"].to_numpy()) % len(files) == bucket)
    if files[bucket]:
        events = read_file(prepared.events / files[bucket])
        events = events.filter(~pc.field("holdout") & (pc.field("position") < MOST_EVENTS))
    else:
        types = {"subject": pa.int64(), "label": pa.string(), "time": pa.float64()}
        events = pa.schema(types).empty_table()
    people, person = np.unique(layout.person_of(baseline["subject"].to_numpy()), return_inverse=True)
    owners = np.searchsorted(people, layout.person_of(events["subject"].to_numpy()))
    edges = np.unique([0, *owners[PART_EVENTS::PART_EVENTS], len(people)])
    for low, high in pairwise(edges):
        own, theirs = (slice(*np.searchsorted(each, [low, high])) for each in (person, owners))
        yield Records(baseline[own], events[theirs].combine_chunks(), person[own] - low)
