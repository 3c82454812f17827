"""Shares each batch among threads. torch's own threads gain nothing on matrices this small."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass

import torch

from cohortsmith.model.sequence.network import threads
from cohortsmith.training.batches import Batch

LEAST_TO_SHARE, EVENTS_EACH, MOST_PARTS = 2000, 1000, 8
CELLS_A_THREAD = 200_000  # A part's events times the network's width. Past it, torch's threads help too.


@dataclass(frozen=True)
class MicroBatches:
    """Their number depends on the batch alone, so that any number of cores trains the same network."""

    noises: Sequence[torch.Generator]
    """Each one's own randomness."""
    pool: ThreadPoolExecutor
    threads_each: int

    def seed(self, *key: int) -> None:
        for part, noise in enumerate(self.noises):
            noise.manual_seed(hash((*key, part)))

    def map[Result](self, task: Callable[[Batch, torch.Generator], Result], batch: Batch) -> list[Result]:
        """The task's result on each part of the batch that has events."""

        def run(part: Batch, noise: torch.Generator) -> Result:
            with threads(self.threads_each):
                return task(part, noise)

        batch.examples()  # Once, rather than in every thread.
        parts = ((batch.part(at, len(self.noises)), noise) for at, noise in enumerate(self.noises))
        started = [self.pool.submit(run, part, noise) for part, noise in parts if len(part.windows)]
        return [future.result() for future in started]


@contextmanager
def micro_batches(events: int, width: int, device: torch.device) -> Iterator[MicroBatches]:
    """For batches of so many events."""
    shared = device.type == "cpu" and events >= LEAST_TO_SHARE
    count, cores = min(max(2, events // EVENTS_EACH), MOST_PARTS) if shared else 1, torch.get_num_threads()
    threads_each = max(1, min(cores // count, events * width // count // CELLS_A_THREAD))
    with threads(threads_each), ThreadPoolExecutor(min(count, cores)) as pool:
        yield MicroBatches([torch.Generator(device) for _ in range(count)], pool, threads_each)
