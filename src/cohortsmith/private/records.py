"""The training subjects' rows, a few whole people at a time."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cohortsmith.columns.arrays import Ints
from cohortsmith.columns.grid import DAY
from cohortsmith.columns.layout import Layout
from cohortsmith.model.histories import Histories
from cohortsmith.storage.delta import data_files, read_file, read_table
from cohortsmith.storage.prepared import Prepared
from cohortsmith.study import END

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
        # An ending was put at its day's last second, so as to follow that day's events.
        time, is_ending = (
            events["time"].to_numpy(),
            pc.match_substring_regex(events["label"], f"^{END}(:|$)").to_numpy(),
        )
        if layout.clock == "calendar":
            time = np.where(is_ending & (time % DAY == DAY - 1), time - DAY + 1, time)
        events = events.set_column(events.column_names.index("time"), "time", [time])
    else:
        types = {"subject": pa.int64(), "label": pa.string(), "time": pa.float64()}
        events = pa.schema(types).empty_table()
    baseline, events = _respelt(baseline, layout), _respelt(events, layout)
    people, person = np.unique(layout.person_of(baseline["subject"].to_numpy()), return_inverse=True)
    owners = np.searchsorted(people, layout.person_of(events["subject"].to_numpy()))
    edges = np.unique([0, *owners[PART_EVENTS::PART_EVENTS], len(people)])
    for low, high in pairwise(edges):
        own, theirs = (slice(*np.searchsorted(each, [low, high])) for each in (person, owners))
        yield Records(baseline[own], events[theirs].combine_chunks(), person[own] - low)


def _respelt(rows: pa.Table, layout: Layout) -> pa.Table:
    """A category is 1, not 1.0, whether or not somebody else's is 1.5."""
    for field in (*layout.baseline, *layout.attributes):
        if field.kind == "category" and pa.types.is_floating(field.dtype) and field.slot in rows.column_names:
            text = pc.replace_substring_regex(rows[field.slot], r"\.0$", "")
            rows = rows.set_column(rows.column_names.index(field.slot), field.slot, text)
    return rows
