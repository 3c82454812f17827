"""Tokens, which are labels with their commonest codes."""

from collections.abc import Mapping, Sequence
from typing import Self

import numpy as np
from pydantic import BaseModel

from cohortsmith.columns.arrays import Floats, Ints
from cohortsmith.columns.labels import Labels, table_of
from cohortsmith.columns.variables import BY_CLASSES, Categorical, group_of
from cohortsmith.private.encoding import Column, place_among

MOST_CODES, MOST_FAMILIES = 320, 24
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

    def fixed(self, place: int, token: Ints) -> Ints:
        """The class that each token gives a column, or `REST`."""
        slot, mains = self.columns[place].variable.slot, self.main[self.label]
        leads = np.array([*(own.variable.by == slot for own in self.columns), False])[mains]
        return np.append(np.select([mains == place, leads], [self.code, self.by], REST), REST)[token]

    def counts_left(self, place: int) -> Floats:
        """A column's counts, without the codes that have tokens of their own."""
        column, own = self.columns[place], (self.main[self.label] == place) & (self.code != REST)
        counts = column.counts.copy()
        counts[np.searchsorted(column.groups, group_of(self.label[own], self.by[own])), self.code[own]] *= (
            1e-9
        )
        return counts


def _key(label: Ints, by: Ints | int, code: Ints | int) -> Ints:
    return label << 42 | np.int64(1) + by << 21 | np.int64(1) + code
