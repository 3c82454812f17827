"""The columns of an event that its token leaves open.

Each is drawn from its shares, tilted by the token, the column before it, and the subject's first value.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from cohortsmith.columns.arrays import Array, Ints
from cohortsmith.columns.variables import BY_CLASSES
from cohortsmith.private.clipping import Cells
from cohortsmith.private.encoding import place_among
from cohortsmith.private.tokens import REST, Tokens

FEW_CLASSES = 40  # A column of more is not tilted.
CHUNK = 100_000


def table_shape(tokens: Tokens) -> tuple[int, int]:
    return max(len(tokens.columns), 1) * (len(tokens.label) + 2 * FEW_CLASSES), FEW_CLASSES


@dataclass(frozen=True)
class Events:
    tokens: Tokens
    subject: Ints
    label: Ints
    token: Ints
    """-1 for none."""

    def cells(self, person: Ints, classes: Mapping[str, Ints]) -> Cells:
        """`person` is by subject."""
        parts = [np.empty((3, 0), dtype=np.int64)]
        for place, column in enumerate(self.tokens.columns):
            events, _, first = self._open(place, classes)
            for rows in self._contexts(place, events, first, classes):
                parts.append(
                    np.array([self.subject[events], rows, classes[column.variable.slot][events]])[
                        :, rows >= 0
                    ]
                )
        subject, rows, outcomes = np.hstack(parts)
        return Cells.at(person[subject], table_shape(self.tokens), rows, outcomes)

    def draw(self, weights: Array, rng: np.random.Generator) -> dict[str, Ints]:
        classes: dict[str, Ints] = {}
        for place, column in enumerate(self.tokens.columns):
            own = classes[column.variable.slot] = np.maximum(self.tokens.fixed(place, self.token), 0)
            counts, (events, groups, first) = self.tokens.counts_left(place), self._open(place, classes)
            tilts = np.exp(np.vstack([weights, 0 * weights[:1]])[:, : counts.shape[1]])
            for turn in (first == events, first != events):
                for part in np.array_split(
                    np.flatnonzero(turn), 1 + turn.sum() * counts.shape[1] // (CHUNK * FEW_CLASSES)
                ):
                    chances = counts[groups[part]]
                    for rows in self._contexts(place, events[part], first[part], classes):
                        chances *= tilts[rows]
                    reached = chances.cumsum(axis=1)
                    own[events[part]] = (reached < rng.random((len(part), 1)) * reached[:, -1:]).sum(axis=1)
        return classes

    def _open(self, place: int, classes: Mapping[str, Ints]) -> tuple[Ints, Ints, Ints]:
        """The events that draw a column, their groups' places, and their subject's first in that group."""
        column = self.tokens.columns[place]
        labels = column.groups[column.counts[:-1, 1:].any(axis=1)] // BY_CLASSES
        events = np.flatnonzero(np.isin(self.label, labels) & (self.tokens.fixed(place, self.token) == REST))
        groups = place_among(column.groups, column.variable.groups(self.label, classes)[events])
        _, first, series = np.unique(
            self.subject[events] * len(column.counts) + groups, return_index=True, return_inverse=True
        )
        return events, groups, events[first[series]]

    def _contexts(self, place: int, events: Ints, first: Ints, classes: Mapping[str, Ints]) -> Iterator[Ints]:
        """Rows of the table, or -1."""
        variable, before = (self.tokens.columns[at].variable for at in (place, place - 1))
        if variable.size <= FEW_CLASSES:
            start = place * (len(self.tokens.label) + 2 * FEW_CLASSES)
            yield np.where(first != events, start + classes[variable.slot][first], -1)
            yield np.where(self.token[events] >= 0, start + 2 * FEW_CLASSES + self.token[events], -1)
            if place and before.table == variable.table and before.size <= FEW_CLASSES:
                yield start + FEW_CLASSES + classes[before.slot][events]
