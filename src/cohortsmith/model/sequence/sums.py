"""Running sums over the contexts that hold: the direct terms' logits, and bags of embeddings.

A step changes a few of the hundreds that hold, so to add the changes costs far less than a product with all.
"""

from typing import Any, NamedTuple

import numpy as np
import torch
from numba import njit
from scipy.sparse import csr_array
from torch import Tensor

from cohortsmith.columns.arrays import Array, Ints
from cohortsmith.model.sequence.constraints import FIXED, HAD, NEVER

MARKED = FIXED[HAD] / 2
BAGS = 3  # Of the factors, of the items had ever, and of those had now or just before.


class Layout(NamedTuple):
    """By context: its run of direct terms, and for those with an embedding, their bag."""

    starts: Array
    columns: Array
    weights: Array
    bag: Ints
    size: int
    """The number of tokens."""
    width: int
    """The number of columns."""
    ever: int
    """The context of having had the first token."""


class Changes(NamedTuple):
    starts: Array
    contexts: Array
    signs: Array
    fresh: np.ndarray
    floor: Ints

    @classmethod
    def of(cls, changes: csr_array, fresh: np.ndarray, floor: Ints) -> Changes:
        return cls(
            changes.indptr.astype(np.int32), changes.indices.astype(np.int32), changes.data, fresh, floor
        )


def carried_sums(
    layout: Layout, changes: Changes, weights: Array, embeddings: Array, running: Array, slots: Ints
) -> tuple[Tensor, Tensor]:
    """The tokens' logits, then the families' and the bags. A slot goes on from its row of `running`."""
    sizes = layout.size, running.shape[1] - 2 * layout.size
    logits, bags = (np.empty((len(slots), size), np.float32) for size in sizes)
    _forward(layout, changes, weights, embeddings, running, slots, logits, bags)
    return torch.from_numpy(logits), torch.from_numpy(bags)


def running_sums(
    layout: Layout, changes: Changes, weights: Tensor, embeddings: Tensor
) -> tuple[Tensor, Tensor]:
    """The same for whole windows, end to end, with gradients."""
    return (dense_sums if weights.is_cuda else _Sums.apply)(layout, changes, weights, embeddings)


def dense_sums(
    layout: Layout, changes: Changes, weights: Tensor, embeddings: Tensor
) -> tuple[Tensor, Tensor]:
    """In torch's own operations, for a GPU."""
    starts, columns, names, bag, ends, contexts, signs, fresh, floor = (
        torch.as_tensor(each, device=weights.device).long() for each in (*layout[:4], *changes)
    )
    rows = torch.arange(len(starts) - 1, device=weights.device).repeat_interleave(
        starts.diff(), output_size=len(columns)
    )
    direct = weights.new_zeros(len(starts) - 1, layout.width).index_put(
        (rows, columns), weights[names], accumulate=True
    )
    bags = (torch.eye(BAGS, device=weights.device)[bag][:, :, None] * embeddings[:, None]).flatten(1)
    table = torch.cat([direct, torch.nn.functional.pad(bags, (0, 0, 0, len(direct) - len(bags)))], dim=1)
    steps = torch.nn.functional.embedding_bag(
        contexts, table, ends[:-1], mode="sum", per_sample_weights=signs.float()
    )
    totals = torch.nn.functional.pad(steps.cumsum(0, dtype=torch.float64), (0, 0, 1, 0))
    opened = (torch.arange(len(fresh), device=weights.device) * fresh).cummax(0).values
    logits, first, bags = (
        (totals[1:] - totals[opened]).float().tensor_split([layout.size, 2 * layout.size], dim=1)
    )
    logits = logits + first * (first < MARKED)
    return logits.masked_fill(
        torch.arange(layout.size, device=weights.device) < floor[:, None], 10 * NEVER
    ), bags


