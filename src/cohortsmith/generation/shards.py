"""Plans, drawn in blocks and cut into shards. The cuts depend on the seed alone, never on the workers."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cohortsmith.columns.arrays import Ints
from cohortsmith.model.plan.plans import Plans

SHARD_EVENTS = 1_000_000
LONG_HISTORY = 1_500  # Shards of longer ones are up to four times larger, so that a step has many subjects.
SHORT_HISTORY = 80  # Shorter ones count as this long, since the sampler keeps a state for each subject.
SPLIT_EVENTS = 100_000  # Above this there are at least two shards, for two cores.


@dataclass(frozen=True)
class Shard:
    number: int
    plans: Plans
    subjects: Ints
    """Each subject's number in the whole output, rising."""
    events_before: int


@dataclass(frozen=True)
class Shards:
    blocks: Callable[[], Iterator[Plans]]

    @cached_property
    def size(self) -> tuple[int, int]:
        """The subjects, and the most events that they can have."""
        sizes = [(plans.count, int(plans.budget.sum())) for plans in self._blocks()]
        return sum(count for count, _ in sizes), sum(events for _, events in sizes)

    def __iter__(self) -> Iterator[Shard]:
        number = subjects = events = 0
        for plans in self._blocks():
            # Sampling takes a step for each event of a shard's longest history, so like lengths go together.
            order = np.argsort(-plans.length, kind="stable")
            lengths = plans.length[order]
            load = np.cumsum(
                np.clip(LONG_HISTORY, lengths // 4, np.maximum(lengths, SHORT_HISTORY)) * (lengths > 0)
            )
            count = max(-(-load[-1] // SHARD_EVENTS), 1 + (load[-1] > SPLIT_EVENTS))
            for members in filter(
                len, np.split(order, np.searchsorted(load, load[-1] * np.arange(1, count) / count))
            ):
                own = plans[np.sort(members)]
                yield Shard(number, own, subjects + np.sort(members), events)
                number, events = number + 1, events + int(own.budget.sum())
            subjects += plans.count

    def _blocks(self) -> Iterator[Plans]:
        """Most jobs are one block, which is kept. A larger job is drawn again rather than held."""
        return iter(self._first_blocks) if len(self._first_blocks) == 1 else self.blocks()

    @cached_property
    def _first_blocks(self) -> list[Plans]:
        return list(itertools.islice(self.blocks(), 2))
