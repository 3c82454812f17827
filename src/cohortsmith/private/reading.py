"""Real records in the model's terms. These run only inside the curator's tallies."""

from collections.abc import Iterator, Sequence

import numpy as np

from cohortsmith.columns.arrays import Ints
from cohortsmith.columns.labels import Labels
from cohortsmith.columns.variables import Variable, encode
from cohortsmith.model.plan.plans import ENDING
from cohortsmith.private.attributes import Events
from cohortsmith.private.clipping import Cells
from cohortsmith.private.facts import LABEL, rows_of
from cohortsmith.private.generator import Endings, PrivateGenerator
from cohortsmith.private.records import Records
from cohortsmith.private.walks import Walks
from cohortsmith.study import SUBJECTS

MOST_SUBJECTS = 16  # Of a person, in the count of subjects.


def people(records: Records, most: int) -> Cells:
    """By their number of subjects."""
    sizes = np.bincount(records.person)
    return Cells.at(np.arange(len(sizes)), (most,), np.minimum(sizes, most) - 1)


def closing(records: Records, labels: Labels) -> Cells:
    """By label: the subjects who have it only once, at their last time, and its other holders."""
    label, timeline = labels.encode(records.events[LABEL]), records.timeline
    held, first, counts = np.unique(
        (records.subject * len(labels) + label)[label >= 0], return_index=True, return_counts=True
    )
    early = (timeline.time < timeline.time[timeline.ends][timeline.owner])[label >= 0][first]
    subject, label = np.divmod(held, max(len(labels), 1))
    return Cells.at(records.person[subject], (len(labels) + 1, 2), label, 1 * (early | (counts > 1)))


def endings(records: Records, labels: Labels, known: Endings) -> Ints:
    label, classes = labels.encode(records.events[LABEL]), np.zeros(len(records.baseline), dtype=np.int64)
    for place, own in enumerate(known.declared, 1):
        classes[records.subject[label == own]] = place << len(known.found)
    for place, own in enumerate(known.found):
        classes[records.subject[label == own]] |= 1 << place
    return classes + (np.bincount(records.subject, minlength=len(classes)) > 0)


def disorders(records: Records, dates: Sequence[str]) -> Cells:
    """For each pair of dates: the subjects whose first is later than their second."""
    rows = rows_of(records, SUBJECTS)[0]
    values = np.array([rows[slot].to_numpy() for slot in dates]).T
    subject, one, other = np.nonzero(values[:, :, None] > values[:, None])
    return Cells.at(records.person[subject], (len(dates), len(dates)), one, other)


def levels(
    records: Records, steps: Sequence[tuple[Variable, Ints]], labels: Labels, known: Endings | None
) -> Ints:
    """[variables, subjects], from each variable's levels by class."""
    rows, subject = rows_of(records, SUBJECTS)
    classes = encode([variable for variable, _ in steps if variable.slot != ENDING], rows, 0 * subject)
    classes |= {ENDING: endings(records, labels, known)} if known else {}
    return np.array([pooling[classes[variable.slot]] for variable, pooling in steps])


def history_tables(records: Records, generator: PrivateGenerator) -> Iterator[tuple[str, Cells]]:
    chain, tokens, labels = generator.chain, generator.tokens, generator.encodings.labels
    assert chain and tokens and generator.endings
    label = labels.encode(records.events[LABEL])
    rows, subject, label = records.events.filter(label >= 0), records.subject[label >= 0], label[label >= 0]
    classes = encode([own.variable for own in tokens.columns], rows, label)
    token, tick = tokens.encode(label, classes), chain.ticks(rows["time"].to_numpy())
    opens = (np.diff(subject, prepend=-1) != 0) | (np.diff(tick, prepend=0) != 0)
    steps = [(step.column.variable, step.levels) for step in generator.planner.steps]
    contexts = generator.contexts(levels(records, steps, labels, generator.endings))
    closes, occasion = endings(records, labels, generator.endings) > 1, np.cumsum(opens) - 1
    walks = Walks(
        records.person, contexts, closes, subject[opens], tick[opens], occasion[token >= 0], token[token >= 0]
    )
    yield from walks.tables(chain.shape)
    yield "attributes", Events(tokens, subject, label, token).cells(records.person, classes)
