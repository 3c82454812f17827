"""What counting alone says of the rest of an event, given its token: the priors that the heads add to."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Literal, Self

import numpy as np
from pydantic import BaseModel
from scipy.special import ndtri

from cohortsmith.columns.arrays import Array, Floats, Ints
from cohortsmith.columns.encodings import Encodings
from cohortsmith.columns.grid import DAY
from cohortsmith.columns.variables import Numeric, group_of
from cohortsmith.model.counts import banned_traits, crossed, normalized
from cohortsmith.model.histories import Histories, person_weights
from cohortsmith.model.sequence.state import REGULAR
from cohortsmith.model.sequence.tokens import MEMBER, TOKEN, Tokens

ONE_DIGIT = 512  # A larger vocabulary is drawn as two digits, the first of which is a run of sorted codes.
DIGITS = 4096
SUPPLIED = 0.3  # The share of repeats that a number must foretell, to count as days of supply.


class Digit(BaseModel, frozen=True):
    """What one head draws: a variable's class, or one digit of it."""

    slot: str
    by: str | None
    labels: Array
    """Which labels have it, apart from their token."""
    unit: int
    size: int
    ordered: bool

    def keys(self, label: Ints, classes: Mapping[str, Ints]) -> Ints:
        """Each row's group, or -1. They need only the digits drawn before this one."""
        if self.slot == MEMBER:
            return classes[TOKEN]
        group = group_of(label, classes[self.by] if self.by else 0)
        return np.where(
            self.labels[label], group * DIGITS + classes[self.slot] // (self.unit * self.size), -1
        )

    def of(self, classes: Mapping[str, Ints]) -> Ints:
        return classes[self.slot] // self.unit % self.size


