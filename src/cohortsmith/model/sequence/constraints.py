"""What never happens, and what must: fixed logits on pairs of a context and an item."""

from collections.abc import Iterator

import numpy as np

from cohortsmith.columns.arrays import Array, Ints
from cohortsmith.model.counts import structural_zeros
from cohortsmith.model.sequence.contexts import Factor
from cohortsmith.model.sequence.encoder import Encoder
from cohortsmith.model.sequence.state import CLASSES

NEVER = -100.0
FIXED = NEVER, -NEVER, -6 * NEVER, 1e6  # The last marks the terms for a first event as no longer counting.
BAN, ALLOW, FORCE, HAD = range(len(FIXED))

Pairs = tuple[Array, Array, Array | int]
"""Contexts, items, and the places of their weights."""


def constraints(encoder: Encoder, factors: list[Factor], seen: Array, expected: Array) -> Iterator[Pairs]:
    """From [contexts, tokens]: who had the token in the context, and who would have by chance."""
    tokens, availability = encoder.tokens, encoder.contexts.availability
    closing, closed, start = (
        np.arange(len(tokens) - tokens.closing, len(tokens)),
        iter(availability.closed),
        0,
    )
    for _, size, role in factors:
        match role:
            case "levels" | "bands":
                rows = slice(start, start + size)
                context, item = _never_seen(encoder, seen[rows], expected[rows], ordered=role == "bands")
                yield start + context, item, BAN
            case "availability":
                context, token = np.nonzero(next(closed) @ (availability.labels[:, None] == tokens.label))
                yield start + context, token, BAN
            case "ending":  # A closing token is otherwise banned by its intercept.
                yield start + 1 + np.arange(2 * len(closing)), np.tile(closing, 2), FORCE
                last, between = np.tril_indices(len(closing), -1)
                yield start + 1 + len(closing) + last, closing[between], ALLOW
            case "budget":
                yield np.array(start + 1), np.arange(len(tokens)), BAN
        start += size
    used_up = np.arange(tokens.items)
    yield start + (CLASSES - 1) * tokens.items + used_up, used_up, BAN


def _never_seen(encoder: Encoder, seen: Array, expected: Array, *, ordered: bool) -> tuple[Ints, ...]:
    """A rare token gains from the evidence of its whole family. Endings go by the plan alone."""
    tokens = encoder.tokens
    alone = structural_zeros(seen, expected, ordered=ordered)
    together = structural_zeros(seen @ tokens.membership, expected @ tokens.membership, ordered=ordered)
    closing = np.arange(len(tokens) - tokens.closing, len(tokens))
    alone[:, closing], together[:, tokens.family[closing]] = False, False
    return np.nonzero(np.hstack([alone & ~together[:, tokens.family], together]))
