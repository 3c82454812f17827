"""The training subjects: every plan in memory, and their histories in shards on disk."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow.compute as pc
from upath import UPath

from cohortsmith.columns.arrays import Ints
from cohortsmith.columns.encodings import Encodings
from cohortsmith.columns.variables import Numeric, Variable, encode, in_order
from cohortsmith.model.calendar import Calendar
from cohortsmith.model.histories import Histories
from cohortsmith.model.plan.outlines import LENGTH, outline_columns, outline_variables
from cohortsmith.model.plan.plans import FIRST, LAST, Plans
from cohortsmith.storage.delta import data_files, read_file, read_table
from cohortsmith.storage.prepared import Prepared
from cohortsmith.study import SUBJECTS
from cohortsmith.study.settings import ModelSettings


@dataclass(frozen=True)
class Corpus:
    encodings: Encodings
    subjects: Ints
    """Sorted."""
    variables: list[Variable]
    plans: Plans
    shards: list[UPath]
    """Empty when there are no histories to learn."""
    validation: float

    @classmethod
    def open(cls, prepared: Prepared, encodings: Encodings, settings: ModelSettings) -> Self:
        rows = read_table(prepared.baseline)
        rows = rows.filter(pc.invert(rows["holdout"])).sort_by("subject")
        first = [encodings.layout.tables[SUBJECTS].named(name).slot for name in settings.column_order]
        variables = in_order(encodings.variables_of(SUBJECTS), first)
        shards = data_files(prepared.histories) if len(encodings.times.groups) else []
        if shards:
            for name, column in outline_columns(shards, rows["subject"].to_numpy(), encodings).items():
                rows = rows.append_column(name, column)
            if settings.max_events:
                rows = rows.filter(pc.invert(pc.greater(rows[LENGTH], settings.max_events)))
            outline = outline_variables(rows, encodings)
            variables, shards = variables + outline, shards if outline else []
        subjects = rows["subject"].to_numpy()
        numbers = [variable for variable in variables if isinstance(variable, Numeric)]
        plans = Plans(
            len(subjects),
            encode(variables, rows, np.zeros(len(subjects), dtype=np.int64)),
            {number.slot: number.modelled(rows) for number in numbers},
            {number.slot: rows[number.slot].to_numpy() for number in numbers},
        )
        if shards:
            plans.values[FIRST] = np.fmin(plans.values[FIRST], plans.values[LAST])
        return cls(encodings, subjects, variables, plans, shards, settings.validation)

    @property
    def events(self) -> int:
        return int(self.plans.length.sum())

    def read(self, shard: int, *, validating: bool | None = None) -> Histories:
        """A shard's validation subjects, the others, or all."""
        histories = Histories.from_arrow(read_file(self.shards[shard]))
        wanted = self.subjects
        if validating is not None:
            wanted = (
                self._validating if validating else np.setdiff1d(wanted, self._validating, assume_unique=True)
            )
        return histories.only(np.flatnonzero(np.isin(histories.subject[histories.starts], wanted)))

    def __iter__(self) -> Iterator[Histories]:
        return filter(len, map(self.read, range(len(self.shards))))

    def sample(self, events: int, *, validating: bool | None = None) -> Histories:
        """Whole histories, of about so many events if there are more."""
        parts = []
        for shard in range(len(self.shards)):
            histories = self.read(shard, validating=validating)
            parts.append(histories.only(np.flatnonzero(histories.starts < events)))
            if (events := events - len(histories)) <= 0:
                break
        return Histories.joined(parts)

    @cached_property
    def calendars(self) -> dict[str, dict[int, Calendar]]:
        """For each date of a plan, by stratum."""
        encodings, plans, found = self.encodings, self.plans, dict[str, dict[int, Calendar]]()
        people, times = (
            encodings.layout.person_of(self.subjects),
            [FIRST, LAST] * (encodings.layout.clock == "calendar"),
        )
        for variable in self.variables:
            if isinstance(variable, Numeric) and (slot := variable.slot) in (
                *times,
                *encodings.baseline_dates,
            ):
                grids = np.vstack(
                    [
                        *(encodings.times.grids if slot in times else ()),
                        *(variable.limits or variable.scales).grids,
                        np.empty((0, 5)),
                    ]
                )
                strata, found[slot] = np.where(plans.classes[slot] > 0, plans.strata(slot), -1), {}
                for stratum in np.unique(strata[strata >= 0]).tolist():
                    own = strata == stratum
                    found[slot][stratum] = Calendar.fit(
                        grids, plans.values[slot][own], people[own], encodings.min_subjects, calendar=True
                    )
        return found

    def plans_of(self, histories: Histories) -> Plans:
        return self.plans[np.searchsorted(self.subjects, histories.subject[histories.starts])]

    @property
    def _validating(self) -> Ints:
        # Subjects are hashes, so the lowest are a random sample.
        with_events = self.subjects[self.plans.length > 0]
        return with_events[: int(np.clip(self.validation * len(with_events), 1, len(with_events) - 1))]
