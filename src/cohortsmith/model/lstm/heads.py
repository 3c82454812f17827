"""The heads that predict an event. Each adds to fixed priors, so it is useful from the first step."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from cohortsmith.model.draws import stratified_uniforms
from cohortsmith.model.lstm.blueprint import Sizes
from cohortsmith.model.lstm.rules import NEVER, Frequencies

RECALLED = 48  # How many of an attribute's latest values its head looks back on.
ONE_BLOCK = 512  # A larger vocabulary is drawn in two steps: a block, then a class within it.
COPY_TERMS, RECALL_FEATURES = 6, 3


class Scores(nn.Linear):
    """A score for each class, and a weight for each term that describes the classes."""

    def __init__(self, hidden: int, classes: int, terms: int = 0) -> None:
        super().__init__(hidden, classes + terms)
        self.parts = [classes, terms]
        nn.init.zeros_(self.weight)
        nn.init.zeros_(self.bias)

    def forward(self, hidden: Tensor, offsets: Tensor, terms: Tensor | None = None) -> Tensor:  # type: ignore[override]
        """Logits, from offsets [rows, classes] and terms [rows, terms, classes]."""
        scores, weights = self.apart(hidden)
        logits = scores + offsets
        return logits if terms is None else logits + (weights[:, :, None] * terms).sum(dim=1)

    def apart(self, hidden: Tensor) -> tuple[Tensor, ...]:
        return super().forward(hidden).float().split(self.parts, dim=1)


@dataclass(frozen=True)
class Recalled:
    """[rows, RECALLED]: the subject's latest values of an attribute, newest first."""

    classes: Tensor
    groups: Tensor
    """-1 past the subject's first row."""
    age: Tensor


@dataclass(frozen=True)
class Choices:
    hidden: Tensor
    groups: Tensor
    sources: Tensor
    """[rows, 1 + RECALLED]: logits of a fresh value, and of repeating each recalled one."""
    fresh: Tensor
    """Log chances of a fresh value's class or, in a large vocabulary, of its block."""


