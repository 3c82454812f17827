"""A set of prepared subjects, real or synthetic, as every measure reads it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import duckdb
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from upath import UPath

from cohortsmith.columns.layout import Layout
from cohortsmith.storage import sql
from cohortsmith.storage.delta import data_files, read_table
from cohortsmith.storage.lookups import LookupTable, joined
from cohortsmith.storage.prepared import Prepared


@dataclass(frozen=True, eq=False)
class Cohort:
    """Holds no rows, so it is cheap to send to a task, which opens its own connection."""

    layout: Layout
    files: dict[str, list[str]]
    """Parquet files by view: each table's key, `frame.baseline` and `frame.events`."""
    subjects: NDArray[np.int64]
    """Sorted values of `subject`."""
    lookups: tuple[LookupTable, ...]
    spill: UPath

    @classmethod
    def open(
        cls, prepared: Prepared, spill: UPath, lookups: tuple[LookupTable, ...] = (), *, holdout: bool = False
    ) -> Self:
        """The training subjects, or the holdout. Synthetic tables are prepared with no holdout."""
        layout = prepared.layout()
        tables = {name: prepared.table(name) for name in layout.tables} | {
            "frame.baseline": prepared.baseline
        }
        if layout.clock:
            tables["frame.events"] = prepared.events
        files = {view: [str(file) for file in data_files(table)] for view, table in tables.items()}
        split = read_table(prepared.baseline, ["subject", "holdout"])
        subjects = split["subject"].to_numpy()[split["holdout"].to_numpy() == holdout]
        return cls(layout, files, np.sort(subjects), lookups, spill)

    def __len__(self) -> int:
        return len(self.subjects)

    @property
    def people(self) -> NDArray[np.int64]:
        """Each subject's person. Sorted too."""
        return self.layout.person_of(self.subjects)

    @property
    def members(self) -> pa.Table:
        return pa.table({"subject": self.subjects})

    @cached_property
    def events(self) -> int:
        if not self.layout.clock:
            return 0
        with self.connect() as database:
            return database.table("frame.events").shape[0]

    def only(self, subjects: NDArray[np.int64]) -> Self:
        return replace(self, subjects=np.sort(subjects))

    def samples(self, *sizes: int, seed: int) -> list[Self]:
        """Disjoint random samples of these sizes."""
        shuffled = np.random.default_rng(seed).permutation(self.subjects)
        return [self.only(part) for part in np.split(shuffled, np.cumsum(sizes))[:-1]]

    def connect(
        self, *, threads: int = 1, memory: str = "1GB", writing: Sequence[str] = ()
    ) -> duckdb.DuckDBPyConnection:
        """A database of this cohort's rows.

        Each table stands under its key in the study, as a researcher gets it. `frame.baseline` and
        `frame.events` are as `Prepared` describes them.
        """
        own = [file for files in self.files.values() for file in files]
        database = sql.connect(self.spill, files=[*own, *writing], threads=threads, memory=memory)
        database.execute("CREATE SCHEMA frame")
        database.from_arrow(self.members).create("frame.members")
        for view, files in self.files.items():
            paths = ", ".join(map(sql.literal, files))
            rows = (
                f"read_parquet([{paths}], hive_partitioning = false) SEMI JOIN frame.members USING (subject)"
            )
            if table := self.layout.tables.get(view):
                columns = ", ".join(f"{field.slot} AS {sql.quoted(field.name)}" for field in table.fields)
                query = joined(database, f"SELECT {columns} FROM {rows}", table, self.lookups)
                database.execute(f"CREATE VIEW {sql.quoted(view)} AS {query}")
            else:
                database.execute(f"CREATE VIEW {view} AS SELECT * EXCLUDE (holdout) FROM {rows}")
        return database
