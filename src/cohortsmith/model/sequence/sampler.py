"""Histories for given plans, drawn a step at a time for many subjects together."""

import numpy as np
import torch
from torch import Tensor, from_numpy
from torch.nn.functional import pad

from cohortsmith.columns.arrays import Array, Ints
from cohortsmith.model.histories import Histories, runs
from cohortsmith.model.plan.plans import MOST_SIDES, Plans
from cohortsmith.model.sequence.encoder import Events, Inputs
from cohortsmith.model.sequence.heads import draw
from cohortsmith.model.sequence.network import Network, padded
from cohortsmith.model.sequence.outline import Outline
from cohortsmith.model.sequence.state import START
from cohortsmith.model.sequence.sums import BAGS, Changes, carried_sums
from cohortsmith.model.sequence.timing import TimeWindow
from cohortsmith.model.sequence.tokens import MEMBER, TOKEN

MOST_SLOTS, SLOT_CELLS = 4096, 1_000_000  # More would outgrow the processor's cache.
RETRIES, MISSED = 2, 0.35  # The second is a log ratio of lengths.
LONG_HISTORY = 900  # Steps. A longer one runs on with few others beside it, which is slow.
URGE = 2.5  # Logits.
UNUSED = -1  # The label of what is left of a budget when its history ends.


@torch.inference_mode()
def sample(network: Network, plans: Plans, rng: np.random.Generator) -> Histories:
    """Each event's `subject` is its plan's index."""
    outline = network.config.encoder.contexts.outliner.outline(plans, rng)
    order = np.argsort(-outline.events, kind="stable")[: np.count_nonzero(outline.events)]
    sampler = _Sampler(network, outline.take(order), plans.labels[order], plans.sided, rng)
    while sampler.refill():
        sampler.step()
    drawn = sampler.drawn[sampler.drawn.label != UNUSED]
    subject = order[drawn.subject]
    return Histories(subject, drawn.label, drawn.time, drawn.classes)[np.argsort(subject, kind="stable")]


