"""Tokens, which are labels with their commonest codes, and the other columns of their events."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Self

import numpy as np
from pydantic import BaseModel

from cohortsmith.columns.arrays import Array, Floats, Ints
from cohortsmith.columns.labels import Labels, table_of
from cohortsmith.columns.variables import BY_CLASSES, Categorical
from cohortsmith.model.plan.draws import pick
from cohortsmith.private.clipping import Cells
from cohortsmith.private.encoding import Column, place_among

MOST_CODES, MOST_FAMILIES, FEW_CLASSES = 200, 24, 40
REST = -1


class Tokens(BaseModel, frozen=True):
    columns: list[Column]
    """Of the events, in the order they are drawn."""
    main: Ints
    """By label: the place of the column whose codes make its tokens, or -1."""
    # By token:
    label: Ints
    by: Ints
    code: Ints
    """With `by`, its classes; `REST` for a label's other events."""
    count: Floats

    @classmethod
    def of(cls, columns: list[Column], labels: Floats, closing: Sequence[int], least: float) -> Self:
        """`labels` has each one's noisy count, and a code needs one of `least` for a token of its own."""
        main, codes = np.full(len(labels), -1), []
        for label in set(range(len(labels))) - set(closing):
            options = [
                (np.count_nonzero(own.counts[:-1][own.groups // BY_CLASSES == label, 1:]), -place)
                for place, own in enumerate(columns)
                if isinstance(own.variable, Categorical)
            ]
            if (best := max(options, default=(0, 0)))[0] > 1:
                main[label], column = -best[1], columns[-best[1]]
                rows = np.flatnonzero(column.groups // BY_CLASSES == label)
                share = labels[label] / column.counts[rows].sum()
                for row, code in zip(*np.nonzero(column.counts[rows] >= least), strict=True):
                    codes.append(
                        (
                            label,
                            column.groups[rows[row]] % BY_CLASSES,
                            code,
                            share * column.counts[rows[row], code],
                        )
                    )
        codes = sorted(codes, key=lambda own: -own[3])[:MOST_CODES]
        left = labels - np.bincount([own[0] for own in codes], [own[3] for own in codes], len(labels))
        rests = [
            (label, REST, REST, count)
            for label, count in enumerate(left)
            if label not in closing and count > 1e-6 * labels[label]
        ]
        label_, by, code_, count = np.array(sorted(codes + rests)).reshape(-1, 4).T
        return cls(columns=columns, main=main, label=label_, by=by, code=code_, count=count)

    def families(self, labels: Labels) -> Ints:
        """By token: one of the commonest labels, or the rest of a table."""
        common = np.argsort(-np.bincount(self.label, self.count), kind="stable")[:MOST_FAMILIES]
        names = [
            labels.names[own] if own in common else f"{table_of(labels.names[own])} rest"
            for own in self.label
        ]
        return np.unique(names, return_inverse=True)[1].astype(np.int64)

    def encode(self, label: Ints, classes: Mapping[str, Ints]) -> Ints:
        """-1 for an event that has none."""
        by, code = np.full((2, len(label)), REST)
        for place in np.unique(self.main[self.main >= 0]):
            variable, own = self.columns[place].variable, self.main[label] == place
            by[own], code[own] = classes[variable.by][own] if variable.by else 0, classes[variable.slot][own]
        known = _key(self.label, self.by, self.code)
        token = place_among(known, _key(label, by, code))
        return np.where(token < 0, place_among(known, _key(label, REST, REST)), token)

    @property
    def table(self) -> tuple[int, int]:
        """The shape of "attributes": for each column, a row for each token and each class of the one before."""
        return max(len(self.columns), 1) * (len(self.label) + 1 + FEW_CLASSES), FEW_CLASSES

    def cells(self, person: Ints, label: Ints, token: Ints, classes: Mapping[str, Ints]) -> Cells:
        parts = [np.empty((3, 0), dtype=np.int64)]
        for place, events, contexts in self._contexts(label, token, classes):
            drawn = classes[self.columns[place].variable.slot]
            parts += [np.array([person[events], rows, drawn[events]])[:, rows >= 0] for rows in contexts]
        people, rows, outcomes = np.hstack(parts)
        return Cells.at(people, self.table, rows, outcomes)

    def attributes(
        self, label: Ints, token: Ints, weights: Array, rng: np.random.Generator
    ) -> dict[str, Ints]:
        """Each column's classes: its token's, or else drawn from its shares, tilted by the weights."""
        classes = {own.variable.slot: np.zeros(len(label), dtype=np.int64) for own in self.columns}
        by, code = (np.append(each, REST)[token] for each in (self.by, self.code))
        leaders = np.array([*(own.variable.by or "" for own in self.columns), ""])[self.main]
        for place, events, contexts in self._contexts(label, token, classes):
            column, slot = self.columns[place], self.columns[place].variable.slot
            counts = column.counts.copy()
            for own in np.flatnonzero((self.main[self.label] == place) & (self.code != REST)):
                counts[
                    np.searchsorted(column.groups, self.label[own] * BY_CLASSES + self.by[own]),
                    self.code[own],
                ] *= 1e-9
            rows = place_among(column.groups, column.variable.groups(label, classes)[events])
            if contexts:
                chances = counts[rows] * np.exp(
                    sum(weights[each, : counts.shape[1]] * (each >= 0)[:, None] for each in contexts)
                )
                classes[slot][events] = pick(
                    chances / chances.sum(axis=1, keepdims=True), rng.random((len(rows), 1))
                )[0][:, 0]
            else:
                reached = np.cumsum(counts / counts.sum(axis=1, keepdims=True))
                classes[slot][events] = (
                    np.searchsorted(reached, rows % len(counts) + rng.uniform(1e-9, 1 - 1e-9, len(rows)))
                    % counts.shape[1]
                )
            for fixed, is_own in ((code, self.main == place), (by, leaders == slot)):
                classes[slot] = np.where(is_own[label] & (fixed != REST), fixed, classes[slot])
        return classes

    def _contexts(
        self, label: Ints, token: Ints, classes: Mapping[str, Ints]
    ) -> Iterator[tuple[int, Ints, list[Ints]]]:
        """Each column's events, and their rows of the table, or -1. A column of many classes has none."""
        height, before = len(self.label) + 1 + FEW_CLASSES, None
        for place, column in enumerate(self.columns):
            variable, varies = column.variable, (column.counts[:-1, 1:] > 0).any(axis=1)
            events = np.flatnonzero(np.isin(label, column.groups[varies] // BY_CLASSES))
            free, contexts = self.main[label[events]] != place, []
            if variable.size <= FEW_CLASSES:
                contexts.append(np.where(free & (token[events] >= 0), place * height + token[events], -1))
                if before and before.table == variable.table and before.size <= FEW_CLASSES:
                    contexts.append(
                        np.where(free, (place + 1) * height - FEW_CLASSES + classes[before.slot][events], -1)
                    )
            yield place, events, contexts
            before = variable


def _key(label: Ints, by: Ints | int, code: Ints | int) -> Ints:
    return (label << 42) + ((by + 1) << 21) + code + 1
