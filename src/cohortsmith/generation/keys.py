"""Fresh values for a table's ids, keys and references."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from cohortsmith.columns.arrays import Ints
from cohortsmith.columns.keys import KeySpace
from cohortsmith.columns.layout import Field
from cohortsmith.columns.typed import from_doubles
from cohortsmith.generation.orders import positions
from cohortsmith.rules.scope import NO_ROW
from cohortsmith.study import SUBJECTS


@dataclass(frozen=True)
class Keys:
    spaces: Mapping[str, KeySpace]
    subjects: int
    events: int
    """With `subjects`, the size of the whole output, which fresh keys must have room for."""
    events_before: int = 0

    def ids(self, field: Field, subjects: Ints) -> pa.Array:
        return self.spaces[SUBJECTS].fresh(subjects, None, self.subjects, field.dtype)

    def of_rows(self, field: Field, table: str, subject: Ints, visit: Ints, rows: Ints) -> pa.Array:
        """The keys of some rows of a table, from all its rows' subjects and visits."""
        if not field.counts_within:
            return self.spaces[table].fresh(
                self.events_before + rows, rows == NO_ROW, self.events, field.dtype
            )
        groups = subject if field.counts_within == "subject" else subject * (visit.max(initial=0) + 2) + visit
        return from_doubles(np.append(1.0 + positions(groups), np.nan)[rows], field.dtype)
