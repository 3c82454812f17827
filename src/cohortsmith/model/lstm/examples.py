"""Real histories as the tensors that the network learns from, and its loss on a batch of them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, pad

from cohortsmith.columns.arrays import Array, Ints
from cohortsmith.columns.variables import Variable
from cohortsmith.model.histories import Histories, runs
from cohortsmith.model.lstm.blueprint import Blueprint
from cohortsmith.model.lstm.clock import Opening
from cohortsmith.model.lstm.features import features, span_features
from cohortsmith.model.lstm.heads import RECALLED, Recalled
from cohortsmith.model.lstm.network import Network, State
from cohortsmith.model.lstm.rules import NEVER
from cohortsmith.model.lstm.situation import Situation, visit_ends
from cohortsmith.model.plans import Plans


@dataclass(frozen=True)
class Window:
    """The same stretch of positions in some histories, longest history first."""

    histories: Ints
    start: int
    sizes: Ints
    """Events of each history in the stretch."""

    def __len__(self) -> int:
        return int(self.sizes.sum())

    def __getitem__(self, histories: slice) -> "Window":
        return Window(self.histories[histories], self.start, self.sizes[histories])


@dataclass(frozen=True)
class _Chain:
    """The events that have one chain of attributes, as rows."""

    row_of: Ints
    """By event; -1 for other events."""
    earlier: Tensor
    """How many rows the subject has before each."""
    age: Tensor
    classes: dict[str, Tensor]
    groups: dict[str, Tensor]

    @cached_property
    def recent(self) -> dict[str, list[Tensor]]:
        """Views [rows, RECALLED] of the classes and groups before each row, oldest first."""
        pairs = {slot: (classes, self.groups[slot]) for slot, classes in self.classes.items()}
        return {
            slot: [pad(own, (RECALLED, 0)).unfold(0, RECALLED, 1) for own in pair]
            for slot, pair in pairs.items()
        }


class Examples:
    def __init__(
        self, blueprint: Blueprint, histories: Histories, plans: Plans, device: torch.device
    ) -> None:
        self.device, self.starts = device, histories.starts
        rules, timing, label = blueprint.rules, blueprint.rules.timing, histories.label
        ends = visit_ends(blueprint.encodings, label, histories.time, histories.classes)
        at = Situation.throughout(rules, plans, histories, ends)
        span, offsets = at.span(label), at.label_offsets()
        sojourn, shares = timing.sojourn(span, histories.time), timing.shares(span, histories.time)
        choice = label.copy()
        choice[histories.ends] = len(rules.most)  # To close.
        self.choice = self._tensor(choice)
        # A spent budget leaves no choice, and the plan gives both ends' times. Trimming forbids a few events.
        self.label_drawn = (at.left > 1) & (offsets[np.arange(len(label)), choice] > NEVER / 2)
        self.time_drawn = histories.inner & (span.latest > span.earliest)
        self.later = (sojourn > 0) & (shares > 1e-30).any(axis=1)
        self.span = self._tensor(span_features(at, span))
        self.opening = Opening.of(span, timing.opening(span), device)
        self.bins = self._tensor(timing.bins(span, histories.time))
        self.log_shares = self._tensor(shares.astype(np.float32)).log().clamp(min=NEVER)
        self.plan_classes, self.plan_numbers = map(self._tensor, blueprint.describe(plans))
        self.features, self.offsets = self._tensor(features(at)), self._tensor(offsets)
        self.previous, self.label, self.sojourn = map(self._tensor, (at.previous, label, sojourn))
        self.chains = [
            self._chain(blueprint, histories, own[label], variables) for own, variables in blueprint.chains
        ]

    def loss(
        self, network: Network, window: Window, carried: State | None, noise: torch.Generator | None = None
    ) -> tuple[Tensor, State]:
        """The summed negative log-likelihood of a window's events, and the LSTM's state after it.

        There is dropout only with a source of `noise`.
        """
        # A later window brings each history's event before it too, as the first input.
        lead, count = int(window.start > 0), len(window.sizes)
        sizes = window.sizes + lead
        events = runs(self.starts[window.histories] + window.start - lead, sizes)
        step, history = runs(np.zeros(count, dtype=np.int64), sizes), np.repeat(np.arange(count), sizes)

        embedded, reached = self._embed(network, events)  # [events, embedding]
        previous = pad(embedded, (0, 0, 1, -1)) * self._tensor(step > 0)[:, None]
        subjects = self._tensor(window.histories)
        plan = network.dropped(network.plan(self.plan_classes[subjects], self.plan_numbers[subjects]), noise)
        plan, told = _rows(plan, self._tensor(history)), _rows(self.features, self._tensor(events))
        inputs = network.read(plan, told, previous)  # [events, hidden]

        cell, shape = self._tensor(step * count + history), (int(sizes[0]), count, inputs.shape[1])
        padded = inputs.new_zeros(shape).flatten(0, 1).index_copy(0, cell, inputs).view(shape)
        outputs, after = network.lstm(padded[lead:], carried)
        outputs = _rows(outputs.flatten(0, 1), (cell - lead * count).clamp(min=0))
        state = network.dropped(outputs, noise) + inputs

        inside = step >= lead
        loss = self._label_and_sojourn_loss(network, state, events, inside)
        for chain, own, sums in reached:
            kept = self._tensor(np.flatnonzero(inside[own]))
            place, rows = self._tensor(own)[kept], self._tensor(chain.row_of[events[own]])[kept]
            so_far = [_rows(total, kept) for total in sums]
            loss = loss + self._attribute_loss(network, chain, rows, _rows(state, place), so_far)
        return loss, after

    def _chain(
        self, blueprint: Blueprint, histories: Histories, own: Array, variables: list[Variable]
    ) -> _Chain:
        rows = histories[own]
        back = np.maximum(np.arange(len(rows))[:, None] - np.arange(1, RECALLED + 1), 0)
        known = np.arange(RECALLED) < rows.position[:, None]
        return _Chain(
            row_of=np.where(own, np.cumsum(own) - 1, -1),
            earlier=self._tensor(rows.position),
            age=self._tensor(blueprint.rules.timing.squash(rows.time[:, None] - rows.time[back]) * known),
            classes={v.slot: self._tensor(rows.classes[v.slot].astype(np.int64)) for v in variables},
            groups={
                v.slot: self._tensor(blueprint.group_indices(v, rows.label, rows.classes)) for v in variables
            },
        )

    def _embed(
        self, network: Network, events: Ints
    ) -> tuple[Tensor, list[tuple[_Chain, Ints, list[Tensor]]]]:
        """Each event's whole sum; and for each chain, its events and their sums before each attribute."""
        index, reached = self._tensor(events), []
        embedded = network.label(self.label[index]) + network.sojourn(self.sojourn[index])
        for chain in self.chains:
            if len(own := np.flatnonzero(chain.row_of[events] >= 0)):
                place, rows = self._tensor(own), self._tensor(chain.row_of[events[own]])
                sums = [_rows(embedded, place)]
                for slot, classes in chain.classes.items():
                    sums.append(sums[-1] + network.attribute(slot, chain.groups[slot][rows], classes[rows]))
                embedded = embedded.index_copy(0, place, sums.pop())
                reached.append((chain, own, sums))
        return embedded, reached

    def _label_and_sojourn_loss(self, network: Network, state: Tensor, events: Ints, inside: Array) -> Tensor:
        place, index = self._where(self.label_drawn, events, inside)
        logits = network.which(_rows(state, place), _rows(self.features, index), _rows(self.offsets, index))
        loss = cross_entropy(logits, self.choice[index], reduction="sum")
        place, index = self._where(self.time_drawn, events, inside)
        hidden, logits = network.when(
            _rows(state, place), self.previous[index], self.label[index], self.span[index]
        )
        loss = loss + cross_entropy(logits, self.sojourn[index].clamp(max=1), reduction="sum")
        timed = events[self.time_drawn[events] & inside]
        place, index = self._where(self.later, timed, True)
        logits = network.clock.later(
            _rows(hidden, place), self.previous[index], self.label[index], self.opening[index]
        )
        # Any ruler may have placed the event, so their chances add.
        ways = logits.log_softmax(dim=1).gather(1, self.bins[index]) + self.log_shares[index]
        return loss - ways.logsumexp(dim=1).clamp(min=-100).sum()

    def _attribute_loss(
        self, network: Network, chain: _Chain, rows: Tensor, state: Tensor, sums: list[Tensor]
    ) -> Tensor:
        unknown = torch.arange(RECALLED, device=self.device) >= chain.earlier[rows, None]
        loss, age = state.new_zeros((), dtype=torch.float32), _rows(chain.age, rows)
        for (slot, classes), so_far in zip(chain.classes.items(), sums, strict=True):
            head, (earlier_classes, earlier_groups) = network.head(slot), chain.recent[slot]
            recalled = Recalled(
                earlier_classes[rows].flip(1), earlier_groups[rows].flip(1).masked_fill(unknown, -1), age
            )
            choices = head(torch.cat([state, so_far], dim=1), chain.groups[slot][rows], recalled)
            loss = loss + head.loss(choices, recalled, classes[rows])
        return loss

    def _where(self, drawn: Array, events: Ints, inside: Array | bool) -> tuple[Tensor, Tensor]:
        place = np.flatnonzero(drawn[events] & inside)
        return self._tensor(place), self._tensor(events[place])

    def _tensor(self, array: Array) -> Tensor:
        return torch.from_numpy(np.ascontiguousarray(array)).to(self.device, non_blocking=True)


def _rows(tensor: Tensor, index: Tensor) -> Tensor:
    """Quicker than indexing, forward and backward."""
    return tensor.index_select(0, index)
