"""A joint distribution that has given marginals: a mixture of independent draws (Liu et al. 2021)."""

from collections.abc import Mapping
from functools import reduce
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from cohortsmith.columns.arrays import Array, Floats, Ints

COMPONENTS, RATE, START_NOISE = 384, 0.15, 0.3
Clique = tuple[int, ...]
"""Places among the axes."""


class Axis(NamedTuple):
    """A variable, with its levels pooled or not."""

    variable: int
    cells: Ints
    """By level."""

    @property
    def size(self) -> int:
        return int(self.cells.max()) + 1


class Mixture:
    def __init__(self, shares: list[Floats], axes: list[Axis], rng: np.random.Generator) -> None:
        """It starts out near independence, with these shares. A level with none stays impossible."""
        self._axes, self._pools = axes, [np.eye(axis.size, dtype=np.float32)[axis.cells] for axis in axes]
        with np.errstate(divide="ignore"):
            logits = [np.log(own) + START_NOISE * rng.normal(size=(COMPONENTS, len(own))) for own in shares]
        self._logits = [own.astype(np.float32) for own in logits]
        self._refresh()

    def _refresh(self) -> None:
        self.chances: list[Array] = [softmax(own, axis=1) for own in self._logits]
        """By variable: [components, levels]."""
        self._pooled = [
            self.chances[axis.variable] @ pool for axis, pool in zip(self._axes, self._pools, strict=True)
        ]

    def marginal(self, clique: Clique) -> Floats:
        joint = self._pooled[clique[0]].T @ self._joint(clique[1:]) / COMPONENTS
        return joint.reshape([self._axes[place].size for place in clique]).astype(float)

    def fit(self, targets: Mapping[Clique, tuple[Floats, Floats]], steps: int) -> None:
        """Weighted least squares by Adam, from shares and their variances."""
        moments = [np.zeros((2, *own.shape), dtype=np.float32) for own in self._logits]
        for step in range(1, steps + 1):
            gradients = [np.zeros_like(own) for own in self.chances]
            for clique, (shares, variances) in targets.items():
                residuals = ((self.marginal(clique) - shares) / variances).astype(np.float32)
                for side, place in enumerate(clique):
                    flat = np.moveaxis(residuals, side, 0)
                    by_level = self._pools[place] @ flat.reshape(len(flat), -1)
                    gradients[self._axes[place].variable] += (
                        self._joint(clique[:side] + clique[side + 1 :]) @ by_level.T
                    )
            rate = RATE * min(1, 3 * (1 - step / (steps + 1))) * (1 - 0.99**step) ** 0.5 / (1 - 0.9**step)
            for logits, chances, own, (mean, square) in zip(
                self._logits, self.chances, gradients, moments, strict=True
            ):
                gradient = chances * (own - (chances * own).sum(axis=1, keepdims=True))
                mean += 0.1 * (gradient - mean)
                square += 0.01 * (np.square(gradient).mean(axis=0) - square)
                logits -= rate * mean / (np.sqrt(square) + 1e-12)
            self._refresh()

    def _joint(self, clique: Clique) -> Array:
        def outer(joint: Array, own: Array) -> Array:
            return (joint[:, :, None] * own[:, None]).reshape(COMPONENTS, -1)

        parts = [self._pooled[place] for place in clique]
        return reduce(outer, parts) if parts else np.ones((COMPONENTS, 1), dtype=np.float32)
