"""The network: bags of contexts and an LSTM over them, direct terms beside it, and a chain of heads."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from cohortsmith.columns.arrays import Array, Ints
from cohortsmith.model.sequence.config import NetworkConfig
from cohortsmith.model.sequence.constraints import FIXED
from cohortsmith.model.sequence.encoder import Events, Inputs
from cohortsmith.model.sequence.heads import AttributeHead, NextToken, Recalled, TimeHead, zeroed
from cohortsmith.model.sequence.state import CLASSES, SCORE_UNIT
from cohortsmith.model.sequence.sums import BAGS, Layout

# Tuned on the bench sets. A gain multiplies a weight, and so the pace at which it is learnt. Direct terms
# need a quick one, since a pair is seldom seen, and a weak prior, since to shrink them weakens relations.
DIRECT_GAIN, SHARED_GAIN, SCORE_GAIN = 10, 2, 0.5
PAIR_PRECISION, OWN_PRECISION, SHARED_PRECISION, SLOPE_PRECISION = 0.5, 2, 0.1, 120

Choose = Callable[[int, Ints, Tensor], Ints]
"""Given an attribute's place, some rows and their probabilities, gives those rows' classes."""


class Network(nn.Module):
    fixed: Tensor
    base: Tensor
    again: Tensor
    membership: Tensor
    rarity: Tensor
    family: Tensor
    sided: Tensor

    def __init__(self, config: NetworkConfig) -> None:
        super().__init__()
        self.config, encoder, terms = config, config.encoder, config.terms
        hidden, width, tokens = config.sizes.hidden, config.sizes.embedding, encoder.tokens
        items, measures = tokens.items, encoder.tables.measures
        bag = np.repeat([0, 1, 2], [sum(config.factors), items, 2 * items])
        self.layout = Layout(
            terms.starts,
            terms.columns,
            terms.weights,
            bag,
            len(tokens),
            len(tokens) + items,
            sum(config.factors),
        )
        buffers = {
            "fixed": np.array(FIXED, dtype=np.float32),
            "base": terms.base,
            "again": np.pad(terms.again[None], ((0, CLASSES - 1), (0, tokens.families))),
            "membership": tokens.membership,
            "sided": encoder.contexts.sided(tokens).astype(np.float32),
            "rarity": np.pad(np.clip(-terms.base, 0, 12) / 4, (0, tokens.families)),
            "family": np.append(tokens.family, tokens.families + np.arange(tokens.families)),
        }
        for name, buffer in buffers.items():
            self.register_buffer(name, torch.tensor(buffer), persistent=False)

        self.contexts = nn.Parameter(0.05 * torch.randn(len(bag), width))
        self.inputs = nn.Linear(BAGS * width + config.numbers + 3 * measures, hidden)
        self.lstm = nn.LSTM(hidden, hidden, config.sizes.layers)
        self.tokens, self.families = zeroed(hidden, len(tokens)), zeroed(hidden, tokens.families)
        # An item's terms on itself: what its family shares, more of it if the item is rare, and its own.
        self.shared = nn.Parameter(torch.zeros(2, CLASSES, 2 * tokens.families))
        self.own = nn.Parameter(torch.zeros(CLASSES, items))
        self.pairs = nn.Parameter(torch.zeros(terms.pairs))
        self.time = TimeHead(hidden, config.time_prior, encoder.contexts.clocks.squash(encoder.bins.middles))
        self.token_embedding = nn.Embedding(len(tokens), width)
        self.regression = nn.Parameter(torch.zeros(measures + 1, 3 * measures))
        self.intercepts = nn.Parameter(torch.zeros(measures + 1))
        self.heads = nn.ModuleList(
            AttributeHead(each, hidden + width, hidden, width) for each in encoder.attributes
        )
        for module in self.modules():
            if isinstance(module, nn.Embedding):
                nn.init.normal_(module.weight, std=0.3 if module is self.token_embedding else 0.1)

    def tensor(self, array: np.ndarray) -> Tensor:
        return torch.as_tensor(array, device=self.base.device)

    def ridges(self, events: int) -> dict[Tensor, float]:
        """The parameters with a normal prior in place of weight decay, and its precision for each event."""
        precisions = {
            self.pairs: PAIR_PRECISION * DIRECT_GAIN**2,
            self.own: OWN_PRECISION * DIRECT_GAIN**2,
            self.shared: SHARED_PRECISION * SHARED_GAIN**2,
            self.regression: SLOPE_PRECISION * SCORE_GAIN**2,
            self.tokens.bias: SHARED_PRECISION,
        }
        return {parameter: precision / events for parameter, precision in precisions.items()}

    def direct_weights(self) -> Tensor:
        shared = self.shared.index_select(2, self.family) * SHARED_GAIN
        own = self.again + shared[0] + shared[1] * self.rarity + self.own * DIRECT_GAIN
        return torch.cat([self.fixed, own.flatten(), self.pairs * DIRECT_GAIN])

    @torch.no_grad()
    def shift(self, first: Tensor, again: Tensor, scores: Tensor) -> None:
        """Add to each item's logit until the subject has it, to its logit after, and to each measure."""
        several = self.membership.sum(dim=0) > 1
        self.tokens.bias.add_(first[: len(self.base)])
        self.families.bias.add_(first[len(self.base) :] * several)
        self.own[0].add_((again - first) / DIRECT_GAIN)
        self.intercepts[:-1].add_(scores)

    def predict(
        self,
        inputs: Inputs,
        sums: tuple[Tensor, Tensor],
        remember: Callable[[Tensor], Tensor],
        noise: torch.Generator | None = None,
    ) -> tuple[Tensor, NextToken]:
        """The state [steps, hidden] that the heads read, and the next token. `remember` runs the LSTM."""
        direct, (families, bags) = sums[0], sums[1].tensor_split([self.membership.shape[1]], dim=1)
        bags = (bags.view(len(bags), BAGS, -1) * self.tensor(inputs.bag_sizes).rsqrt()[:, :, None]).flatten(1)
        if noise and (share := self.config.sizes.dropout):
            # torch's own dropout draws from one generator for all threads, so runs would not repeat.
            kept = torch.rand(bags.shape, generator=noise, device=bags.device).add_(1 - share).floor_()
            bags = bags * kept.div_(1 - share)
        scores = self.tensor(inputs.scores * np.float32(SCORE_GAIN / SCORE_UNIT))
        read = self.inputs(torch.cat([bags, self.tensor(inputs.numbers), scores], dim=1)).relu().float()
        # Under autocast cuDNN runs an LSTM in float16, where unscaled gradients underflow.
        with torch.autocast(read.device.type, enabled=False):
            state = read + remember(read)
            # One product adds the state's, the family's and the intercept's part: these arrays are large.
            terms = [state, families + self.families(state), torch.ones_like(state[:, :1])]
            weights = [self.tokens.weight, self.membership, (self.tokens.bias + self.base)[:, None]]
            terms.append(self.tensor(inputs.urgency[:, None]))
            weights.append(self.sided[:, None])
            logits = direct.addmm_(torch.cat(terms, dim=1), torch.cat(weights, dim=1).T)
        return state, NextToken(logits, self.tensor(inputs.opening))

    def attributes(
        self,
        state: Tensor,
        scores: Array,
        token: Ints,
        traits: Ints,
        earlier: Events,
        groups_of: Callable[[int], Ints],
        choose: Choose,
    ) -> None:
        """Run the heads in a chain, each given the classes chosen before it.

        `earlier` is [events, LAGS, attributes], and `groups_of` gives the events' groups for one attribute.
        """
        encoder, tensor = self.config.encoder, self.tensor
        tokens, scores = tensor(token), scores.astype(np.float32) / SCORE_UNIT
        so_far = self.token_embedding(tokens)
        for place, (attribute, head) in enumerate(zip(encoder.attributes, self.heads, strict=True)):
            groups = groups_of(place)
            if not len(rows := np.flatnonzero(attribute.varies[groups])):
                continue
            assert isinstance(head, AttributeHead)
            at, groups, mean = tensor(rows), groups[rows], state.new_zeros(len(rows), 1, dtype=torch.float32)
            if attribute.digit.ordered:
                measure = encoder.measures[place][groups]
                own = tensor(measure % len(self.regression))
                slopes = self.regression.index_select(0, own) * SCORE_GAIN
                mean = (slopes * tensor(scores[rows])).sum(dim=1, keepdim=True) + self.intercepts[own, None]
            recalled = Recalled(
                tensor(earlier.digits[rows, :, place]),
                tensor(earlier.groups[rows, :, place] == groups[:, None]),
            )
            inputs = torch.cat([state.index_select(0, at), so_far.index_select(0, at)], dim=1)
            classes = choose(
                place, rows, head(inputs, tokens[at], tensor(groups), tensor(traits[rows]), recalled, mean)
            )
            so_far = so_far.index_add(0, at, head.embed(tensor(groups), tensor(classes)))
            if attribute.digit.ordered:
                known = (measure >= 0) & (classes > 0)
                scores[rows[known], measure[known]] = attribute.scores[groups, classes][known]

    def weights(self) -> dict[str, Array]:
        return {name: tensor.cpu().numpy().copy() for name, tensor in self.state_dict().items()}

    @classmethod
    def restored(cls, config: NetworkConfig, weights: Mapping[str, Array]) -> Self:
        network = cls(config)
        network.load_state_dict({name: torch.from_numpy(np.array(array)) for name, array in weights.items()})
        return network


def padded(rows: int) -> int:
    """Up to an eighth more. torch compiles its LSTM for each shape that it meets, so there should be few."""
    step = max(8, 2 ** rows.bit_length() // 16)
    return -(-rows // step) * step


@contextmanager
def threads(count: int) -> Iterator[None]:
    """Limit torch in this thread. Threads that start meanwhile inherit the limit."""
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    torch.set_flush_denormal(True)  # Ruled-out classes give tiny numbers, on which processors crawl.
    try:
        yield
    finally:
        torch.set_num_threads(before)
        torch.set_flush_denormal(False)
