"""Events as classes, subject after subject."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa

from cohortsmith.columns.arrays import Floats, Ints


@dataclass(frozen=True)
class Histories:
    """One entry an event. A subject's events are together, and in order."""

    subject: Ints
    label: Ints
    time: Floats
    classes: dict[str, Ints]
    """By slot; 0 on other tables' events."""

    @classmethod
    def from_arrow(cls, rows: pa.Table) -> Self:
        columns = {name: rows[name].to_numpy() for name in rows.column_names}
        return cls(
            columns.pop("subject"), columns.pop("label").astype(np.int64), columns.pop("time"), columns
        )

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        subject, label, time = (
            np.concatenate([getattr(part, name) for part in parts]) for name in ("subject", "label", "time")
        )
        classes = {slot: np.concatenate([part.classes[slot] for part in parts]) for slot in parts[0].classes}
        return cls(subject, label, time, classes)

    def __len__(self) -> int:
        return len(self.subject)

    def __getitem__(self, events: np.ndarray) -> Histories:
        classes = {slot: column[events] for slot, column in self.classes.items()}
        return Histories(self.subject[events], self.label[events], self.time[events], classes)

    @cached_property
    def starts(self) -> Ints:
        """Each history's first event."""
        return np.flatnonzero(np.append(len(self) > 0, self.subject[1:] != self.subject[:-1]))

    @cached_property
    def lengths(self) -> Ints:
        return np.diff(self.starts, append=len(self))

    @property
    def ends(self) -> Ints:
        """Each history's last event."""
        return self.starts + self.lengths - 1

    @cached_property
    def owner(self) -> Ints:
        """Which history each event is in, from 0."""
        return np.repeat(np.arange(len(self.starts)), self.lengths)

    @cached_property
    def opens(self) -> np.ndarray:
        """Whether an event is its subject's first at that time."""
        return (np.diff(self.owner, prepend=-1) != 0) | (np.diff(self.time, prepend=0) != 0)

    @cached_property
    def steps(self) -> Ints:
        """Each history takes one for each event, and one to end each occasion."""
        return self.lengths + np.bincount(self.owner, self.opens).astype(np.int64)

    def recurrences(self, kinds: Ints) -> tuple[Ints, Floats]:
        """The events whose subject has the same kind again at a later time, and how much later."""
        series = self.owner * (kinds.max(initial=0) + 1) + kinds
        order = np.argsort(series, kind="stable")
        gaps = np.diff(self.time[order])
        again = (np.diff(series[order]) == 0) & (gaps > 0)
        return order[:-1][again], gaps[again]

    def only(self, histories: Ints) -> Histories:
        return self[runs(self.starts[histories], self.lengths[histories])]


def runs(starts: Ints, lengths: Ints) -> Ints:
    """The ranges of these starts and lengths, end to end."""
    return np.repeat(starts - (np.cumsum(lengths) - lengths), lengths) + np.arange(lengths.sum())


def person_weights(people: Ints, kinds: Ints) -> Floats:
    """Weights of rows, such that each person's rows of each kind add up to 1."""
    person, kind = (np.unique(each, return_inverse=True)[1] for each in (people, kinds))
    _, cell, counts = np.unique(person * len(kinds) + kind, return_inverse=True, return_counts=True)
    return 1 / counts[cell]
