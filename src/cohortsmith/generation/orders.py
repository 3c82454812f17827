"""The values of an `order` column, which rise through each run of sibling rows."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cohortsmith.columns.arrays import Floats, Ints
from cohortsmith.columns.layout import Field, Ordering
from cohortsmith.columns.typed import from_doubles


def counted(field: Field, siblings: Ints) -> pa.Array:
    """A counter within each group."""
    first = (field.ordering or Ordering()).first
    return from_doubles((first + positions(siblings)).astype(float), field.dtype)


def rising(values: pa.Array, ordering: Ordering, siblings: Ints, times: Floats) -> pa.Array:
    """Drawn values, sorted within each group. Where real ones never tie, a tie moves on to the next value."""
    known = np.flatnonzero(values.is_valid())
    if not len(known):
        return values
    opens = np.diff(siblings[known], prepend=-1) != 0
    groups = np.cumsum(opens | (ordering.per_time & (np.diff(times[known], prepend=0) != 0)))
    ranks = dense_ranks(values.take(known)) - 1
    examples = known[np.unique(ranks, return_index=True)[1]]
    ranks = ranks[np.lexsort((ranks, groups))]
    if not ordering.ties:
        position, apart = positions(groups), groups * (len(examples) + len(groups))
        still_to_come = np.bincount(groups)[groups] - 1 - position
        ranks = np.maximum.accumulate(ranks - position + apart) - apart + position
        ranks = np.maximum(np.minimum(ranks, len(examples) - 1 - still_to_come), 0)
    rows = np.arange(len(values))
    rows[known] = examples[ranks]
    return values.take(rows)


def positions(groups: Ints) -> Ints:
    """Each row's place in its group, from 0."""
    order, places = np.argsort(groups, kind="stable"), np.empty_like(groups)
    places[order] = np.arange(len(groups)) - np.searchsorted(groups[order], groups[order])
    return places


def dense_ranks(values: pa.Array) -> Ints:
    plain = values.dictionary_decode() if pa.types.is_dictionary(values.type) else values
    return pc.rank(plain, tiebreaker="dense").to_numpy().astype(np.int64)
