"""An endless, seeded stream of batches, read one shard at a time."""

import itertools
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cache, lru_cache

import numpy as np

from cohortsmith.columns.arrays import Ints
from cohortsmith.model.corpus import Corpus
from cohortsmith.model.histories import Histories
from cohortsmith.model.sequence.encoder import Encoder
from cohortsmith.model.sequence.examples import Examples, window_sizes

CHUNK_EVENTS = 300_000  # Replayed together, and shuffled among themselves.
VALIDATION_EVENTS = 50_000
PREFETCHERS, AHEAD = 4, 64


@dataclass(frozen=True)
class Batch:
    examples: Callable[[], Examples]
    """Lazy, so that a resumed run can skip ahead quickly."""
    windows: Ints

    def part(self, index: int, count: int) -> Batch:
        return replace(self, windows=self.windows[index::count])


@dataclass(frozen=True)
class Batcher:
    encoder: Encoder
    corpus: Corpus
    events: int
    """In a step, over all workers."""

    def training(self, seed: int, rank: int = 0, workers: int = 1) -> Iterator[Batch]:
        """One worker's batches: from shards of its own or, when shards are few, its part of each batch."""
        shards = np.arange(len(self.corpus.shards))
        own_shards = len(shards) >= 4 * workers
        rng = np.random.default_rng([seed, rank * own_shards])
        events = self.events // workers if own_shards else self.events

        @lru_cache(maxsize=1)
        def chunks(shard: int) -> list[Callable[[int, np.random.Generator], list[Batch]]]:
            histories = self.corpus.read(shard, validating=False)
            count = min(-(-len(histories) // max(CHUNK_EVENTS, 16 * events)), len(histories.starts))
            return [
                self._chunk(histories.only(np.arange(at, len(histories.starts), count)))
                for at in range(count)
            ]

        while True:
            for shard in rng.permutation(shards[rank::workers] if own_shards else shards):
                for batch in itertools.chain.from_iterable(chunk(events, rng) for chunk in chunks(shard)):
                    yield batch if own_shards else batch.part(rank, workers)

    def validation(self) -> list[Batch]:
        histories = self.corpus.sample(VALIDATION_EVENTS, validating=True)
        return self._chunk(histories)(2 * self.events, np.random.default_rng(0))

    def _chunk(self, histories: Histories) -> Callable[[int, np.random.Generator], list[Batch]]:
        """What cuts one pass over the histories into batches of about so many events."""
        sizes = window_sizes(histories, self.encoder.window)

        @cache
        def examples() -> Examples:
            rng = np.random.default_rng(abs(int(histories.subject[0])))
            return Examples(
                self.encoder,
                histories,
                self.encoder.contexts.outliner.outline(self.corpus.plans_of(histories), rng),
            )

        def batches(events: int, rng: np.random.Generator) -> list[Batch]:
            order = rng.permutation(len(sizes))
            marks = np.linspace(0, sizes.sum(), max(1, round(len(histories) / events)) + 1)[1:-1]
            parts = np.split(order, np.searchsorted(np.cumsum(sizes[order]), marks))
            return [Batch(examples, windows) for windows in parts if len(windows)]

        return batches


def prefetched(batches: Iterable[Batch]) -> Iterator[Batch]:
    """The same batches, replayed ahead of their turn. A GPU trains faster than one core can replay."""
    pool, pending = ThreadPoolExecutor(PREFETCHERS), deque[tuple[Batch, Future[Examples]]]()
    try:
        for batch in batches:
            shared = pending and pending[-1][0].examples is batch.examples
            pending.append((batch, pending[-1][1] if shared else pool.submit(batch.examples)))
            if len(pending) > AHEAD:
                pending[0][1].result()
                yield pending.popleft()[0]
    finally:
        pool.shutdown(cancel_futures=True)
