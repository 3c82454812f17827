"""Which labels a history has, and on which side of time 0, as part of its plan.

Most analyses ask who had what before an index date, and what followed. The trees answer that directly,
and the LSTM then keeps their promises.
"""

import numpy as np

from cohortsmith.columns.arrays import Array, Ints
from cohortsmith.columns.encodings import Encodings
from cohortsmith.columns.vocabulary import Vocabulary
from cohortsmith.model.histories import Histories
from cohortsmith.model.plans import Plans

MOST_MILESTONES = 32
# A milestone's class is a sum of these. A label that is not one is free on both sides.
BY_INDEX, AFTER_INDEX, FREE = 1, 2, 4
SIDES = Vocabulary(values=[None, "by the index", "after the index", "both"])
PREFIX = "has "


def slot_of(label: int) -> str:
    return f"{PREFIX}{label}"


def milestone_labels(encodings: Encodings) -> Ints:
    """The commonest labels that have a time of their own."""
    return np.flatnonzero(~encodings.instant_labels)[:MOST_MILESTONES]


def index_time(encodings: Encodings) -> float:
    """Dates and ranks have no index, so all their events come after it."""
    return 0.0 if encodings.layout.clock == "number" else -np.inf


def sides_of(histories: Histories, labels: int, index: float) -> Array:
    """[histories, labels]. A last event does not count, since the plan gives it apart."""
    sides = np.zeros((len(histories.starts), labels), dtype=np.int8)
    side = np.where(histories.time <= index, BY_INDEX, AFTER_INDEX).astype(np.int8)
    side[histories.ends] = 0
    np.bitwise_or.at(sides, (histories.owner, histories.label), side)
    return sides


def promises(plans: Plans, labels: int) -> Array:
    """[subjects, labels]"""
    free = np.full(plans.count, FREE)
    return np.column_stack([plans.classes.get(slot_of(label), free) for label in range(labels)]).astype(
        np.int8
    )
