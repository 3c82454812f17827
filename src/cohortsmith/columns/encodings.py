"""All that `prepare` learns from the training subjects."""

from functools import cached_property

import numpy as np
from pydantic import BaseModel

from cohortsmith.columns.arrays import Ints
from cohortsmith.columns.keys import KeySpace
from cohortsmith.columns.labels import Labels, table_of
from cohortsmith.columns.layout import Layout
from cohortsmith.columns.scales import Scales
from cohortsmith.columns.variables import Variable
from cohortsmith.study import SUBJECTS

MOST_CLOSING = 64
INSIDE, LATE = "inside", "late"  # How a row's time stands to its visit's end.


class Follower(BaseModel, frozen=True):
    """A column that another fixes: pairs of their values that enough subjects share."""

    leader: str
    """The leading column's name."""
    pairs: list[tuple[str | None, str | None]]


class Link(BaseModel, frozen=True):
    """How a table's rows refer to visits."""

    parent: str
    timed: bool
    """Whether they have a time of their own."""
    optional: bool
    """Whether some have no visit."""
    until: str | None
    """The slot of the visit's end, when rows keep within it."""


class Encodings(BaseModel, frozen=True):
    layout: Layout
    min_subjects: int
    labels: Labels
    times: Scales
    """The range and spacing of each label's times, with the label as the group."""
    variables: list[Variable]
    """In the order they are drawn: each after those that it depends on."""
    followers: dict[str, Follower]
    """By slot."""
    links: dict[str, Link]
    keys: dict[str, KeySpace]
    """By table. The subjects' is for their ids."""
    open_status: str | None
    """The status of subjects whose follow-up has no end."""
    within_endings: list[str] = []
    """The slots of events' dates, such as a discharge, that never pass the subject's ending."""

    def variables_of(self, table: str) -> list[Variable]:
        return [variable for variable in self.variables if variable.table == table]

    @property
    def instant_labels(self) -> np.ndarray:
        """Which labels have no time of their own, but their visit's."""
        links = (self.links.get(table_of(name)) for name in self.labels.names)
        return np.array([bool(link and not link.timed) for link in links], dtype=bool)

    def timed_by(self, table: str) -> str:
        """The table whose time its rows have: itself, or a visit's."""
        link = self.links.get(table)
        return self.timed_by(link.parent) if link and not link.timed else table

    @property
    def visits_with_untimed_rows(self) -> set[str]:
        return {self.timed_by(table) for table, link in self.links.items() if not link.timed}

    @cached_property
    def closing(self) -> Ints:
        """The labels that close a history, in the order that they come at its last time."""
        index, tied = (
            {name: label for label, name in enumerate(self.labels.names)},
            self.visits_with_untimed_rows,
        )
        found = [
            name
            for name in self.layout.closing
            if name in index and self.timed_by(table_of(name)) not in {*tied, SUBJECTS}
        ]
        declared = np.flatnonzero(self.labels.of_table(SUBJECTS))
        return np.array([*(index[name] for name in found[-MOST_CLOSING:]), *declared], dtype=np.int64)

    def label_of_ending(self, endings: Ints) -> Ints:
        """From a plan's classes; -1 where no label closes the history."""
        return np.append([-1, -1], self.closing)[endings]

    @property
    def baseline_dates(self) -> list[str]:
        return [field.slot for field in self.layout.baseline if field.role == "date"]

    @property
    def attributes(self) -> list[Variable]:
        return [variable for variable in self.variables if variable.table != SUBJECTS]
