"""The part of a plan that outlines a history: read from real ones, as columns with their variables."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pyarrow as pa
from upath import UPath

from cohortsmith.columns.arrays import Array, Floats, Ints
from cohortsmith.columns.encodings import Encodings
from cohortsmith.columns.scales import Scales
from cohortsmith.columns.variables import Categorical, Numeric, Offset, Variable
from cohortsmith.columns.vocabulary import Vocabulary
from cohortsmith.model.counts import crossed
from cohortsmith.model.histories import Histories
from cohortsmith.model.plan.plans import (
    AFTER,
    BEFORE,
    DENSITY,
    ENDING,
    FIRST,
    FIRST_ENDING,
    FIRST_LABEL,
    LAST,
    MOST_SHARES,
    MOST_SIDED,
    OCCASIONS,
    SHARE,
    Plans,
)
from cohortsmith.storage.delta import read_file
from cohortsmith.study import SUBJECTS

BINS = 96
LENGTH = "the length"
SHARES = Vocabulary(values=[None, "less", "more"])
FIRST_LABELS = Vocabulary(values=[None, *map(str, range(MOST_SHARES)), "another"])
FLAG = Vocabulary(values=[None, "yes"])
MANY_TIMES, INDEXED = 2.5, 0.05  # The second is the share of histories that start before time 0.


def outline_columns(shards: list[UPath], subjects: Ints, encodings: Encodings) -> dict[str, pa.Array]:
    """A single occasion has a last time, and no first."""
    ending, first_ending, first_label = np.zeros((3, len(subjects)), dtype=np.int64)
    first, last, length, occasions = np.full((4, len(subjects)), np.nan)
    rank = np.ones(len(encodings.labels), dtype=np.int64)
    rank[encodings.closing] = 2 + np.arange(len(encodings.closing))
    counts = np.zeros((min(len(encodings.labels), MOST_SHARES), len(subjects)), dtype=np.int32)
    sides = np.zeros((2, MOST_SIDED + 1, len(subjects)), dtype=np.int8)
    for shard in shards:
        if not len(histories := Histories.from_arrow(read_file(shard, ["subject", "label", "time"]))):
            continue
        starts, ranks = histories.starts, rank[histories.label]
        rows = np.searchsorted(subjects, histories.subject[starts])
        first_label[rows] = np.minimum(histories.label[starts], MOST_SHARES) + 1
        ending[rows] = np.maximum.reduceat(ranks, starts)
        first_ending[rows] = np.minimum.reduceat(np.where(ranks > 1, ranks, rank.max()), starts)
        first[rows], last[rows] = histories.time[starts], histories.time[histories.ends]
        length[rows], occasions[rows] = histories.lengths, np.add.reduceat(histories.opens * 1, starts)
        common = histories.label < len(counts)
        counts[:, rows] = crossed(histories.label[common], histories.owner[common], (len(counts), len(rows)))
        sides[(histories.time > 0) * 1, np.minimum(histories.label, MOST_SIDED), rows[histories.owner]] = 1
    labels = _shares(counts, length)
    # Most analyses with an index date ask who had what before it and after. The trees answer that directly.
    if encodings.layout.clock == "number" and (first < 0).mean() >= INDEXED:
        for label in range(min(len(rank), MOST_SIDED)):
            if rank[label] == 1 and f"{SHARE}{label}" not in labels:
                for kind, flags in zip((BEFORE, AFTER), sides[:, label], strict=True):
                    labels[f"{kind}{label}"] = FLAG.decode(flags.astype(np.int64))
    return labels | {
        FIRST_LABEL: FIRST_LABELS.decode(first_label),
        ENDING: _endings(encodings).decode(ending),
        FIRST_ENDING: _endings(encodings).decode(first_ending * (first_ending < ending)),
        FIRST: pa.array(np.where(occasions > 1, first, np.nan)),
        LAST: pa.array(last),
        OCCASIONS: pa.array(np.where(occasions > 1, occasions, np.nan)),
        DENSITY: pa.array(np.round(length / occasions, 4)),
        LENGTH: pa.array(length),
    }


def outline_variables(rows: pa.Table, encodings: Encodings) -> list[Variable]:
    """In the order they are drawn. Empty when too few subjects have events for any to be safe."""
    calendar = encodings.layout.clock == "calendar"
    bases = {slot: rows[slot].to_numpy() for slot in encodings.baseline_dates if calendar}
    last = _easiest(LAST, rows, bases, encodings)
    first = _easiest(FIRST, rows, bases | {LAST: rows[LAST].to_numpy()}, encodings)
    sizes = [
        Numeric(table=SUBJECTS, slot=slot, scales=_scales(rows[slot].to_numpy(), rows, encodings))
        for slot in (OCCASIONS, DENSITY)
    ]
    ending = Categorical(table=SUBJECTS, slot=ENDING, vocabulary=_endings(encodings))
    first_ending = ending.model_copy(update={"slot": FIRST_ENDING, "by": ENDING})
    before, after, mixes = (
        [
            Categorical(table=SUBJECTS, slot=slot, vocabulary=vocabulary)
            for slot in rows.column_names
            if slot.startswith(kind)
        ]
        for kind, vocabulary in ((BEFORE, FLAG), (AFTER, FLAG), (SHARE, SHARES))
    )
    # A history that starts from a baseline date starts with an exposure, on which its outcome is drawn.
    indexed = bool(first.offset and first.offset.base != LAST)
    exposure = [Categorical(table=SUBJECTS, slot=FIRST_LABEL, vocabulary=FIRST_LABELS)] * indexed
    # Causes come before effects, so that each step is a regression that an analyst would fit.
    variables: list[Variable] = [
        *before,
        *exposure,
        ending,
        first_ending,
        last,
        *after,
        first,
        *sizes,
        *mixes,
    ]
    return variables if last.size > 1 else []


def with_ends(plans: Plans, encodings: Encodings) -> Plans:
    """With a last time that its closing label can have, and a first time for every history."""
    last, label = plans.values[LAST].copy(), encodings.label_of_ending(plans.classes[ENDING])
    if len(rows := np.flatnonzero(np.isfinite(last) & encodings.times.has(label))):
        grid, bounds = encodings.times.grid(label[rows]), encodings.times.bounds(label[rows])
        last[rows] = np.clip(grid.at(grid.ceil(last[rows])), *bounds)
    return replace(plans, values=plans.values | {LAST: last, FIRST: np.fmin(plans.values[FIRST], last)})


def _shares(counts: Array, length: Floats) -> dict[str, pa.Array]:
    """Whether a label makes up none of a history, or less or more than usual. The rarest label is first.

    Only labels that come many times have one: the network would miss some that a plan asked for once.
    """
    columns = {}
    for label, count in reversed(list(enumerate(counts))):
        if len(counts) > 1 and count.sum() > MANY_TIMES * np.count_nonzero(count):
            usual = np.median((count / length)[count > 0])
            columns[f"{SHARE}{label}"] = SHARES.decode((count > 0) * 1 + (count / length > usual))
    return columns


def _endings(encodings: Encodings) -> Vocabulary:
    return Vocabulary(values=[None, "", *(encodings.labels.names[label] for label in encodings.closing)])


def _easiest(slot: str, rows: pa.Table, bases: Mapping[str, Floats], encodings: Encodings) -> Numeric:
    """A time as it is, or from whichever other one predicts it best, such as an enrolment date."""
    times = rows[slot].to_numpy()
    plain = _scales(times, rows, encodings, calendar=encodings.layout.clock == "calendar")
    ways = [Numeric(table=SUBJECTS, slot=slot, scales=plain)]
    for base, origins in bases.items():
        if plain.size > 1 and np.isfinite(origins[np.isfinite(times)]).all():
            offset = Offset(base=base, never_before=False, whole_days=False)
            gaps = _scales(np.round(times - origins, 9), rows, encodings)
            ways.append(Numeric(table=SUBJECTS, slot=slot, scales=gaps, offset=offset, limits=plain))
    return min(ways, key=lambda way: way.scales.bits() if way.size > 1 else np.inf)


def _scales(values: Floats, rows: pa.Table, encodings: Encodings, *, calendar: bool = False) -> Scales:
    known = np.flatnonzero(np.isfinite(values))
    if not len(known):
        return Scales.fit({}, BINS, encodings.min_subjects)
    people = encodings.layout.person_of(rows["subject"].to_numpy()[known])
    return Scales.of(values[known], people, BINS, encodings.min_subjects, calendar=calendar)
