"""What counting alone can say about histories: the priors that the heads add to, and what never happens."""

from collections.abc import Iterable
from typing import Self

import numpy as np
from pydantic import BaseModel

from cohortsmith.columns.arrays import Array, Floats, Ints
from cohortsmith.columns.encodings import Encodings
from cohortsmith.columns.histograms import Tally
from cohortsmith.model.draws import shrunk
from cohortsmith.model.histories import Histories
from cohortsmith.model.lstm.timing import Timing

NEVER, ALMOST_NEVER, UNHEARD_OF = -1e4, -16.0, -12.0  # Logits.
PRIOR_WEIGHT, SURELY_APART = 10, 30
SHORT, EVENTS_A_SLACK, MOST_SLACK = 2, 4, 100


class Frequencies(BaseModel, frozen=True):
    """An attribute's classes within each group."""

    groups: Ints
    counts: Array


class Rules(BaseModel, frozen=True):
    timing: Timing
    label_prior: Array
    """[previous label, label]. The last row is for a history's first event."""
    label_shares: Array
    """By label: the log of its share of all events."""
    at_once_prior: Array
    """[previous label, label, at once or later]"""
    gap_prior: Array
    """[previous label, label, bin]"""
    other_prior: Array
    """[label, bin] for the other rulers."""
    apart: Array
    """[previous label, label]: whether the two never share a time."""
    room: Floats
    """By label: a tick, if it plainly never shares its time with the event before."""
    most: Ints
    """By label: how many of it enough subjects have. So a once-only label occurs once."""
    lengths: tuple[int, int]
    """The shortest and longest history that enough subjects have."""
    final: Array
    """By label: whether nothing ever follows it."""
    attributes: dict[str, Frequencies]

    @classmethod
    def fit(cls, encodings: Encodings, timing: Timing, shards: Iterable[Histories]) -> Self:
        labels = len(encodings.labels)
        transitions = np.zeros((labels + 1, labels), dtype=np.float32)
        sojourns = np.zeros((labels + 1, labels, timing.sojourns), dtype=np.float32)
        bins = np.zeros((labels, len(timing.ruler_of)), dtype=np.float32)
        ties = np.zeros_like(transitions)
        least = encodings.min_subjects
        leaders, most = np.empty(0, dtype=np.int64), np.empty((0, labels), dtype=np.int64)
        cells: dict[str, list[tuple[Ints, Ints]]] = {variable.slot: [] for variable in encodings.attributes}
        lengths, people = [], []
        for shard in shards:
            lengths.append(shard.lengths)
            people.append(encodings.layout.person_of(shard.subject[shard.starts]))
            previous, span = shard.previous(shard.label, labels), timing.span_of(shard)
            _count(transitions, previous, shard.label)
            _count(ties, previous, shard.label, where=(shard.time == shard.now) & (shard.position > 0))
            free = shard.inner & (span.latest > span.earliest)
            _count(sojourns, previous[free], shard.label[free], timing.sojourn(span[free], shard.time[free]))
            later = free & (shard.time > span.earliest)
            _count(
                bins,
                shard.label[later, None],
                timing.bins(span[later], shard.time[later]),
                where=np.isfinite(span.origins[later]),
            )
            held = _count(np.zeros((len(shard.starts), labels), dtype=np.int64), shard.owner, shard.label)
            leaders, most = _leaders(np.append(leaders, people[-1]), np.vstack([most, held]), least)
            for variable in encodings.attributes:
                own = encodings.labels.of_table(variable.table)[shard.label]
                keys = (
                    variable.groups(shard.label, shard.classes) * variable.size + shard.classes[variable.slot]
                )
                cells[variable.slot].append(np.unique(keys[own], return_counts=True))
        reach = Tally.of(np.concatenate(lengths).astype(float), np.concatenate(people), least)
        label_prior = _prior(transitions)
        label_prior[(transitions == 0) & timing.instant] = NEVER
        alone = (ties.sum(axis=0) == 0) & (transitions[:-1].sum(axis=0) >= SURELY_APART)
        others = np.split(bins, timing.first_bins[1:-1], axis=1)[1:]
        return cls(
            timing=timing,
            label_prior=label_prior,
            label_shares=_prior(transitions.sum(axis=0)),
            at_once_prior=_prior(np.stack([sojourns[..., 0], sojourns[..., 1:].sum(axis=-1)], axis=-1)),
            gap_prior=_prior(sojourns[..., 1:]),
            other_prior=np.hstack([_prior(counts) for counts in others]) - np.float32(np.log(len(others))),
            apart=ties == 0,
            room=alone * timing.tick,
            most=np.sort(most, axis=0)[-least],
            lengths=(int(reach.floor), int(reach.ceiling)),
            final=transitions[:-1].sum(axis=1) == 0,
            attributes={v.slot: _frequencies(cells[v.slot], v.size) for v in encodings.attributes},
        )

    def slack(self, length: Ints) -> Ints:
        """By how many events a budget may exceed its history's length.

        An exact length would have the network break off a panel of tests, or repeat one, to meet it.
        """
        return np.clip((length - SHORT) // EVENTS_A_SLACK, 0, MOST_SLACK)

    def budget(self, length: Ints, lots: Ints) -> Ints:
        """The length with some slack, which any random whole numbers pick."""
        return np.maximum(np.minimum(length + lots % (1 + self.slack(length)), self.lengths[1]), length)


def _leaders(people: Ints, counts: Ints, least: int) -> tuple[Ints, Ints]:
    """The people who are among the first few in any column of counts [subjects, labels], with their most."""
    people, person = np.unique(people, return_inverse=True)
    most = np.zeros((len(people), counts.shape[1]), dtype=np.int64)
    np.maximum.at(most, person, counts)
    kept = np.unique(np.argsort(most, axis=0)[-least:])
    return people[kept], most[kept]


def _count(table: Array, *indices: Ints, where: np.ndarray | slice = slice(None)) -> Array:
    cells = np.ravel_multi_index(indices, table.shape)[where]
    table += np.bincount(cells, minlength=table.size).reshape(table.shape)
    return table


def _prior(counts: Array) -> Array:
    """Log shares along the last axis. Each row leans on the same rows pooled over the first axis."""
    if counts.ndim == 1:
        return np.log((counts + 1) / (counts + 1).sum())
    shares = shrunk(counts, np.exp(_prior(counts.sum(axis=0))), PRIOR_WEIGHT * counts.shape[-1] ** 0.5)
    return np.log(np.maximum(shares, np.exp(ALMOST_NEVER))).astype(np.float32)


def _frequencies(cells: list[tuple[Ints, Ints]], size: int) -> Frequencies:
    keys, counts = (np.concatenate(column) for column in zip(*cells, strict=True))
    groups, group = np.unique(keys // size, return_inverse=True)
    table = np.bincount(group * size + keys % size, counts, len(groups) * size)
    return Frequencies(groups=groups, counts=table.reshape(-1, size).astype(np.float32))
