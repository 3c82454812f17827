"""Where a subject stands before an event, and what may happen next.

Training works this out for whole histories at once; sampling keeps it up event by event.
"""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Self

import numpy as np

from cohortsmith.columns.arrays import Array, Floats, Ints
from cohortsmith.columns.encodings import Encodings
from cohortsmith.columns.variables import Numeric
from cohortsmith.model.histories import Histories
from cohortsmith.model.lstm.rules import ALMOST_NEVER, NEVER, UNHEARD_OF, Rules
from cohortsmith.model.lstm.timing import Span
from cohortsmith.model.milestones import AFTER_INDEX, BY_INDEX, FREE, promises
from cohortsmith.model.plans import FIRST, LAST, Plans


@dataclass(frozen=True)
class Situation:
    """One entry for each event about to happen."""

    rules: Rules
    promises: Array
    """[events, labels]"""
    first: Floats
    last: Floats
    length: Ints
    """The budget of events."""
    first_label: Ints
    last_label: Ints
    position: Ints
    now: Floats
    previous: Ints
    """The label before, or the number of labels at the start."""
    ties: Ints
    """Events so far at `now`."""
    visit_end: Floats
    """Of the latest visit that has one; NaN before."""
    counts: Array
    """[events, labels]"""
    latest: Floats
    """[events, labels]: when each last occurred; NaN if never."""

    @classmethod
    def at_start(cls, rules: Rules, plans: Plans) -> Self:
        count, labels = plans.count, len(rules.most)
        return cls(
            rules=rules,
            promises=promises(plans, labels),
            first=plans.values[FIRST],
            last=plans.values[LAST],
            length=plans.length,
            first_label=plans.first_label,
            last_label=plans.last_label,
            position=np.zeros(count, dtype=np.int64),
            now=plans.values[FIRST],
            previous=np.full(count, labels),
            ties=np.zeros(count, dtype=np.int64),
            visit_end=np.full(count, np.nan),
            counts=np.zeros((count, labels), dtype=np.int32),
            latest=np.full((count, labels), np.nan),
        )

    @classmethod
    def throughout(cls, rules: Rules, plans: Plans, histories: Histories, visit_ends: Floats) -> Self:
        labels = len(rules.most)
        time, start, end = histories.time, histories.starts[histories.owner], histories.ends[histories.owner]
        index = np.arange(len(histories), dtype=np.int32)

        def before(marked: np.ndarray, values: Floats) -> Floats:
            """[events, kinds]: the value at the subject's latest earlier event of each kind."""
            found = histories.previous(np.maximum.accumulate(np.where(marked, index[:, None], -1)), -1)
            return np.where(found >= start[:, None], values[found], np.nan)

        marked = histories.label[:, None] == np.arange(labels)
        so_far = np.cumsum(marked, axis=0, dtype=np.int32) - marked
        now = histories.now
        since_move = index - np.maximum.accumulate(np.where((time != now) | (index == start), index, 0))
        return cls(
            rules=rules,
            promises=promises(plans, labels)[histories.owner],
            first=time[start],
            last=time[end],
            length=rules.budget(end - start + 1, histories.subject),
            first_label=histories.label[start],
            last_label=histories.label[end],
            position=histories.position,
            now=now,
            previous=histories.previous(histories.label, labels),
            ties=histories.previous(since_move + 1, 0),
            visit_end=before(np.isfinite(visit_ends)[:, None], visit_ends)[:, 0],
            counts=so_far - so_far[start],
            latest=before(marked, time),
        )

    def __getitem__(self, rows: Ints) -> "Situation":
        return Situation(self.rules, *(getattr(self, field.name)[rows] for field in fields(self)[1:]))

    def after(self, label: Ints, time: Floats, visit_ends: Floats) -> "Situation":
        """Each subject's next situation, which takes over this one's counts."""
        rows = np.arange(len(label))
        self.counts[rows, label] += 1
        self.latest[rows, label] = time
        return replace(
            self,
            position=self.position + 1,
            now=time,
            previous=label,
            ties=np.where(time == self.now, self.ties, 0) + 1,
            visit_end=np.where(np.isnan(visit_ends), self.visit_end, visit_ends),
        )

    @property
    def left(self) -> Ints:
        """What is left of the budget, this event included."""
        return self.length - self.position

    @cached_property
    def debts(self) -> tuple[Array, Array]:
        """[events, labels]: the promises still to keep, by the index and after it, while there is time to."""
        timing, now = self.rules.timing, self.now[:, None]
        in_range = now <= timing.high
        early = (self.promises & BY_INDEX > 0) & (self.counts == 0) & (now <= timing.index)
        return early & in_range, (self.promises & AFTER_INDEX > 0) & ~(self.latest > timing.index) & in_range

    @cached_property
    def spare(self) -> Ints:
        """Events to come that are neither promised nor the last."""
        return self.left - 1 - sum(debts.sum(axis=1) for debts in self.debts)

    @cached_property
    def due(self) -> Floats:
        """The time by which the next promise must be kept."""
        timing, (early, late) = self.rules.timing, self.debts
        due = np.minimum(np.where(early | late, timing.high, np.inf).min(axis=1), self.last)
        return np.where(early.any(axis=1), np.minimum(due, timing.index), due)

    @cached_property
    def owed(self) -> Array:
        """[events, labels]: the promises that come first."""
        return np.where(self.debts[0].any(axis=1, keepdims=True), *self.debts)

    @cached_property
    def urgency(self) -> Floats:
        """The log chance of keeping a promise now, were it as likely at each event until it is due."""
        share = (self.due - self.now) / np.maximum(self.last - self.now, 1e-9)
        return -np.log(np.maximum(share * (self.left - 2), 0) + 0.3)

    @cached_property
    def last_chance(self) -> Floats:
        """[events, labels]: the latest time that leaves a tick for each later event that needs one."""
        room = self.rules.room
        owing = (self.debts[0] | self.debts[1]) * room
        needed = owing @ np.ones(len(room)) + room[self.last_label] * (self.left > 1)
        return np.maximum((self.last - needed)[:, None] + owing, self.now[:, None])

    @cached_property
    def windows(self) -> tuple[Floats, Floats]:
        """[events, labels]: from and to when each label may come next without breaking a promise."""
        rules, timing, (owed_early, owed_late) = self.rules, self.rules.timing, self.debts
        reserved = self.last_label[:, None] == np.arange(len(rules.most))
        extra = (self.spare > 0)[:, None] & (self.counts + reserved + owed_late < rules.most) & ~rules.final
        early = owed_early | (extra & (self.promises & (BY_INDEX | FREE) > 0))
        late = owed_late | (extra & (self.promises & (AFTER_INDEX | FREE) > 0))
        end = np.minimum(np.minimum(self.due, self.now + timing.longest)[:, None], timing.high)
        end = np.minimum(end, self.last_chance)
        start = timing.next_ticks(self.now)
        start = np.where(early | timing.instant, start, np.maximum(start, timing.past_index))
        return start, np.where(late, end, np.where(early, np.minimum(end, timing.index), -np.inf))

    def label_offsets(self) -> Array:
        """[events, labels and then closing]: the prior, with what the rules forbid ruled out."""
        start, end = self.windows
        prior = self.rules.label_prior[self.previous]
        pressing = np.where((self.now < self.rules.timing.index)[:, None], self.debts[0], self.owed)
        pressing &= prior > UNHEARD_OF  # It must still be able to follow the previous label.
        prior = np.where(pressing, np.maximum(prior, self.urgency[:, None].astype(np.float32)), prior)
        opening = np.flatnonzero((self.position == 0) & (self.first_label >= 0))
        prior[opening, self.first_label[opening]] = -2 * ALMOST_NEVER  # As planned, unless a rule forbids it.
        # A label that never shares its time with the one before needs a later tick, unless promised.
        cramped = self.rules.apart[self.previous] & (self.last_chance <= self.now[:, None])
        cramped &= ~self.owed & ((self.position > 0) & (self.last > self.first))[:, None]
        prior = np.where((start <= end) & ~cramped, prior, np.float32(NEVER))
        return np.column_stack([prior, self._closing_offset(cornered=prior.max(axis=1) <= UNHEARD_OF)])

    def _closing_offset(self, cornered: Array) -> Array:
        """A history may close once its promises are kept: near the end of its budget, or with no way on."""
        rules, length = self.rules, self.position + 1
        allowed = (cornered | (self.left - 1 <= rules.slack(length))) & (self.spare == self.left - 1)
        allowed &= (length >= rules.lengths[0]) & (self.last - self.now <= rules.timing.longest)
        # How well the last label follows the previous one, and the chance that the slack ends just here.
        fit = rules.label_prior[self.previous, self.last_label] - rules.label_shares[self.last_label]
        offset = np.maximum(fit, UNHEARD_OF) - np.log(np.maximum(self.left - 1, 1), dtype=np.float32)
        return np.where(allowed, offset, np.float32(NEVER))

    def span(self, label: Ints) -> Span:
        rows = np.arange(len(label))
        start, end = (bounds[rows, label] for bounds in self.windows)
        return self.rules.timing.span(
            label, start, np.maximum(end, start), self.last, self.left, self.latest[rows, label]
        )


def visit_ends(encodings: Encodings, label: Ints, time: Floats, classes: Mapping[str, Ints]) -> Floats:
    """About when each event's visit ends; NaN for events that open none."""
    ends = np.full(len(label), np.nan)
    bounding = {link.until for link in encodings.links.values()}
    for variable in encodings.attributes:
        if variable.slot in bounding and isinstance(variable, Numeric):
            stay = variable.scales.decode(
                classes[variable.slot], variable.groups(label, classes), np.full(len(label), 0.5)
            )
            ends = np.fmax(ends, time + stay)
    return ends