class _Sums(torch.autograd.Function):
    @staticmethod
    def forward(
        saved: Any, layout: Layout, changes: Changes, weights: Tensor, embeddings: Tensor
    ) -> tuple[Tensor, Tensor]:
        saved.given = layout, changes, weights.shape, embeddings.shape
        running = np.empty((1, layout.width + BAGS * embeddings.shape[1]), np.float32)
        arrays = weights.detach().numpy(), embeddings.detach().numpy()
        return carried_sums(layout, changes, *arrays, running, np.zeros_like(changes.floor))

    @staticmethod
    def backward(saved: Any, *outputs: Tensor) -> tuple[Tensor | None, ...]:
        layout, changes, *shapes = saved.given
        weights, embeddings = map(torch.zeros, shapes)
        _backward(
            layout,
            changes,
            weights.numpy(),
            embeddings.numpy(),
            *(each.contiguous().numpy() for each in outputs),
        )
        return None, None, weights, embeddings


@njit(cache=True, nogil=True)
def _forward(
    layout: Layout,
    changes: Changes,
    weights: Array,
    embeddings: Array,
    running: Array,
    slots: Ints,
    logits: Array,
    bags: Array,
) -> None:
    width = np.uint64(embeddings.shape[1])
    for step in range(len(slots)):
        sums = running[slots[step]]
        if changes.fresh[step]:
            sums[:] = 0
        # Unsigned indices spare the checks for negative ones.
        for change in range(changes.starts[step], changes.starts[step + 1]):
            context, sign = np.uint64(changes.contexts[change]), np.float32(changes.signs[change])
            for term in range(
                np.uint64(layout.starts[context]), np.uint64(layout.starts[context + np.uint64(1)])
            ):
                sums[np.uint32(layout.columns[term])] += sign * weights[np.uint32(layout.weights[term])]
            if context < len(embeddings):
                bag = np.uint64(layout.width + layout.bag[context] * embeddings.shape[1])
                for unit in range(width):
                    sums[bag + unit] += sign * embeddings[context, unit]
        floor = changes.floor[step]
        for token in range(layout.size):
            first = sums[np.uint64(layout.size + token)]
            total = sums[token] + (first if first < MARKED else np.float32(0))
            logits[step, token] = total if token >= floor else np.float32(10 * NEVER)
        for unit in range(bags.shape[1]):
            bags[step, unit] = sums[np.uint64(2 * layout.size + unit)]


@njit(cache=True, nogil=True)
def _backward(
    layout: Layout, changes: Changes, weights: Array, embeddings: Array, logits: Array, bags: Array
) -> None:
    """Takes and fills gradients. A change bears on every later step of its window."""
    width, later = np.uint64(embeddings.shape[1]), np.zeros(2 * layout.size + bags.shape[1], np.float32)
    had_from = np.empty(layout.size, np.int32)
    for step in range(len(logits) - 1, -1, -1):
        if step == len(logits) - 1 or changes.fresh[step + 1]:
            _find_had(layout, changes, step, had_from)
        for token in range(layout.size):
            later[token] += logits[step, token]
            later[np.uint64(layout.size + token)] += logits[step, token] * np.float32(step < had_from[token])
        for unit in range(bags.shape[1]):
            later[np.uint64(2 * layout.size + unit)] += bags[step, unit]
        for change in range(changes.starts[step], changes.starts[step + 1]):
            context, sign = np.uint64(changes.contexts[change]), np.float32(changes.signs[change])
            for term in range(
                np.uint64(layout.starts[context]), np.uint64(layout.starts[context + np.uint64(1)])
            ):
                weights[np.uint32(layout.weights[term])] += sign * later[np.uint32(layout.columns[term])]
            if context < len(embeddings):
                bag = np.uint64(layout.width + layout.bag[context] * embeddings.shape[1])
                for unit in range(width):
                    embeddings[context, unit] += sign * later[bag + unit]
        if changes.fresh[step]:
            later[:] = 0


@njit(cache=True)
def _find_had(layout: Layout, changes: Changes, end: int, had_from: Array) -> None:
    """The step from which the subject has had each token, in the window that ends at `end`."""
    had_from[:] = end + 1
    for step in range(end, -1, -1):
        for change in range(changes.starts[step], changes.starts[step + 1]):
            token = changes.contexts[change] - layout.ever
            if 0 <= token < layout.size:
                had_from[token] = step
        if changes.fresh[step]:
            return
