"""A joint distribution of levels that has given marginals: a mixture of independent draws (Liu et al. 2021)."""

from collections.abc import Mapping
from functools import reduce

import numpy as np
from scipy.special import softmax

from cohortsmith.columns.arrays import Array, Floats

COMPONENTS, RATE, START_NOISE = 384, 0.12, 0.3
Clique = tuple[int, ...]


class Mixture:
    def __init__(self, shares: list[Floats], rng: np.random.Generator) -> None:
        """It starts out near independence, with these shares. A level with none stays impossible."""
        noise = (START_NOISE * rng.normal(size=(COMPONENTS, len(own))) for own in shares)
        with np.errstate(divide="ignore"):
            self._logits = [np.float32(np.log(own) + each) for own, each in zip(shares, noise, strict=True)]
        self.chances: list[Array] = [softmax(own, axis=1) for own in self._logits]
        """By variable: [components, levels]."""

    def marginal(self, clique: Clique) -> Floats:
        shape = [self.chances[place].shape[1] for place in clique]
        return (self._joint(clique[1:]).T @ self.chances[clique[0]]).T.reshape(shape).astype(
            float
        ) / COMPONENTS

    def fit(self, targets: Mapping[Clique, tuple[Floats, Floats]], steps: int) -> None:
        """Weighted least squares by Adam, from shares and their variances."""
        moments = [np.zeros((2, *own.shape), dtype=np.float32) for own in self._logits]
        for step in range(1, steps + 1):
            gradients = [np.zeros_like(own) for own in self.chances]
            for clique, (shares, variances) in targets.items():
                residuals = ((self.marginal(clique) - shares) / variances).astype(np.float32)
                for axis, place in enumerate(clique):
                    flat = np.moveaxis(residuals, axis, -1).reshape(-1, residuals.shape[axis])
                    gradients[place] += self._joint(clique[:axis] + clique[axis + 1 :]) @ flat
            rate = RATE * min(1, 3 * (1 - step / (steps + 1))) * (1 - 0.99**step) ** 0.5 / (1 - 0.9**step)
            for place, (mean, square) in enumerate(moments):
                chances = self.chances[place]
                gradient = chances * (
                    gradients[place] - (chances * gradients[place]).sum(axis=1, keepdims=True)
                )
                mean += 0.1 * (gradient - mean)
                square += 0.01 * (np.square(gradient).mean(axis=0) - square)
                self._logits[place] -= rate * mean / (np.sqrt(square) + 1e-12)
                self.chances[place] = softmax(self._logits[place], axis=1)

    def _joint(self, clique: Clique) -> Array:
        def outer(joint: Array, own: Array) -> Array:
            return (joint[:, :, None] * own[:, None]).reshape(COMPONENTS, -1)

        parts = [self.chances[place] for place in clique]
        return reduce(outer, parts) if parts else np.ones((COMPONENTS, 1), dtype=np.float32)
