"""Histories for given plans, drawn a step at a time for many subjects together."""

import numpy as np
import torch
from torch import Tensor, from_numpy
from torch.nn.functional import pad

from cohortsmith.columns.arrays import Array, Floats, Ints
from cohortsmith.model.histories import Histories, runs
from cohortsmith.model.plan.plans import Plans, planned_labels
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
LONGEST_REDRAWN = 300  # Steps. A longer history seldom misses its plan, and is slow to draw again.
UNUSED = -1  # The label of what is left of a budget when its history ends.


@torch.inference_mode()
def sample(network: Network, plans: Plans, rng: np.random.Generator) -> Histories:
    """Each event's `subject` is its plan's index."""
    outline = network.config.encoder.contexts.outliner.outline(plans, rng)
    order = np.argsort(-outline.events, kind="stable")[: np.count_nonzero(outline.events)]
    sampler = _Sampler(network, outline.take(order), _Debts(plans[order]), rng)
    while sampler.refill():
        sampler.step()
    drawn = sampler.drawn[sampler.drawn.label != UNUSED]
    subject = order[drawn.subject]
    return Histories(subject, drawn.label, drawn.time, drawn.classes)[np.argsort(subject, kind="stable")]


class _Debts:
    """[subjects, planned labels]: those that each plan asks for, and those that its history still lacks."""

    def __init__(self, plans: Plans) -> None:
        planned = planned_labels(plans.classes)
        self.label, self.side = np.array([each[1:] for each in planned], dtype=np.int64).reshape(-1, 2).T
        self.asked = (
            np.column_stack([np.empty((plans.count, 0)), *(plans.classes[p.slot] for p in planned)]) > 0
        )
        self.owed = self.asked.copy()

    def pay(self, subjects: Ints, label: Ints, time: Floats) -> None:
        self.owed[subjects] &= (label[:, None] != self.label) | (
            self.side == np.where(time > 0, -1, 1)[:, None]
        )


class _Sampler:
    """Each slot holds a history. When one ends, the next subject takes its slot."""

    def __init__(self, network: Network, outline: Outline, debts: _Debts, rng: np.random.Generator) -> None:
        self.network, self.encoder, self.outline, self.rng = network, network.config.encoder, outline, rng
        encoder, sizes, room = self.encoder, network.config.sizes, outline.budget + 2
        subject = np.repeat(np.arange(len(room)), room)
        classes: dict[str, Array] = {slot: np.zeros(len(subject), dtype=np.int32) for slot in encoder.slots}
        self.drawn = Histories(subject, np.full_like(subject, UNUSED), np.zeros(len(subject)), classes)
        self.events = Events(*np.zeros((2, len(subject), len(encoder.attributes)), dtype=np.int32))
        self.debts, self.tries = debts, np.zeros(len(room), dtype=np.int64)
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
        self.token[slots] = token = next_token.draw(self.rng).numpy()

        finished, events = reading.window.now >= reading.window.last, reading.subjects["events"]
        if len(rows := np.flatnonzero(token != end)):
            self.event[slots[rows]] = self.first_event[self.subject[slots[rows]]] + events[rows]
            self._attributes(slots[rows], state.index_select(0, from_numpy(rows)), inputs.scores[rows])
        if len(rows := np.flatnonzero((token == end) & finished)):
            self._finish(slots[rows], events[rows])
        if len(rows := np.flatnonzero((token == end) & ~finished)):
            self._move(slots[rows], state.index_select(0, from_numpy(rows)), reading.window.take(rows))

    def _move(self, slots: Ints, state: Tensor, window: TimeWindow) -> None:
        bins = self.encoder.bins
        timing = map(from_numpy, bins.describe(window, self.encoder.contexts.clocks.squash))
        classes = draw(self.network.time(state, *timing).exp(), self.rng).numpy()
        stop = self.encoder.contexts.clocks.next_stop(self.outline.origins[self.subject[slots]], window.now)
        self.time[slots] = np.minimum(bins.decode(window, classes, self.rng.random(len(slots))), stop)

    def _finish(self, slots: Ints, events: Ints) -> None:
        """A history that plainly misses its plan is drawn again. The plan stays, so none is favoured."""
        subject = self.subject[slots]
        planned = np.minimum(self.outline.events, self.outline.budget)[subject]
        missed = self.debts.owed[subject].any(axis=1) | (
            np.abs(np.log((events + 1) / (planned + 1))) > MISSED
        )
        short = planned + self.outline.occasions[subject] <= LONGEST_REDRAWN
        again = missed & short & (self.tries[subject] < RETRIES)
        self.subject[slots[~again]], slots, subject = -1, slots[again], subject[again]
        self.drawn.label[runs(self.first_event[subject], events[again])] = UNUSED
        self.token[slots], self.time[slots] = START, self.outline.first[subject]
        self.debts.owed[subject], self.tries[subject] = self.debts.asked[subject], self.tries[subject] + 1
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
        self.debts.pay(subject, label, self.time[slots])
        for slot, column in self.drawn.classes.items():
            column[events] = classes[slot]
