"""The network's size and its course of training: the study's settings, or ones that suit the data."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from cohortsmith.model.corpus import Corpus
from cohortsmith.model.sequence.config import Sizes
from cohortsmith.study.settings import ModelSettings

# Each width with the events from which it serves, on CPUs and on GPUs. The rest was tuned on the bench sets.
WIDTHS = {
    64: (0, 0),
    96: (500_000, 300_000),
    128: (2e6, 1e6),
    192: (20e6, 3e6),
    384: (np.inf, 8e6),
    648: (np.inf, 20e6),
}
DROPOUT, DROPOUT_BELOW = 0.2, 1_000_000
# Weight decay forgets what a few passes do not confirm. The fewer the subjects, the sooner.
SUBJECTS_A_PASS, FEWEST_PASSES, MOST_PASSES = 500, 3, 6


def sizes_for(settings: ModelSettings, events: int, *, on_gpus: bool = False) -> Sizes:
    hidden = settings.hidden or max(width for width, least in WIDTHS.items() if events >= least[on_gpus])
    dropout = settings.dropout if settings.dropout is not None else DROPOUT * (events < DROPOUT_BELOW)
    return Sizes(hidden=hidden, layers=settings.layers, embedding=settings.embedding, dropout=dropout)


@dataclass(frozen=True)
class Schedule:
    steps: int
    batch_events: int
    learning_rate: float
    weight_decay: float
    optimizer: str
    cooling: bool
    seed: int

    @classmethod
    def of(cls, settings: ModelSettings, corpus: Corpus, sizes: Sizes, seed: int) -> Self:
        """More data takes larger batches and fewer passes."""
        events = corpus.events
        by_subjects = round((settings.batch_subjects or 0) * events / np.count_nonzero(corpus.plans.length))
        by_size = int(np.clip(min(events / 40, 4.5 * events**0.5), 128, 4096))
        batch = settings.batch_events or by_subjects or by_size
        epochs = settings.epochs or min(6.2 * (150_000 / events) ** 0.4, 16)
        steps_an_epoch = max(1, events * (1 - settings.validation) / batch)
        steps = max(1, round(epochs * steps_an_epoch))
        rate = settings.learning_rate or 0.015 * (64 / sizes.hidden) ** 0.75
        decay = settings.weight_decay
        if decay is None:
            memory = np.clip(corpus.plans.count / SUBJECTS_A_PASS, FEWEST_PASSES, MOST_PASSES)
            decay = 1 / (rate * max(memory * steps_an_epoch, 50))
        steps = min(steps, settings.max_steps or steps)
        return cls(steps, batch, rate, decay, settings.optimizer, settings.cooling, seed)

    @property
    def steps_between_checks(self) -> int:
        return int(np.clip(-(-self.steps // 8), 10, 1000))

    def rate_at(self, step: int) -> float:
        """A short warm-up, then a straight line down."""
        warm_up = min(30, self.steps / 10)
        return self.learning_rate * min((step + 1) / warm_up, 1 - self.cooling * step / self.steps)
