"""Exact nearest-neighbour searches, in blocks that bound their memory."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from cohortsmith.evaluation.privacy.records import Digests, Records, Rows
from cohortsmith.evaluation.privacy.spaces import Matrix
from cohortsmith.parallel import Workers

QUERIES_A_BLOCK = 512
REFERENCES_A_BLOCK = 2048
CELLS_A_BLOCK = 2**19

Classes = NDArray[np.uint8]


def occurrences(keys: Digests, among: Digests) -> NDArray[np.intp]:
    """How many times each key occurs."""
    ordered = np.sort(among)
    return np.searchsorted(ordered, keys, "right") - np.searchsorted(ordered, keys)


@dataclass(frozen=True)
class Index:
    """Distinct records only: flat tables repeat theirs many times."""

    digests: Digests
    """Sorted."""
    counts: NDArray[np.intp]
    points: Matrix
    """With half the squared length as a last column, so that one product ranks every distance."""

    @classmethod
    def of(cls, records: Records) -> Index:
        digests, first, counts = np.unique(records.digest, return_index=True, return_counts=True)
        points = records.points[first]
        return cls(digests, counts, np.column_stack([points, np.einsum("ij,ij->i", points, points) / 2]))

    def nearest(
        self, records: Records, rows: Rows, workers: Workers, *, count: int = 1, inside: bool = False
    ) -> NDArray[np.float64]:
        """Distances to the nearest one or two indexed subjects, a column each; infinite if there are none.

        With `inside`, the rows are themselves indexed, and each leaves itself out.
        """
        digests = records.digest[rows]
        same = np.searchsorted(self.digests, digests).clip(max=len(self.digests) - 1)
        same[self.digests[same] != digests] = -1
        twins = np.where(same < 0, 0, self.counts[same] - inside)
        distances = np.zeros((len(rows), count))
        unsettled = np.flatnonzero(twins < count)
        blocks = np.split(unsettled, np.arange(QUERIES_A_BLOCK, len(unsettled), QUERIES_A_BLOCK))
        queries = ((records.points[rows[block]], same[block], count) for block in blocks)
        with threadpool_limits(1):
            distances[unsettled] = np.concatenate(list(workers.map(_search, self, queries)))
        one_twin = unsettled[twins[unsettled] == 1]
        distances[one_twin] = np.roll(distances[one_twin], 1, axis=1)
        distances[one_twin, 0] = 0
        return distances


def _search(index: Index, block: tuple[Matrix, Rows, int]) -> NDArray[np.float64]:
    """Distances to the nearest subjects, but for the record at `skipped`."""
    points, skipped, count = block
    queries = np.column_stack([-points, np.ones(len(points), dtype=np.float32)])
    each = np.arange(len(points))
    places, scores = [], []
    for start in range(0, len(index.points), REFERENCES_A_BLOCK):
        tile = queries @ index.points[start : start + REFERENCES_A_BLOCK].T
        here = (skipped >= start) & (skipped < start + REFERENCES_A_BLOCK)
        tile[here, skipped[here] - start] = np.inf
        for _ in range(count):
            best = tile.argmin(axis=1)
            places.append(start + best)
            scores.append(tile[each, best])
            tile[each, best] = np.inf
    order = np.argsort(scores, axis=0)[:count]
    found, score = np.array(places)[order, each].T, np.array(scores)[order, each].T
    # The product ranks well, but rounding in it swamps small distances. So measure these afresh.
    distances = np.linalg.norm(index.points[found, :-1] - points[:, None], axis=2).astype(np.float64)
    distances[np.isinf(score)] = np.inf
    repeated = index.counts[found[:, 0]] > 1
    distances[repeated] = distances[repeated, :1]
    return np.sort(distances, axis=1)


def hamming_blocks(queries: Classes, references: int) -> Iterator[Classes]:
    """The queries, in blocks small enough for `mismatches` to work in the processor's cache."""
    size = max(1, CELLS_A_BLOCK // references)
    return (queries[start : start + size] for start in range(0, len(queries), size))


def mismatches(queries: Classes, columns: Classes) -> NDArray[np.unsignedinteger]:
    """Hamming distances, [query, reference], from [query, feature] and [feature, reference]."""
    counts = np.zeros((len(queries), columns.shape[1]), dtype=np.min_scalar_type(2 * len(columns) + 2))
    for ours, theirs in zip(queries.T, columns, strict=True):
        counts += (ours[:, None] != theirs).view(np.uint8)
    return counts
