"""The training subjects: every plan in memory, and their histories in shards on disk."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow.compute as pc
from upath import UPath

from cohortsmith.columns.arrays import Ints
from cohortsmith.columns.encodings import Encodings
from cohortsmith.columns.variables import Numeric, Variable, encode, in_order
from cohortsmith.model.histories import Histories
from cohortsmith.model.outlines import outline_columns, outline_variables
from cohortsmith.model.plans import LENGTH, Plans
from cohortsmith.storage.delta import data_files, read_file, read_table
from cohortsmith.storage.prepared import Prepared
from cohortsmith.study import SUBJECTS
from cohortsmith.study.settings import ModelSettings


@dataclass(frozen=True)
class Corpus:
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
            outline = outline_variables(rows, encodings, milestones=settings.milestones)
            variables, shards = variables + outline, shards if outline else []
        subjects = rows["subject"].to_numpy()
        numbers = [variable for variable in variables if isinstance(variable, Numeric)]
        plans = Plans(
            len(subjects),
            encode(variables, rows, np.zeros(len(subjects), dtype=np.int64)),
            {number.slot: number.modelled(rows) for number in numbers},
            {number.slot: rows[number.slot].to_numpy() for number in numbers},
        )
        return cls(subjects, variables, plans, shards, settings.validation)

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

    def plans_of(self, histories: Histories) -> Plans:
        return self.plans[np.searchsorted(self.subjects, histories.subject[histories.starts])]

    @property
    def _validating(self) -> Ints:
        # Subjects are hashes, so the lowest are a random sample.
        with_events = self.subjects[self.plans.length > 0]
        return with_events[: int(np.clip(self.validation * len(with_events), 1, len(with_events) - 1))]
