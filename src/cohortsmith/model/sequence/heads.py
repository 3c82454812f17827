"""The heads that predict a step. Each adds to fixed priors, so it is useful from the start."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import pad, softplus

from cohortsmith.columns.arrays import Array
from cohortsmith.model.counts import normalized
from cohortsmith.model.sequence.attributes import Attribute
from cohortsmith.model.sequence.constraints import NEVER
from cohortsmith.model.sequence.encoder import RECALLED
from cohortsmith.model.sequence.timing import CLOSED

LAGS = sum(RECALLED)


def zeroed(inputs: int, outputs: int) -> nn.Linear:
    layer = nn.Linear(inputs, outputs)
    nn.init.zeros_(layer.weight)
    nn.init.zeros_(layer.bias)
    return layer


def draw(weights: Tensor, rng: np.random.Generator) -> Tensor:
    """A class for each row, by its weight."""
    reached = weights.cumsum(dim=1)
    return torch.searchsorted(reached, _uniforms(len(weights), rng) * reached[:, -1:])[:, 0]


def _uniforms(count: int, rng: np.random.Generator) -> Tensor:
    """Never 0, so that a search stops on a class that has some weight."""
    return torch.from_numpy(1 - rng.random((count, 1), dtype=np.float32))


class NextToken(NamedTuple):
    """Each token in turn is taken or passed over, as in NADE (Larochelle and Murray 2011).

    To pass them all ends the occasion, which an occasion with no event yet cannot do.
    """

    logits: Tensor
    opening: Tensor

    def loss(self, token: Tensor) -> Tensor:
        passed, total = _Hazards.apply(self.logits, token)
        return passed + (-(-total.clamp(min=1e-20)).expm1()).log() * self.opening

    def draw(self, rng: np.random.Generator) -> Tensor:
        reached = softplus(self.logits).cumsum(dim=1)
        any_taken = torch.where(self.opening[:, None], -(-reached[:, -1:]).expm1(), 1)
        hazard = -(-_uniforms(len(reached), rng) * any_taken * (1 - 1e-7)).log1p()
        return torch.searchsorted(reached, hazard.clamp(min=1e-20))[:, 0]


class _Hazards(torch.autograd.Function):
    """The loss of passing each token up to one and taking that, and the loss of passing all.

    The arrays are the network's largest, and autograd's own gradient takes three times the passes over them.
    """

    @staticmethod
    def forward(saved: Any, logits: Tensor, token: Tensor) -> tuple[Tensor, Tensor]:
        size, hazards = logits.shape[1], softplus(logits)
        reached = (
            token[:, None].float() + 1 - torch.arange(size, device=token.device, dtype=torch.float32)
        ).clamp_(0, 1)
        place, taken = token.clamp(max=size - 1)[:, None], (token < size).float()
        saved.save_for_backward(logits, reached, place, taken)
        total = hazards.sum(dim=1)
        return hazards.mul_(reached).sum(dim=1) - logits.gather(1, place)[:, 0] * taken, total

    @staticmethod
    def backward(saved: Any, *outputs: Tensor) -> tuple[Tensor, None]:
        (logits, reached, place, taken), (own, total) = saved.saved_tensors, outputs
        gradient = logits.sigmoid().mul_(reached.mul_(own[:, None]).add_(total[:, None]))
        return gradient.scatter_add_(1, place, -(own * taken)[:, None]), None


class TimeHead(nn.Module):
    prior: Tensor
    middles: Tensor

    def __init__(self, hidden: int, prior: Array, middles: Array) -> None:
        super().__init__()
        self.register_buffer("prior", torch.tensor(prior), persistent=False)
        self.register_buffer("middles", torch.tensor(middles, dtype=torch.float32), persistent=False)
        self.inner, self.outer = nn.Linear(hidden + 5, hidden), zeroed(hidden, len(prior) + 9)

    def forward(self, state: Tensor, log_masses: Tensor, paces: Tensor, gaps: Tensor) -> Tensor:
        """Log probabilities [rows, classes]."""
        scores, weights = (
            self.outer(self.inner(torch.cat([state, gaps], dim=1)).relu())
            .float()
            .split([len(self.prior), 9], dim=1)
        )
        pace, index, due, _, visit = gaps.split(1, dim=1)
        middles = torch.cat([self.middles.expand(len(state), -1), gaps[:, 1:4]], dim=1)
        hurry, overdue = (middles - pace) * 4, (middles - due) * 4
        terms = [
            hurry,
            -hurry.square() / 4,
            (-overdue.abs() * 4).exp(),
            overdue.clamp(0, 1),
            (visit - middles).sign(),
            (paces + 0.01).log(),
            paces.clamp(max=10) / 2,
        ]
        terms += [log_masses.clamp(min=-5), (middles - index).sign().clamp(min=0)]
        tilt = sum(term * weight for term, weight in zip(terms, weights.split(1, dim=1), strict=True))
        return (self.prior + log_masses + scores + tilt).log_softmax(dim=1)


class Recalled(NamedTuple):
    """[rows, LAGS]: the classes of the subject's earlier rows, and which are of this row's group."""

    classes: Tensor
    alike: Tensor


class AttributeHead(nn.Module):
    """A fresh class, or a copy of one of the subject's own. A number's prior is tilted by a regression."""

    prior: Tensor
    scores: Tensor
    bans: Tensor
    lift: Tensor | None

    def __init__(self, attribute: Attribute, inputs: int, hidden: int, width: int) -> None:
        super().__init__()
        self.ordered, size = attribute.digit.ordered, attribute.digit.size
        prior = torch.tensor(normalized(attribute.counts)).log().clamp(min=CLOSED)
        self.register_buffer("prior", prior, persistent=False)
        for name, table in {
            "scores": attribute.scores,
            "bans": attribute.bans,
            "lift": attribute.lift,
        }.items():
            self.register_buffer(name, None if table is None else torch.tensor(table), persistent=False)
        self.inner, self.outer = nn.Linear(inputs + LAGS + 4, hidden), zeroed(hidden, size + LAGS + 4)
        self.classes = nn.Embedding(size, width)
        self.slopes = nn.Embedding(len(prior) if self.ordered else 0, width)

    def forward(
        self, inputs: Tensor, token: Tensor, groups: Tensor, traits: Tensor, recalled: Recalled, mean: Tensor
    ) -> Tensor:
        """Probabilities [rows, classes]. `mean` [rows, 1] is the regression's score."""
        logits = self.prior.index_select(0, groups)
        scores = self.scores.index_select(0, groups) if self.ordered else torch.zeros_like(logits)
        earlier = scores.gather(1, recalled.classes[:, :3]) * recalled.alike[:, :3]
        hidden = self.inner(torch.cat([inputs, recalled.alike, earlier, mean], dim=1)).relu()
        free, sources, weights = self.outer(hidden).float().split([logits.shape[1], LAGS, 4], dim=1)
        shift, log_precision, tracking, fit = weights.split(1, dim=1)
        if self.ordered:
            mean, log_precision = mean + shift + tracking * earlier[:, :1], 2 * log_precision.clamp(-2, 4)
            tilt = (scores.square() - log_precision.exp() * (scores - mean).square() + log_precision) / 2
            logits = logits + pad(tilt[:, 1:], (1, 0))
        else:
            logits = logits + NEVER * (self.bans.index_select(0, groups) & traits[:, None] != 0)
        if self.lift is not None:
            logits = logits + self.lift.index_select(0, token)
        fresh = (logits + free).softmax(dim=1)
        # A class is likelier to be copied where it would be likely afresh.
        likely = (fresh.gather(1, recalled.classes) + 1e-12).log()
        sources = torch.where(
            recalled.alike,
            sources + (fit + 0.5) * likely.clamp(min=-8) - 1 + (likely + 12).clamp(max=0),
            CLOSED,
        )
        shares = pad(sources, (1, 0)).softmax(dim=1)
        return (fresh * shares[:, :1]).scatter_add(1, recalled.classes, shares[:, 1:])

    def embed(self, groups: Tensor, classes: Tensor) -> Tensor:
        """A number adds its size, in its group's direction."""
        embedded = self.classes(classes)
        return (
            embedded + self.slopes(groups) * self.scores[groups, classes, None] if self.ordered else embedded
        )