class AttributeHead(nn.Module):
    """Draws a fresh class or repeats one of the subject's own, as real patients repeat their codes."""

    prior: Tensor
    block_prior: Tensor
    score: Tensor
    lag_prior: Tensor

    def __init__(self, inputs: int, sizes: Sizes, seen: Frequencies, *, ordered: bool) -> None:
        super().__init__()
        hidden, embedding = sizes.hidden, sizes.embedding
        groups, size = seen.counts.shape
        self.ordered, self.width = ordered, size if ordered or size <= ONE_BLOCK else math.isqrt(size) + 1
        self.blocks = -(-size // self.width)
        counts = nn.functional.pad(torch.tensor(seen.counts), (0, self.blocks * self.width - size))
        prior = (counts / counts.sum(dim=1, keepdim=True)).log().clamp(min=NEVER)
        buffers = {
            "prior": prior,
            "block_prior": prior.view(groups, self.blocks, self.width).logsumexp(dim=2),
            "score": _normal_scores(counts),
            "lag_prior": (-2 if sizes.repeats else NEVER) - torch.arange(1.0, RECALLED + 1).log(),
        }
        for name, buffer in buffers.items():
            self.register_buffer(name, buffer, persistent=False)
        self.last_of_kind = nn.Embedding(size + 1, embedding)
        self.inner = nn.Linear(inputs + embedding + RECALL_FEATURES * (1 + ordered), hidden)
        self.source = Scores(hidden, RECALLED, COPY_TERMS)
        self.within = Scores(hidden, self.width, 2 * ordered)
        if self.blocks > 1:
            self.block, self.in_block = Scores(hidden, self.blocks), nn.Embedding(self.blocks, hidden)
            self.deeper = nn.Linear(hidden, hidden)

    def forward(self, inputs: Tensor, groups: Tensor, recalled: Recalled) -> Choices:
        classes, age, width = recalled.classes, recalled.age, self.prior.shape[1]
        alike, possible = (recalled.groups == groups[:, None]).float(), recalled.groups >= 0
        nearest, count = alike.argmax(dim=1, keepdim=True), alike.sum(dim=1, keepdim=True)
        any_alike = count > 0
        features = [age.gather(1, nearest) * any_alike, age[:, :1], count.log1p() / 2]
        if self.ordered:
            scores = self.score.take(recalled.groups.clamp(min=0) * width + classes) * possible
            mean = (scores * alike).sum(dim=1, keepdim=True) / count.clamp(min=1)
            features += [scores.gather(1, nearest) * any_alike, scores[:, :1], mean]
        last = self.last_of_kind(((classes.gather(1, nearest) + 1) * any_alike)[:, 0])
        hidden = self.inner(torch.cat([inputs, last, *features], dim=1)).relu()
        terms = age.new_zeros(len(age), COPY_TERMS, RECALLED)
        terms[:, 0], terms[:, 1], terms[:, 2] = alike, age, age == 0
        # What came after the newest value last time is likely to come after it again.
        terms[:, 3, :-1] = (classes[:, 1:] == classes[:, :1]) & possible[:, 1:]
        terms[:, 4].scatter_(1, nearest, 1)
        # A value is likelier to be repeated where it would be likely afresh.
        fresh = self._fresh(hidden, groups).log_softmax(dim=1)
        terms[:, 5] = fresh.gather(1, self._first_step(classes)).clamp(min=-12) / 2 + 1
        if len(self.prior) > 1:
            possible &= self.prior.take(groups[:, None] * width + classes) > NEVER
        repeats = self.source(hidden, torch.where(possible, self.lag_prior, NEVER), terms)
        return Choices(hidden, groups, nn.functional.pad(repeats, (1, 0)), fresh)

    def loss(self, choices: Choices, recalled: Recalled, classes: Tensor) -> Tensor:
        first = self._first_step(classes)
        fresh = choices.fresh.gather(1, first[:, None])[:, 0]
        if self.blocks > 1:
            logits = self._within_block(choices.hidden, choices.groups, first)
            fresh = fresh - nn.functional.cross_entropy(logits, classes % self.width, reduction="none")
        sources = choices.sources.softmax(dim=1)
        repeated = (sources[:, 1:] * (recalled.classes == classes[:, None])).sum(dim=1)
        return -(sources[:, 0] * fresh.exp() + repeated + 1e-30).log().sum()

    def draw(self, choices: Choices, recalled: Recalled, rng: np.random.Generator) -> Tensor:
        source = draw(choices.sources, choices.groups, rng)
        classes = recalled.classes.gather(1, (source[:, None] - 1).clamp(min=0))[:, 0]
        if len(rows := (source == 0).nonzero()[:, 0]):
            groups = choices.groups[rows]
            fresh = draw(choices.fresh.index_select(0, rows), groups, rng)
            if self.blocks > 1:
                logits = self._within_block(choices.hidden[rows], groups, fresh)
                fresh = fresh * self.width + draw(logits, groups * self.blocks + fresh, rng)
            classes[rows] = fresh
        return classes

    def _first_step(self, classes: Tensor) -> Tensor:
        return classes // self.width if self.blocks > 1 else classes

    def _fresh(self, hidden: Tensor, groups: Tensor) -> Tensor:
        if self.blocks > 1:
            return self.block(hidden, self.block_prior.index_select(0, groups))
        prior = self.prior.index_select(0, groups)
        if not self.ordered:
            return self.within(hidden, prior)
        score = self.score.index_select(0, groups)  # Two weights shift and narrow the whole distribution.
        return self.within(hidden, prior, torch.stack([score, score**2 / 2], dim=1))

    def _within_block(self, hidden: Tensor, groups: Tensor, block: Tensor) -> Tensor:
        prior = self.prior.view(-1, self.width).index_select(0, groups * self.blocks + block)
        return self.within((self.deeper(hidden) + self.in_block(block)).relu(), prior)


def draw(logits: Tensor, strata: Tensor, rng: np.random.Generator) -> Tensor:
    """A class for each row. Rows of one stratum get evenly spread draws, which keeps shares from drifting."""
    reached = logits.softmax(dim=1).cumsum(dim=1)
    uniforms = torch.from_numpy(stratified_uniforms(strata.numpy(), rng)).float()
    # Never 0, so that the search stops on a class that has some weight.
    return torch.searchsorted(reached, uniforms.clamp(min=1e-7)[:, None] * reached[:, -1:])[:, 0]


def _normal_scores(counts: Tensor) -> Tensor:
    """[groups, classes]: where each bin would lie on a standard normal scale; 0 for missing."""
    present = counts[:, 1:]
    middle = (present.cumsum(dim=1) - present / 2) / present.sum(dim=1, keepdim=True).clamp(min=1)
    return nn.functional.pad(torch.special.ndtri(middle.clamp(1e-3, 1 - 1e-3)), (1, 0))
