"""Real histories, replayed once into steps, and the network's loss on any of their windows."""

import numpy as np
import torch
from torch import Tensor

from cohortsmith.columns.arrays import Ints
from cohortsmith.model.histories import Histories, runs
from cohortsmith.model.sequence.constraints import NEVER
from cohortsmith.model.sequence.encoder import Encoder
from cohortsmith.model.sequence.network import Network, padded
from cohortsmith.model.sequence.outline import Outline
from cohortsmith.model.sequence.sums import Changes, running_sums
from cohortsmith.model.sequence.tokens import TOKEN

SHORTEST_PADDING = 8


def window_sizes(histories: Histories, window: int) -> Ints:
    """The steps in each window, without the cost of replaying them."""
    steps = histories.steps
    counts = -(-steps // window)
    return np.minimum(np.repeat(steps, counts) - runs(np.zeros_like(counts), counts) * window, window)


class Examples:
    def __init__(self, encoder: Encoder, histories: Histories, outline: Outline) -> None:
        histories = encoder.tokens.encode(histories)
        reading, self.token, _, moves, self.time, self.events = encoder.replay(histories, outline)
        self.inputs, self.starts = reading.inputs, np.flatnonzero(reading.inputs.fresh)
        self.sizes = np.diff(self.starts, append=len(self.token))
        self.timing = encoder.bins.describe(reading.window.take(moves), encoder.contexts.clocks.squash)
        self.is_event, self.is_move = self.token < len(encoder.tokens), np.zeros(len(self.token), dtype=bool)
        self.is_move[moves] = True
        self.place = np.where(self.is_event, np.cumsum(self.is_event), np.cumsum(self.is_move)) - 1
        """Each step's row among the events, or among the moves."""
        events, first = np.arange(len(histories)), histories.starts[histories.owner]
        self.recalled = encoder.recalled(
            encoder.memory(1), 0 * events, histories.classes[TOKEN], events, first
        )
        self.traits = outline.traits[histories.owner]

    def count_events(self, windows: Ints) -> int:
        return int(self.is_event[runs(self.starts[windows], self.sizes[windows])].sum())

    def loss(self, network: Network, windows: Ints, noise: torch.Generator | None = None) -> Tensor:
        """In nats, summed. What the constraints rule out is capped: nothing could be learnt from it."""
        losses = torch.cat(self.losses(network, windows, noise))
        return losses.clamp(max=-NEVER / 2).sum()

    def losses(self, network: Network, windows: Ints, noise: torch.Generator | None = None) -> list[Tensor]:
        """Of each token, each time, and each attribute's classes."""
        windows = windows[np.argsort(self.sizes[windows], kind="stable")]
        steps, tensor = runs(self.starts[windows], self.sizes[windows]), network.tensor
        inputs = self.inputs.take(steps)
        changes = Changes.of(inputs.changes, inputs.fresh, inputs.floor)
        sums = running_sums(network.layout, changes, network.direct_weights(), network.contexts)
        state, token = network.predict(
            inputs, sums, lambda read: _remembered(network, read, self.sizes[windows]), noise
        )
        losses = [token.loss(tensor(self.token[steps]))]

        rows = np.flatnonzero(self.is_move[steps])
        moves = self.place[steps[rows]]
        times = network.time(
            state.index_select(0, tensor(rows)), *(tensor(each[moves]) for each in self.timing)
        )
        losses.append(-times.gather(1, tensor(self.time[moves, None]))[:, 0])

        rows = np.flatnonzero(self.is_event[steps])
        events = self.place[steps[rows]]

        def choose(place: int, rows: Ints, probabilities: Tensor) -> Ints:
            classes = self.events.digits[events[rows], place]
            losses.append(-(probabilities.gather(1, tensor(classes[:, None]))[:, 0] + 1e-30).log())
            return classes

        network.attributes(
            state.index_select(0, tensor(rows)),
            inputs.scores[rows],
            self.token[steps[rows]],
            self.traits[events],
            self.events.at(self.recalled[events]),
            lambda place: self.events.groups[events, place],
            choose,
        )
        return losses


def _remembered(network: Network, inputs: Tensor, sizes: Ints) -> Tensor:
    """The LSTM's outputs, for windows of rising size laid end to end. Those of like size run together."""
    lengths = np.maximum(2 ** np.ceil(np.log2(sizes)).astype(np.int64), SHORTEST_PADDING)
    outputs, start = [], 0
    for length in np.unique(lengths):
        own = sizes[lengths == length]
        width = padded(len(own))
        cells = network.tensor(runs(np.zeros_like(own), own) * width + np.repeat(np.arange(len(own)), own))
        grid = inputs.new_zeros(length * width, inputs.shape[1]).index_copy(
            0, cells, inputs[start : (start := start + len(cells))]
        )
        outputs.append(network.lstm(grid.view(length, width, -1))[0].flatten(0, 1).index_select(0, cells))
    return torch.cat(outputs)
