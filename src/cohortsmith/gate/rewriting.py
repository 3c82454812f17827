"""Another tool's tables, written afresh from the values that were tested.

Its files may hold real data where no test looks: in ids, derived columns, the order of rows, titles,
metadata, unused dictionary levels or earlier versions. None of those is carried over.
"""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
from upath import UPath

from cohortsmith.columns.keys import KeySpace
from cohortsmith.columns.layout import Field, TableLayout
from cohortsmith.columns.typed import is_clock
from cohortsmith.generation import Finisher
from cohortsmith.generation.keys import Keys
from cohortsmith.generation.orders import counted
from cohortsmith.generation.shaping import Shaped
from cohortsmith.generation.writing import Writer
from cohortsmith.parallel import Threads
from cohortsmith.rules.rulebook import Rulebook
from cohortsmith.rules.scope import NO_ROW, Linked
from cohortsmith.sources.conversion import cast
from cohortsmith.sources.writing import written_as
from cohortsmith.storage import sql
from cohortsmith.storage.delta import count_rows, data_files, read_table
from cohortsmith.storage.prepared import Prepared
from cohortsmith.study import SUBJECTS, Study

PART_ROWS = 2_000_000


def rewrite(
    study: Study,
    tested: Prepared,
    formats: Mapping[str, str],
    keys: Mapping[str, KeySpace],
    secret: int,
    folder: UPath,
) -> None:
    """`secret` shuffles the subjects. Their order would otherwise follow from their old ids."""
    layout = tested.layout()
    tables = {
        name: table.model_copy(update={"format": written_as(formats[name])})
        for name, table in layout.tables.items()
    }
    finisher = Finisher(
        Rulebook(study.model_copy(update={"standard": None})),
        layout.model_copy(update={"tables": tables}),
        (),
    )
    subjects = np.sort(read_table(tested.baseline, ["subject"])["subject"].to_numpy())
    size = sum(count_rows(tested.table(name)) for name in tables)
    reader = _Reader(study, tested, keys, np.random.default_rng(secret).permutation(subjects), size)
    Writer(reader.read, finisher, folder).write_all(reader.parts(), size, Threads(1), "Writing the release")


@dataclass(frozen=True)
class _Reader:
    study: Study
    tested: Prepared
    keys: Mapping[str, KeySpace]
    subjects: np.ndarray
    """In their new order."""
    size: int

    def parts(self) -> Iterator[tuple[np.ndarray, int]]:
        """Each part's subjects by their new numbers, and the rows before it."""
        rows, order = np.zeros(len(self.subjects), dtype=np.int64), np.argsort(self.subjects)
        for name in self.study.tables:
            owners = read_table(self.tested.table(name), ["subject"])["subject"].to_numpy()
            rows[order] += np.bincount(np.searchsorted(self.subjects[order], owners), minlength=len(rows))
        before = np.cumsum(rows) - rows
        for numbers in np.split(np.arange(len(rows)), np.flatnonzero(np.diff(before // PART_ROWS)) + 1):
            yield numbers, int(before[numbers[0]])

    def read(self, part: tuple[np.ndarray, int]) -> Shaped:
        (numbers, before), shaped = part, dict[str, Linked]()
        keys = Keys(self.keys, len(self.subjects), self.size, before)
        files = {name: list(map(str, data_files(self.tested.table(name)))) for name in self.study.tables}
        every = [file for own in files.values() for file in own]
        with sql.connect(self.tested.folder, files=every, memory="4GB") as database:
            database.register("part", pa.table({"subject": self.subjects[numbers], "number": numbers}))
            for name, table in self.tested.layout().tables.items():
                database.execute(
                    f"CREATE TABLE {sql.quoted(_stored(name))} AS {self._query(table, files[name])}"
                )
                rows = database.sql(f"FROM {sql.quoted(_stored(name))} ORDER BY row").to_arrow_table()
                shaped[name] = Linked(
                    rows, rows["number"].to_numpy(), rows["visit"].fill_null(NO_ROW).to_numpy()
                )
                columns = {field.name: self._column(field, table, shaped, keys) for field in table.fields}
                shaped[name] = replace(shaped[name], rows=pa.table(columns))
        return Shaped(shaped, Counter())

    def _query(self, table: TableLayout, files: list[str]) -> str:
        """The part's rows in order, numbered in `row`, with that of their parent in `visit`."""
        own = f"SELECT * FROM read_parquet([{', '.join(map(sql.literal, files))}], hive_partitioning = false)"
        own = f"SELECT *, NULL::BIGINT AS visit FROM ({own}) JOIN part USING (subject)"
        order = ["number"]
        if table.name != SUBJECTS:
            if parent := self.study.parent_of(table.name):
                theirs = self.tested.layout().tables[parent]
                same = ["visits.subject = own.subject"]
                for reference, key in self.study.references(table.name).items():
                    sides = f"own.{table.named(reference).slot}", f"visits.{theirs.named(key).slot}"
                    same.append(" = ".join(map(sql.as_key, sides)))
                visit = (
                    f"SELECT min(row) FROM {sql.quoted(_stored(parent))} visits WHERE {' AND '.join(same)}"
                )
                own = f"SELECT own.* REPLACE (({visit}) AS visit) FROM ({own}) own"
            order += ["time", "place"] if table.playing("time") else ["visit", "time", "place"]
            order += [
                "label",
                *(field.slot for field in table.values if field.role != "derive" and not field.marks),
            ]
        return f"SELECT *, row_number() OVER (ORDER BY {', '.join(order)}) - 1 AS row FROM ({own})"

    def _column(self, field: Field, table: TableLayout, tables: Mapping[str, Linked], keys: Keys) -> pa.Array:
        own = tables[table.name]
        rows, number, visit = own.rows, own.subject, own.visit
        match field.role:
            case "id":
                return keys.ids(field, number)
            case "key":
                return keys.of_rows(field, table.name, number, visit, np.arange(len(rows)))
            case "parent":
                parent = self.study.parent_of(table.name) or SUBJECTS
                return keys.of_rows(field, parent, tables[parent].subject, tables[parent].visit, visit)
            case "order":
                return counted(
                    field, visit if table.playing("parent") and not table.playing("time") else number
                )
            case "derive" | "blank":
                return pa.nulls(len(rows), field.dtype)
        values = rows[field.slot].combine_chunks()
        # Preparation holds a clock time as a count, and any zone as UTC.
        in_real_type = is_clock(field.dtype) or all(
            getattr(t, "tz", None) for t in (field.dtype, values.type)
        )
        return cast(values, field.dtype) if in_real_type else values


def _stored(name: str) -> str:
    return f"{name} rows"