class Attribute(BaseModel, frozen=True):
    digit: Digit
    keys: Ints
    counts: Array
    """[groups, classes]"""
    bans: Ints
    """[groups, classes]: the bits of the traits that never go with it."""
    lift: Array | None
    """[tokens, classes]: the log ratio of its shares with a token to its shares with the label."""
    role: Literal["supply", "stay"] | None = None
    durations: Floats | None = None
    """With a role, [groups, classes] on the events' clock."""

    def groups(self, label: Ints, classes: Mapping[str, Ints]) -> Ints:
        """Each row's group, or -1."""
        keys = self.digit.keys(label, classes)
        groups = np.minimum(np.searchsorted(self.keys, keys), len(self.keys) - 1)
        return np.where(self.keys[groups] == keys, groups, -1)

    @cached_property
    def varies(self) -> Array:
        """By group, and last for none: whether there is anything to draw."""
        return np.append(np.count_nonzero(self.counts, axis=1) > 1, False)

    @cached_property
    def usual(self) -> Ints:
        return np.append(self.counts.argmax(axis=1), 0)

    @cached_property
    def scores(self) -> Array:
        """[groups, classes]: where each bin would lie on a standard normal scale; 0 for missing."""
        shares = normalized(self.counts[:, 1:])
        middle = np.clip(shares.cumsum(axis=1) - shares / 2, 1e-3, 1 - 1e-3)
        return np.pad(ndtri(middle), ((0, 0), (1, 0))).astype(np.float32)

    @classmethod
    def from_cells(cls, digit: Digit, cells: _Cells, tokens: Tokens) -> Self:
        keys, group = np.unique(cells.keys // digit.size, return_inverse=True)
        classes, shape = cells.keys % digit.size, (len(keys), digit.size)
        counts = crossed(group, classes, shape, cells.rows).astype(np.float32)
        seen = np.zeros(shape, dtype=np.int64)
        np.bitwise_or.at(seen, (group, classes), cells.traits)
        holders = crossed(group, classes, shape, cells.holders)
        bans = banned_traits(seen, holders, cells.trait_shares)
        lift = None
        if cells.by_token is not None:
            own = np.searchsorted(keys, group_of(tokens.label, 0) * DIGITS).clip(max=len(keys) - 1)
            lift = _lift(cells.by_token, normalized(counts[own]))
        return cls(digit=digit, keys=keys, counts=counts, bans=bans, lift=lift)


def fit_attributes(
    encodings: Encodings, tokens: Tokens, shards: Iterable[tuple[Histories, Ints]], sample: Histories
) -> list[Attribute]:
    """From all histories, each with its subject's traits as bits."""
    digits, parts = _digits(encodings, tokens), defaultdict[int, list[_Cells]](list)
    for histories, traits in shards:
        people = encodings.layout.person_of(histories.subject)
        for place, digit in enumerate(digits):
            parts[place].append(_Cells.of(digit, histories, people, traits[histories.owner], len(tokens)))
    cells = (_Cells.joined(parts[place]) for place in range(len(digits)))
    fitted = [
        Attribute.from_cells(digit, own, tokens)
        for digit, own in zip(digits, cells, strict=True)
        if len(own.keys)
    ]
    recurrences = sample.recurrences(sample.classes[TOKEN])
    return [
        _with_role(each, encodings, sample, recurrences)
        for each in fitted
        if each.counts[:, 1:].any() or each.digit.slot == MEMBER
    ]


def _digits(encodings: Encodings, tokens: Tokens) -> list[Digit]:
    members = int(np.bincount(tokens.token).max())
    digits = [Digit(slot=MEMBER, by=None, labels=np.empty(0), unit=1, size=members, ordered=False)]
    for variable in encodings.attributes:
        labels = encodings.labels.of_table(variable.table)
        if variable.slot in tokens.slots:
            labels = labels & (tokens.radices[:, tokens.slots.index(variable.slot)] == 0)
        width = math.isqrt(variable.size) + 1
        for unit, size in [(width, width), (1, width)] if variable.size > ONE_DIGIT else [(1, variable.size)]:
            ordered = isinstance(variable, Numeric)
            digits.append(
                Digit(
                    slot=variable.slot, by=variable.by, labels=labels, unit=unit, size=size, ordered=ordered
                )
            )
    return digits


class _Cells(BaseModel, frozen=True):
    """The groups and classes that occur, as `key * size + class`."""

    keys: Ints
    rows: Floats
    holders: Floats
    traits: Ints
    trait_counts: Floats
    """The holders with each trait, and last all holders."""
    by_token: Floats | None

    @classmethod
    def of(cls, digit: Digit, histories: Histories, people: Ints, traits: Ints, tokens: int) -> Self:
        groups = digit.keys(histories.label, histories.classes)
        rows = np.flatnonzero(groups >= 0)
        classes, token = digit.of(histories.classes)[rows], histories.classes[TOKEN][rows]
        keys, cell, counts = np.unique(
            groups[rows] * digit.size + classes, return_inverse=True, return_counts=True
        )
        weights = np.zeros(len(rows)) if digit.ordered else person_weights(people[rows], cell)
        seen, by_token = np.zeros(len(keys), dtype=np.int64), None
        np.bitwise_or.at(seen, cell, traits[rows])
        patterns, pattern = np.unique(traits[rows], return_inverse=True)
        bits = np.column_stack([patterns[:, None] >> np.arange(63) & 1, np.ones(len(patterns))])
        if not (digit.ordered or digit.by or digit.slot == MEMBER or (keys // digit.size % DIGITS).any()):
            by_token = crossed(token, classes, (tokens, digit.size), person_weights(people[rows], token))
        return cls(
            keys=keys,
            rows=counts,
            holders=np.bincount(cell, weights),
            traits=seen,
            trait_counts=np.bincount(pattern, weights) @ bits,
            by_token=by_token,
        )

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        names = "keys", "rows", "holders", "traits"
        tables = [part.by_token for part in parts if part.by_token is not None]
        return cls(
            **{name: np.concatenate([getattr(part, name) for part in parts]) for name in names},
            trait_counts=np.sum([part.trait_counts for part in parts], axis=0),
            by_token=np.sum(tables, axis=0) if len(tables) == len(parts) else None,
        )

    @property
    def trait_shares(self) -> Floats:
        return self.trait_counts[:-1] / max(self.trait_counts[-1], 1)


def _lift(holders: Floats, prior: Array) -> Array:
    """Absolute discounting (Ney et al. 1994): each cell gives one person's worth back to the prior.

    Where no cells are that small, the token fixes the class, and nothing is given back.
    """
    discount = np.minimum(holders, 1)
    novelty = discount[holders <= 1].sum() / max(discount.sum(), 1)
    shares = normalized(holders - discount + (novelty * discount.sum(axis=1, keepdims=True) + 1e-6) * prior)
    return np.log((shares + 1e-12) / (prior + 1e-12)).astype(np.float32)


def _with_role(
    attribute: Attribute, encodings: Encodings, sample: Histories, recurrences: tuple[Ints, Floats]
) -> Attribute:
    """A number may be its visit's length, or the time until its token recurs, as days of supply are."""
    variable = next((each for each in encodings.attributes if each.slot == attribute.digit.slot), None)
    if not isinstance(variable, Numeric):
        return attribute
    groups, classes = np.nonzero(attribute.counts)
    durations = np.full(attribute.counts.shape, np.nan)
    durations[groups, classes] = variable.scales.decode(
        classes, attribute.keys[groups] // DIGITS, np.full(len(groups), 0.5)
    )
    if variable.slot in {link.until for link in encodings.links.values()}:
        return attribute.model_copy(update={"role": "stay", "durations": durations})
    durations *= DAY if encodings.layout.clock == "calendar" and not variable.offset else 1
    (events, gaps), group = recurrences, attribute.groups(sample.label, sample.classes)[recurrences[0]]
    foretold = durations[group, sample.classes[variable.slot][events]]
    known = (group >= 0) & np.isfinite(foretold)
    if known.any() and (np.abs(gaps - foretold) <= REGULAR * foretold)[known].mean() >= SUPPLIED:
        return attribute.model_copy(update={"role": "supply", "durations": durations})
    return attribute
