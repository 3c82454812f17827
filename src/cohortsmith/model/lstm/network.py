"""The network: what it reads at each event, and the chain of heads that predicts the event."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor, nn

from cohortsmith.columns.arrays import Array
from cohortsmith.columns.variables import Numeric
from cohortsmith.model.lstm.blueprint import Blueprint
from cohortsmith.model.lstm.clock import ClockHead
from cohortsmith.model.lstm.features import SPAN_FEATURES, feature_count
from cohortsmith.model.lstm.heads import AttributeHead
from cohortsmith.model.lstm.labels import LabelHead

State = tuple[Tensor, Tensor]


class Network(nn.Module):
    """An event is a sum of embeddings: its label's, its sojourn's, then each attribute's in turn.

    Each head sees the sum so far, so a lab result fits its test. The LSTM reads the previous event's.
    """

    def __init__(self, blueprint: Blueprint) -> None:
        super().__init__()
        self.blueprint, rules, sizes = blueprint, blueprint.rules, blueprint.sizes
        hidden, width, labels = sizes.hidden, sizes.embedding, len(rules.most)
        self.plan_classes = nn.EmbeddingBag(blueprint.plan_classes, hidden, mode="sum")
        self.plan_numbers = nn.Linear(blueprint.plan_numbers, hidden)
        self.situation = nn.Linear(feature_count(labels), hidden)
        self.previous = nn.Linear(width, hidden, bias=False)
        self.lstm = nn.LSTM(hidden, hidden, sizes.layers)
        self.label, self.sojourn = nn.Embedding(labels, width), nn.Embedding(rules.timing.sojourns, width)
        self.which = LabelHead(hidden, labels)
        self.clock = ClockHead(hidden + width + SPAN_FEATURES, hidden, rules)
        self.heads, self.classes, self.slopes = nn.ModuleDict(), nn.ModuleDict(), nn.ModuleDict()
        for variable in blueprint.attributes:
            seen, ordered = rules.attributes[variable.slot], isinstance(variable, Numeric)
            self.heads[variable.slot] = AttributeHead(hidden + width, sizes, seen, ordered=ordered)
            self.classes[variable.slot] = nn.Embedding(variable.size, width)
            if ordered:
                self.slopes[variable.slot] = nn.Embedding(len(seen.groups), width)
        for module in self.modules():
            if isinstance(module, nn.Embedding | nn.EmbeddingBag):
                nn.init.normal_(module.weight, std=0.5 if module is self.label else 0.1)

    def plan(self, classes: Tensor, numbers: Tensor) -> Tensor:
        return self.plan_classes(classes) + self.plan_numbers(numbers)

    def dropped(self, units: Tensor, noise: torch.Generator | None) -> Tensor:
        """Dropout. torch's own draws from one generator for all threads, so runs would not repeat."""
        if not (noise and (share := self.blueprint.sizes.dropout)):
            return units
        return units * (torch.rand(units.shape, generator=noise, device=units.device) >= share).div(1 - share)

    def read(self, plan: Tensor, situation: Tensor, previous: Tensor) -> Tensor:
        """[events, hidden]: the LSTM's input, which the heads see too."""
        return (plan + self.situation(situation) + self.previous(previous)).relu()

    def attribute(self, slot: str, groups: Tensor, classes: Tensor) -> Tensor:
        """An attribute's part of the event's sum. A number adds its size, in its group's direction."""
        embedded = self.classes[slot](classes)
        if slot in self.slopes:
            embedded = embedded + self.slopes[slot](groups) * self.head(slot).score[groups, classes, None]
        return embedded

    def head(self, slot: str) -> AttributeHead:
        head = self.heads[slot]
        assert isinstance(head, AttributeHead)
        return head

    def when(self, state: Tensor, previous: Tensor, label: Tensor, span: Tensor) -> tuple[Tensor, Tensor]:
        return self.clock(torch.cat([state, self.label(label), span], dim=1), previous, label)

    def weights(self) -> dict[str, Array]:
        return {name: tensor.cpu().numpy().copy() for name, tensor in self.state_dict().items()}

    @classmethod
    def restored(cls, blueprint: Blueprint, weights: Mapping[str, Array]) -> "Network":
        network = cls(blueprint)
        network.load_state_dict({name: torch.from_numpy(np.array(array)) for name, array in weights.items()})
        return network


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
