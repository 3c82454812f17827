"""Drawn rows in the source's columns and types."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cohortsmith.columns.arrays import Ints
from cohortsmith.columns.encodings import Encodings
from cohortsmith.columns.labels import value_of
from cohortsmith.columns.layout import Field
from cohortsmith.columns.typed import from_doubles, from_text
from cohortsmith.columns.variables import Categorical
from cohortsmith.generation.keys import Keys
from cohortsmith.generation.orders import counted, rising
from cohortsmith.generation.rows import OWN_TIME, TIME, Rows
from cohortsmith.rules.scope import Linked


@dataclass(frozen=True)
class Renderer:
    encodings: Encodings
    keys: Keys
    subjects: Ints
    """Each subject's number in the whole output."""

    def render(self, rows: Rows, tables: Mapping[str, Rows]) -> Linked:
        """Derived columns are left empty. `tables` has the parent's."""
        encodings, layout = self.encodings, self.encodings.layout.tables[rows.table]
        texts = {
            variable.slot: variable.vocabulary.decode(rows.classes[variable.slot])
            for variable in encodings.variables_of(rows.table)
            if isinstance(variable, Categorical)
        }
        if label := layout.playing("label"):
            names = [*map(value_of, encodings.labels.names), encodings.open_status]
            texts[label.slot] = pa.array(names, pa.string()).take(rows.label % len(names))
        siblings = rows.visit if layout.playing("parent") and not layout.is_timed else rows.subject
        columns = []
        for column in layout.fields:
            match column.role:
                case "id" | "key" | "parent":
                    columns.append(self._keys(column, rows, tables))
                case "time" | "number" | "date":
                    columns.append(
                        from_doubles(
                            rows.values[TIME if column.role == "time" else column.slot], column.dtype
                        )
                    )
                case "order":
                    columns.append(counted(column, siblings))
                case "label" | "category" | "code":
                    columns.append(from_text(texts[column.slot], column.dtype))
                case "follows":
                    follower = encodings.followers[column.slot]
                    leaders, values = (
                        pa.array([pair[side] for pair in follower.pairs], pa.string()) for side in (0, 1)
                    )
                    found = pc.index_in(texts[layout.named(follower.leader).slot], leaders)
                    columns.append(from_text(values.take(found), column.dtype))
                case "derive" | "blank":
                    columns.append(pa.nulls(len(rows), column.dtype))
            if column.marker:
                columns[-1] = pc.coalesce(columns[-1], from_text(texts[column.marker.slot], column.dtype))
            if column.ordering and column.role != "order":
                columns[-1] = rising(columns[-1], column.ordering, siblings, rows.values[OWN_TIME])
        return Linked(
            pa.table(columns, [column.name for column in layout.fields]),
            self.subjects[rows.subject],
            rows.visit,
        )

    def _keys(self, column: Field, rows: Rows, tables: Mapping[str, Rows]) -> pa.Array:
        if column.role == "id":
            return self.keys.ids(column, self.subjects[rows.subject])
        if column.role == "key":
            return self.keys.of_rows(column, rows.table, rows.subject, rows.visit, np.arange(len(rows)))
        visits = tables[self.encodings.links[rows.table].parent]
        return self.keys.of_rows(column, visits.table, visits.subject, visits.visit, rows.visit)
