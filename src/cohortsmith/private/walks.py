"""Histories as occasions of tokens, and the tables that are counted on real and simulated ones alike."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from cohortsmith.columns.arrays import Floats, Ints
from cohortsmith.model.histories import runs
from cohortsmith.private.clipping import Cells

OPENING, MIDDLE, CLOSING = STARTS = range(3)
"""An occasion's kind. Only one that has a closing event may have no other."""
RUNS = 4
"""How many of one family in a row are told apart."""
NOW, ONCE, TWICE, OFTEN = range(4)
"""Whether a token has come before: at this occasion, or else how often."""
GAPS = np.unique(np.rint(2 ** (np.arange(80) / 2)))
"""In ticks: where each band of gaps starts."""


class Shape(NamedTuple):
    family: Ints
    """By token."""
    families: int
    levels: int
    bands: Floats
    """The ticks at which bands of time start."""

    @property
    def tables(self) -> dict[str, tuple[int, int]]:
        """Each has a row for a context, and a column for what comes."""
        tokens, bands = len(self.family), len(self.bands)
        return {
            "times": (1, bands),
            "gaps": (1, len(GAPS)),
            "tokens": (1, tokens),
            "chain": (len(STARTS) + RUNS * self.families, self.families + 1),
            "again": (OFTEN + 1, tokens),
            "when": (bands + len(STARTS), tokens),
            "plan": (self.levels, tokens),
        } | dict.fromkeys(("ever", "now", "succession"), (tokens, tokens))

    def band(self, ticks: Floats) -> Ints:
        return np.searchsorted(self.bands[1:], ticks, "right")


@dataclass(frozen=True)
class Walks:
    # By subject:
    person: Ints
    levels: Ints
    """[subjects, columns]: rows of the table "plan"."""
    closes: np.ndarray
    # By occasion:
    subject: Ints
    tick: Floats
    # By event:
    occasion: Ints
    token: Ints

    @cached_property
    def kind(self) -> Ints:
        first, last = np.diff(self.subject, prepend=-1) != 0, np.diff(self.subject, append=-1) != 0
        return np.where(last & self.closes[self.subject], CLOSING, np.where(first, OPENING, MIDDLE))

    def tables(self, shape: Shape) -> Iterator[tuple[str, Cells]]:
        shapes = shape.tables
        for name, subject, context, outcome in self._entries(shape):
            yield name, Cells.at(self.person[subject], shapes[name], context, outcome)

    def _entries(self, shape: Shape) -> Iterator[tuple[str, Ints, Ints | int, Ints]]:
        subject, token, size = self.subject[self.occasion], self.token, len(shape.family)
        later = np.flatnonzero(np.diff(self.subject, prepend=-1) == 0)
        inner = later[np.diff(self.subject, append=-1)[later] == 0]
        yield "times", self.subject[inner], 0, shape.band(self.tick[inner])
        gaps = np.searchsorted(GAPS[1:], self.tick[later] - self.tick[later - 1], "right")
        yield "gaps", self.subject[later], 0, gaps
        yield "tokens", subject, 0, token
        yield "chain", *self._chain(shape)
        when = np.append(shape.band(self.tick), len(shape.bands) + self.kind).reshape(2, -1)[:, self.occasion]
        yield "when", np.tile(subject, 2), when.ravel(), np.tile(token, 2)

        order = np.argsort(subject * size + token, kind="stable")
        series, occasion = (subject * size + token)[order], self.occasion[order]
        before = np.arange(len(order)) - np.searchsorted(series, series)
        again = np.where(np.diff(occasion, prepend=-1) == 0, NOW, np.minimum(before, OFTEN))
        yield "again", subject[order][before > 0], again[before > 0], token[order][before > 0]

        holder, held = np.divmod(series[before == 0], size)
        columns = self.levels.shape[1]
        yield "plan", np.repeat(holder, columns), self.levels[holder].ravel(), np.repeat(held, columns)
        one, other = _pairs(holder, 0)
        yield "ever", holder[one], held[one], held[other]
        occasion, held = np.divmod(np.unique(self.occasion * size + token), size)
        for name, apart in (("now", 0), ("succession", 1)):
            one, other = _pairs(occasion, apart)
            same = self.subject[occasion[one]] == self.subject[occasion[other]]
            yield name, self.subject[occasion[one[same]]], held[one[same]], held[other[same]]

    def _chain(self, shape: Shape) -> tuple[Ints, Ints, Ints]:
        """Each step's subject, its state, and the family that comes or else the occasion's end."""
        family, places = shape.family[self.token], np.arange(len(self.token))
        opens = np.diff(self.occasion, prepend=-1) != 0
        run = places - np.maximum.accumulate(places * (opens | (np.diff(family, prepend=-1) != 0)))
        after = len(STARTS) + RUNS * family + np.minimum(run, RUNS - 1)
        before, final = np.where(opens, self.kind[self.occasion], np.roll(after, 1)), self.kind.copy()
        final[self.occasion] = after
        ends = np.full(len(final), shape.families)
        return (
            np.append(self.subject[self.occasion], self.subject),
            np.append(before, final),
            np.append(family, ends),
        )


def _pairs(groups: Ints, apart: int) -> tuple[Ints, Ints]:
    """Places in sorted groups: each with the later ones of its own group, or with all of the next."""
    starts = np.searchsorted(groups, groups + 1) if apart else np.arange(len(groups)) + 1
    counts = np.searchsorted(groups, groups + apart, "right") - starts
    return np.repeat(np.arange(len(groups)), counts), runs(starts, counts)