class _Sampler:
    """Each slot holds a history. When one ends, the next subject takes its slot."""

    def __init__(
        self, network: Network, outline: Outline, labels: Ints, sided: Ints, rng: np.random.Generator
    ) -> None:
        self.network, self.encoder, self.outline, self.rng = network, network.config.encoder, outline, rng
        encoder, sizes, room = self.encoder, network.config.sizes, outline.budget + 2
        subject = np.repeat(np.arange(len(room)), room)
        classes: dict[str, Array] = {slot: np.zeros(len(subject), dtype=np.int32) for slot in encoder.slots}
        self.drawn = Histories(subject, np.full_like(subject, UNUSED), np.zeros(len(subject)), classes)
        self.events = Events(*np.zeros((2, len(subject), len(encoder.attributes)), dtype=np.int32))
        self.labels, self.missing, self.tries = labels, labels.copy(), np.zeros_like(labels)
        self.sided = sided
        self.first_event, self.waiting = np.cumsum(room) - room, 0

        count = min(len(room), MOST_SLOTS, SLOT_CELLS // len(encoder.tokens))
        self.state, self.memory = encoder.state(count), encoder.memory(count)
        self.weights = network.direct_weights().numpy(), network.contexts.detach().numpy()
        self.sums = np.zeros((count, network.layout.width + BAGS * sizes.embedding), dtype=np.float32)
        self.cells = torch.zeros(2, sizes.layers, count, sizes.hidden)
        self.contexts = np.zeros((count, len(network.config.factors)), dtype=np.int32)
        # By slot: its subject or -1, and the step that it is about to take in.
        self.subject, self.token, self.event = np.full((3, count), -1)
        self.time = np.zeros(count)

    def refill(self) -> bool:
        """Whether any history is still open."""
        free = np.flatnonzero(self.subject < 0)[: len(self.first_event) - self.waiting]
        self.subject[free] = new = self.waiting + np.arange(len(free))
        self.token[free], self.time[free] = START, self.outline.first[new]
        self.waiting += len(free)
        return bool((self.subject >= 0).any())

    def step(self) -> None:
        network, encoder, slots = self.network, self.encoder, np.flatnonzero(self.subject >= 0)
        outline, token, end = self.outline.take(self.subject[slots]), self.token[slots], len(encoder.tokens)
        rows = np.flatnonzero((token != START) & (token != end))
        steps = encoder.steps(token, self.time[slots], rows, self.events.at(self.event[slots[rows]]))
        reading = encoder.read(self.state, slots, steps, outline, self.contexts[slots])
        inputs, self.contexts[slots] = reading.inputs, reading.contexts
        changes = Changes.of(inputs.changes, inputs.fresh, inputs.floor)
        sums = carried_sums(network.layout, changes, *self.weights, self.sums, slots)
        state, next_token = network.predict(inputs, sums, lambda read: self._remember(slots, inputs, read))
        self._urge(slots, next_token.logits)
        self.token[slots] = token = next_token.draw(self.rng).numpy()

        finished, events = reading.window.now >= reading.window.last, reading.subjects["events"]
        if len(rows := np.flatnonzero(token != end)):
            self.event[slots[rows]] = self.first_event[self.subject[slots[rows]]] + events[rows]
            self._attributes(slots[rows], state.index_select(0, from_numpy(rows)), inputs.scores[rows])
        if len(rows := np.flatnonzero((token == end) & finished)):
            self._finish(slots[rows], events[rows])
        if len(rows := np.flatnonzero((token == end) & ~finished)):
            self._move(slots[rows], state.index_select(0, from_numpy(rows)), reading.window.take(rows))

    def _urge(self, slots: Ints, logits: Tensor) -> None:
        """At each new try, a label that the plan asks for on this side of time 0 is likelier."""
        rows, label = np.flatnonzero(self.tries[self.subject[slots]]), self.encoder.tokens.label
        if len(self.sided) and len(rows):
            subject, after = self.subject[slots[rows], None], self.time[slots[rows], None] > 0
            owed = self.missing[subject] >> _bit(label, after) & np.isin(label, self.sided)
            logits[rows] += from_numpy(np.float32(URGE * self.tries[subject] * owed))

    def _move(self, slots: Ints, state: Tensor, window: TimeWindow) -> None:
        bins = self.encoder.bins
        timing = map(from_numpy, bins.describe(window, self.encoder.contexts.clocks.squash))
        classes = draw(self.network.time(state, *timing).exp(), self.rng).numpy()
        self.time[slots] = bins.decode(window, classes, self.rng.random(len(slots)))

    def _finish(self, slots: Ints, events: Ints) -> None:
        """A history that plainly misses its plan is drawn again. The plan stays, so none is favoured."""
        subject = self.subject[slots]
        planned = np.minimum(self.outline.events, self.outline.budget)[subject]
        missed = (self.missing[subject] != 0) | (np.abs(np.log((events + 1) / (planned + 1))) > MISSED)
        short = planned + self.outline.occasions[subject] <= LONG_HISTORY
        again = missed & short & (self.tries[subject] < RETRIES)
        self.subject[slots[~again]], slots, subject = -1, slots[again], subject[again]
        self.drawn.label[runs(self.first_event[subject], events[again])] = UNUSED
        self.token[slots], self.time[slots] = START, self.outline.first[subject]
        self.missing[subject], self.tries[subject] = self.labels[subject], self.tries[subject] + 1
        for memory in self.memory:
            memory[slots] = -1

    def _remember(self, slots: Ints, inputs: Inputs, read: Tensor) -> Tensor:
        at, spare = from_numpy(slots), (0, 0, 0, padded(len(slots)) - len(slots))
        hidden, cell = pad(
            self.cells.index_select(2, at) * from_numpy(np.float32(~inputs.fresh))[:, None], spare
        )
        outputs, cells = self.network.lstm(pad(read, spare)[None], (hidden, cell))
        self.cells.index_copy_(2, at, torch.stack(cells)[:, :, : len(slots)])
        return outputs[0, : len(slots)]

    def _attributes(self, slots: Ints, state: Tensor, scores: np.ndarray) -> None:
        token, events, subject = self.token[slots], self.event[slots], self.subject[slots]
        encoder, first = self.encoder, self.first_event[subject]
        earlier = self.events.at(encoder.recalled(self.memory, slots, token, events, first))
        classes = {slot: np.zeros_like(token) for slot in (*self.drawn.classes, MEMBER)} | {TOKEN: token}
        label, self.events.digits[events] = encoder.tokens.label[token], 0

        def put(place: int, rows: Ints | slice, digits: Ints) -> None:
            digit, old = encoder.attributes[place].digit, self.events.digits[events[rows], place]
            classes[digit.slot][rows] += (digits - old) * digit.unit
            self.events.digits[events[rows], place] = digits
            if digit.slot == MEMBER:
                label[:], codes = encoder.tokens.decode(token, classes[MEMBER])
                classes.update(codes)

        def groups_of(place: int) -> Ints:
            self.events.groups[events, place] = groups = encoder.attributes[place].groups(label, classes)
            put(place, slice(None), encoder.attributes[place].usual[groups])
            return groups

        def choose(place: int, rows: Ints, probabilities: Tensor) -> Ints:
            put(place, rows, digits := draw(probabilities, self.rng).numpy())
            return digits

        self.network.attributes(
            state, scores, token, self.outline.traits[subject], earlier, groups_of, choose
        )
        self.drawn.label[events], self.drawn.time[events] = label, self.time[slots]
        after = np.isin(label, self.sided) & (self.time[slots] > 0)
        self.missing[subject] &= ~(1 << _bit(label, after))
        for slot, column in self.drawn.classes.items():
            column[events] = classes[slot]


def _bit(label: Ints, after: np.ndarray) -> Ints:
    """Its place in `Plans.labels`."""
    return np.minimum(label, MOST_SIDES) + after * (MOST_SIDES + 1)
