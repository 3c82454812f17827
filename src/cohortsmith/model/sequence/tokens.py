"""An event's label and code as one token, and the one order in which an occasion's tokens are written."""

import itertools
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Self

import numpy as np
from pydantic import BaseModel
from scipy.special import entr

from cohortsmith.columns.arrays import Array, Ints
from cohortsmith.columns.encodings import Encodings
from cohortsmith.columns.labels import table_of
from cohortsmith.columns.variables import BY_CLASSES, Categorical, group_of
from cohortsmith.model.histories import Histories

TOKEN, MEMBER = "the token", "the member"  # Classes that are not columns. No slot has these names.
MOST_TOKENS, POOLS = 1024, 128
OWN_FAMILIES = 32
NEARLY_FIXED = 0.2  # Of a column's entropy.


class Tokens(BaseModel, frozen=True):
    """A *kind* is a label with a class of its code column. Where kinds are too many, rare ones share a token.

    A *family* is a common label, or the rest of a table's.
    """

    slots: list[str]
    sizes: Ints
    radices: Ints
    """[labels, slots]: what each column's class is multiplied by in a code; 0 if it is not part of one."""
    family_of_label: Ints
    # One entry a kind, token after token:
    kinds: Ints
    token: Ints
    closing: int
    """How many tokens, the last ones, close a history."""
    floor: Ints
    """By token: the lowest token that may follow it at the same time."""
    table: Ints
    parent: Ints
    """By token: its table, and that of the visits that its rows refer to, or -1."""
    tree: Ints
    """By token: the first of those that are written with the same visit, or -1."""

    @classmethod
    def fit(cls, encodings: Encodings, shards: Iterable[Histories], sample: Histories) -> Self:
        columns = _code_columns(encodings)
        slots, radices = [column.slot for column in columns], _radices(encodings, columns, sample)
        kinds, rows = _kinds(encodings, shards, slots, radices)
        label, family = kinds // BY_CLASSES, _families(encodings)
        rank, lowest, root = _precedence(encodings)
        room = MOST_TOKENS - 2 * POOLS if len(kinds) > MOST_TOKENS else len(kinds)
        own = (np.argsort(np.argsort(-rows, kind="stable")) < room) | np.isin(label, encodings.closing)
        names = [encodings.labels.names[at] for at in label]
        for column, leads in zip(columns, radices[label].T == 1, strict=True):
            for kind in np.flatnonzero(leads):
                names[kind] += f" {column.vocabulary.values[kinds[kind] % BY_CLASSES % column.size]}"
        members = [[kind] for kind in np.flatnonzero(own).tolist()]
        for pooled in np.unique(family[label[~own]]):
            rare = sorted(np.flatnonzero(~own & (family[label] == pooled)).tolist(), key=names.__getitem__)
            members += _pools(rare, names, -(-int((~own).sum()) // POOLS))
        members.sort(key=lambda own: (rank[label[own[0]]], family[label[own[0]]], len(own), -rows[own[0]]))
        labels = label[[own[0] for own in members]]
        floor, tree = (
            np.where(each[labels] < 0, -1, np.searchsorted(rank[labels], each[labels]))
            for each in (lowest, root)
        )
        tables, own_tables = (
            list(encodings.layout.tables),
            [table_of(encodings.labels.names[at]) for at in labels],
        )
        links = (encodings.links.get(name) for name in own_tables)
        return cls(
            slots=slots,
            sizes=[column.size for column in columns],
            radices=radices,
            family_of_label=family,
            kinds=kinds[np.concatenate(members)],
            token=np.repeat(np.arange(len(members)), [*map(len, members)]),
            closing=np.isin(labels, encodings.closing).sum(),
            floor=np.where(floor < 0, np.arange(len(members)), floor),
            table=[tables.index(name) for name in own_tables],
            parent=[tables.index(link.parent) if link else -1 for link in links],
            tree=tree,
        )

    def __len__(self) -> int:
        """Also the token that ends an occasion."""
        return len(self.floor)

    @cached_property
    def first_kind(self) -> Ints:
        return np.searchsorted(self.token, np.arange(len(self)))

    @cached_property
    def label(self) -> Ints:
        """Of each token, or of a pool's first member."""
        return self.kinds[self.first_kind] // BY_CLASSES

    @cached_property
    def family(self) -> Ints:
        return self.family_of_label[self.label]

    @property
    def families(self) -> int:
        return int(self.family_of_label.max()) + 1

    @property
    def items(self) -> int:
        return len(self) + self.families

    @cached_property
    def membership(self) -> Array:
        """[tokens, families]"""
        return np.eye(self.families, dtype=np.float32)[self.family]

    @cached_property
    def links(self) -> list[tuple[int, int]]:
        """Each table whose rows refer to visits, with the visits' table."""
        return sorted({(int(a), int(b)) for a, b in zip(self.table, self.parent, strict=True) if b >= 0})

    def encode(self, histories: Histories) -> Histories:
        """With each event's token and member, and in the order that they are written."""
        codes = _codes(histories, self.slots, self.radices)
        order = np.argsort(self.kinds)
        kind = order[np.searchsorted(self.kinds, group_of(histories.label, codes), sorter=order)]
        token = self.token[kind]
        classes = histories.classes | {TOKEN: token, MEMBER: kind - self.first_kind[token]}
        # In a visit's tree, only a run of siblings is sorted.
        in_tree, floor = self.tree[token] >= 0, self.floor[token]
        run = np.cumsum(np.diff(self.table[token], prepend=-1) != 0) * in_tree
        written = np.lexsort(
            (floor, run, np.where(in_tree, self.tree[token], floor), np.cumsum(histories.opens))
        )
        return Histories(histories.subject, histories.label, histories.time, classes)[written]

    def holdings(self, histories: Histories) -> tuple[Ints, Ints, Ints]:
        """For each token or family that a history has: the history, the item, and how many times."""
        size, token = self.items, histories.classes[TOKEN]
        items = np.append(token, len(self) + self.family[token])
        cells, counts = np.unique(np.tile(histories.owner, 2) * size + items, return_counts=True)
        return cells // size, cells % size, counts

    def decode(self, token: Ints, member: Ints) -> tuple[Ints, dict[str, Ints]]:
        """Labels, and the classes of their code columns."""
        label, codes = np.divmod(self.kinds[self.first_kind[token] + member], BY_CLASSES)
        radices = self.radices[label]
        classes = codes[:, None] // np.maximum(radices, 1) % self.sizes * (radices > 0)
        return label, dict(zip(self.slots, classes.T, strict=True))


def _code_columns(encodings: Encodings) -> list[Categorical]:
    fields = (field for table in encodings.layout.tables.values() for field in table.fields)
    slots = {field.slot for field in fields if field.role != "parent"}
    return [each for each in encodings.attributes if isinstance(each, Categorical) and each.slot in slots]


def _radices(encodings: Encodings, columns: list[Categorical], sample: Histories) -> Ints:
    """A label's most varied column is in its tokens, and so is any other that it nearly fixes."""
    labels = len(encodings.labels)
    grouping = {variable.by for variable in encodings.attributes if not isinstance(variable, Categorical)}

    def entropy(codes: Ints) -> Array:
        kinds, rows = np.unique(group_of(sample.label, codes), return_counts=True)
        label = kinds // BY_CLASSES
        return np.bincount(label, entr(rows / np.bincount(label, rows)[label]), labels)

    alone = np.array([entropy(sample.classes[column.slot]) for column in columns]).reshape(-1, labels)
    alone[:, encodings.closing] = 0  # The plan gives an ending, so it must be a single token.
    # A test's name comes first, since it says what the result is.
    leads = np.array([column.slot in grouping for column in columns], dtype=bool)
    priority = alone + 100 * (alone > 0) * leads[:, None]
    radices, room = np.zeros((labels, len(columns)), dtype=np.int64), np.ones(labels, dtype=np.int64)
    if columns:
        chosen = np.flatnonzero(alone.any(axis=0))
        radices[chosen, priority.argmax(axis=0)[chosen]] = 1
        room = np.maximum(radices @ [column.size for column in columns], 1)
    slots = [column.slot for column in columns]
    for place, column in enumerate(columns):
        codes, fits = _codes(sample, slots, radices), room * column.size <= BY_CLASSES
        added = entropy(codes + sample.classes[column.slot] * (room * fits)[sample.label]) - entropy(codes)
        joins = fits & (radices[:, place] == 0) & (added < NEARLY_FIXED * alone[place])
        radices[joins, place], room[joins] = room[joins], room[joins] * column.size
    return radices


def _codes(histories: Histories, slots: list[str], radices: Ints) -> Ints:
    parts = (histories.classes[slot] * radices[histories.label, place] for place, slot in enumerate(slots))
    return sum(parts, np.zeros(len(histories), dtype=np.int64))


def _kinds(
    encodings: Encodings, shards: Iterable[Histories], slots: list[str], radices: Ints
) -> tuple[Ints, Array]:
    """Those that occur, and their rows. Every closing label has one, since plans go by their places."""
    keys = (group_of(shard.label, _codes(shard, slots, radices)) for shard in shards)
    tallies = [
        np.unique(each, return_counts=True)
        for each in itertools.chain([group_of(encodings.closing, 0)], keys)
    ]
    kinds, cell = np.unique(np.concatenate([each for each, _ in tallies]), return_inverse=True)
    return kinds, np.bincount(cell, np.concatenate([rows for _, rows in tallies]))


def _families(encodings: Encodings) -> Ints:
    tables, labels = list(encodings.layout.tables), np.arange(len(encodings.labels))
    rest = [len(labels) + tables.index(table_of(name)) for name in encodings.labels.names]
    return np.unique(np.where(labels < OWN_FAMILIES, labels, rest), return_inverse=True)[1]


def _precedence(encodings: Encodings) -> Ints:
    """By label: its rank at one time, the lowest rank that may follow it, and its visit's lowest; or -1.

    A visit ranks after its untimed rows, so that to pass them all leads on to the next visit.
    """
    links, ranks = encodings.links, dict[str, tuple[int, int, int]]()

    def add(name: str, root: int | None) -> None:
        first, children = (
            len(ranks),
            [c for c, link in links.items() if link.parent == name and not link.timed],
        )
        root = first if root is None and children else root
        for child in sorted(children):
            add(child, root)
        unsorted = children or encodings.layout.tables[name].ordered
        ranks[name] = len(ranks), first if unsorted else -1, -1 if root is None else root

    for name in encodings.layout.tables:
        if encodings.timed_by(name) == name:
            add(name, None)
    found = np.array([ranks[table_of(name)] for name in encodings.labels.names]).T
    found[0, encodings.closing], found[1:, encodings.closing] = (
        len(ranks) + np.arange(len(encodings.closing)),
        -1,
    )
    return found


def _pools(kinds: list[int], names: list[str], width: int) -> Iterator[list[int]]:
    """Runs of half the width or more, cut where names share least, so that pools follow a hierarchy."""
    while len(kinds) > width:
        cuts = range(width, width // 2, -1)
        cut = min(cuts, key=lambda at: _shared(names[kinds[at - 1]], names[kinds[at]]))
        yield kinds[:cut]
        kinds = kinds[cut:]
    yield kinds


def _shared(first: str, second: str) -> int:
    return next((at for at, (a, b) in enumerate(zip(first, second, strict=False)) if a != b), len(first))
