"""The values of an `order` column, which rise through each run of sibling rows."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cohortsmith.columns.arrays import Floats, Ints
from cohortsmith.columns.layout import Field, Ordering
from cohortsmith.columns.typed import from_doubles


def counted(field: Field, siblings: Ints) -> pa.Array:
    """A counter within each of the sorted groups."""
    first = (field.ordering or Ordering()).first
    return from_doubles((first + _positions(siblings)).astype(float), field.dtype)


def rising(values: pa.Array, ordering: Ordering, siblings: Ints, times: Floats) -> pa.Array:
    """Drawn values, sorted within each group. Where real ones never tie, a tie moves on to the next value."""
    known = np.flatnonzero(values.is_valid())
    if not len(known):
        return values
    opens = np.diff(siblings[known], prepend=-1) != 0
    groups = np.cumsum(opens | (ordering.per_time & (np.diff(times[known], prepend=0) != 0)))
    plain = values.dictionary_decode() if pa.types.is_dictionary(values.type) else values
    ranks = pc.rank(plain.take(known), tiebreaker="dense").to_numpy().astype(np.int64) - 1
    examples = known[np.unique(ranks, return_index=True)[1]]
    ranks = ranks[np.lexsort((ranks, groups))]
    if not ordering.ties:
        position, apart = _positions(groups), groups * (len(examples) + len(groups))
        still_to_come = np.bincount(groups)[groups] - 1 - position
        ranks = np.maximum.accumulate(ranks - position + apart) - apart + position
        ranks = np.maximum(np.minimum(ranks, len(examples) - 1 - still_to_come), 0)
    rows = np.arange(len(values))
    rows[known] = examples[ranks]
    return values.take(rows)


def _positions(sorted_groups: Ints) -> Ints:
    return np.arange(len(sorted_groups)) - np.searchsorted(sorted_groups, sorted_groups)
