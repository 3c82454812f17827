"""The part of a plan that outlines a history: read from real ones, as columns with their variables."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa
from upath import UPath

from cohortsmith.columns.arrays import Floats, Ints
from cohortsmith.columns.encodings import Encodings
from cohortsmith.columns.scales import Scales
from cohortsmith.columns.variables import Categorical, Numeric, Offset, Variable
from cohortsmith.columns.vocabulary import Vocabulary
from cohortsmith.model.histories import Histories
from cohortsmith.model.milestones import SIDES, index_time, milestone_labels, sides_of, slot_of
from cohortsmith.model.plans import FIRST, FIRST_LABEL, LAST, LAST_LABEL, LENGTH
from cohortsmith.storage.delta import read_file
from cohortsmith.study import SUBJECTS

BINS = 96


def outline_columns(shards: list[UPath], subjects: Ints, encodings: Encodings) -> dict[str, pa.Array]:
    """A single event is a last one, and not a first."""
    first_label, last_label, length = np.zeros((3, len(subjects)), dtype=np.int64)
    first, last = np.full((2, len(subjects)), np.nan)
    sides = np.zeros((len(subjects), len(encodings.labels)), dtype=np.int8)
    for shard in shards:
        histories = Histories.from_arrow(read_file(shard, ["subject", "label", "time"]))
        starts, ends = histories.starts, histories.ends
        rows = np.searchsorted(subjects, histories.subject[starts])
        first_label[rows], last_label[rows] = histories.label[starts] + 1, histories.label[ends] + 1
        first[rows] = histories.time[starts]
        last[rows] = histories.time[ends]
        length[rows] = histories.lengths
        sides[rows] = sides_of(histories, sides.shape[1], index_time(encodings))
    return {
        FIRST_LABEL: _labels(encodings).decode(first_label * (length > 1)),
        LAST_LABEL: _labels(encodings).decode(last_label),
        FIRST: pa.array(np.where(length > 1, first, np.nan)),
        LAST: pa.array(last),
        LENGTH: pa.array(np.where(length > 0, length, np.nan)),
    } | {
        slot_of(label): SIDES.decode(sides[:, label].astype(np.int64))
        for label in milestone_labels(encodings)
    }


def outline_variables(rows: pa.Table, encodings: Encodings, *, milestones: bool) -> list[Variable]:
    """In the order they are drawn. Empty when too few subjects have events for any to be safe."""
    dates = [field.slot for field in encodings.layout.baseline if field.role == "date"]
    bases = {slot: rows[slot].to_numpy() for slot in dates if encodings.layout.clock == "calendar"}
    last = _easiest(LAST, rows, bases, encodings)
    first = _easiest(FIRST, rows, bases | {LAST: rows[LAST].to_numpy()}, encodings)
    length = Numeric(table=SUBJECTS, slot=LENGTH, scales=_scales(rows[LENGTH].to_numpy(), rows, encodings))
    if min(last.size, length.size) == 1:
        return []

    def category(slot: str, vocabulary: Vocabulary) -> Categorical:
        return Categorical(table=SUBJECTS, slot=slot, vocabulary=vocabulary)

    ends = [category(slot, _labels(encodings)) for slot in (FIRST_LABEL, LAST_LABEL)]
    # Rarest first, which puts diagnoses before the routine care that follows from them.
    sides = [category(slot_of(label), SIDES) for label in milestone_labels(encodings)[::-1] if milestones]
    return [*ends, last, *sides, length, first]


def _labels(encodings: Encodings) -> Vocabulary:
    return Vocabulary(values=[None, *encodings.labels.names])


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
