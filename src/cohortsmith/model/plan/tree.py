"""One decision tree, with each node's class shares shrunk toward its parent's."""

from typing import Self

import numpy as np
from pydantic import BaseModel

from cohortsmith.columns.arrays import Array, Ints
from cohortsmith.model.counts import crossed
from cohortsmith.model.plan.draws import shrunk

LEAF = -1


class Splits(BaseModel, frozen=True):
    """Node 0 is the root, and a child comes after its parent."""

    feature: Ints
    threshold: Array
    children: Ints
    """[nodes, 2]"""

    @classmethod
    def fit(cls, features: Array, targets: Array, least_rows: int, most_leaves: int, seed: int) -> Self:
        from sklearn.tree import DecisionTreeRegressor  # Slow to import, and drawing does not need it.

        options = {"min_samples_leaf": least_rows, "max_leaf_nodes": most_leaves, "random_state": seed}
        tree = DecisionTreeRegressor(**options).fit(features, targets).tree_
        children = np.column_stack([tree.children_left, tree.children_right])
        return cls(feature=tree.feature.copy(), threshold=tree.threshold.copy(), children=children)

    def leaves(self, features: Array) -> Ints:
        """From features [features, rows]."""
        count, left = features.shape[1], self.children[:, 0].copy()
        nodes, moving, starts = np.zeros(count, dtype=np.int64), np.arange(count), self.feature * count
        at = nodes
        while len(splitting := np.flatnonzero(left.take(at) != LEAF)):
            moving, at = moving.take(splitting), at.take(splitting)
            beyond = features.take(starts.take(at) + moving) > self.threshold.take(at)
            nodes[moving] = at = self.children.take(2 * at + beyond)
        return nodes

    def counts(self, leaves: Ints, classes: Ints, size: int) -> Array:
        """[nodes, size]"""
        counts = crossed(leaves, classes, (len(self.children), size)).astype(np.float32)
        for parents in reversed(self._generations()):
            counts[parents] = counts[self.children[parents]].sum(axis=1)
        return counts

    def shares(self, counts: Array, root: Array, weight: float) -> Array:
        """Counts [nodes, ..., classes] as shares, each node's shrunk toward its parent's."""
        shares = np.empty_like(counts)
        shares[0] = root
        for parents in self._generations():
            children = self.children[parents]
            shares[children] = shrunk(counts[children], shares[parents][:, None], weight)
        return shares

    def _generations(self) -> list[Ints]:
        """The nodes that split, by depth."""
        generations, nodes = [], np.array([0])
        while len(nodes := nodes[self.children[nodes, 0] != LEAF]):
            generations.append(nodes)
            nodes = self.children[nodes].ravel()
        return generations
