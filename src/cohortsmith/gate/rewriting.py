"""Another tool's tables, written afresh from the values that were tested.

Its files may hold real data where no test looks: in ids, derived columns, the order of rows, titles,
metadata, unused dictionary levels or earlier versions. None of those is carried over.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from upath import UPath

from cohortsmith.columns.keys import KeySpace
from cohortsmith.columns.layout import Field, TableLayout
from cohortsmith.columns.typed import is_clock
from cohortsmith.generation import Finisher
from cohortsmith.generation.orders import counted
from cohortsmith.generation.shaping import Shaped
from cohortsmith.generation.writing import Writer
from cohortsmith.parallel import Threads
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
        name: table.model_copy(update={"format": written_as(formats[name], folder)})
        for name, table in layout.tables.items()
    }
    finisher = Finisher(
        study.model_copy(update={"standard": None}), layout.model_copy(update={"tables": tables}), ()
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

    def read(self, part: tuple[np.ndarray, int]) -> dict[str, Shaped]:
        (numbers, before), shaped = part, {}
        files = {name: list(map(str, data_files(self.tested.table(name)))) for name in self.study.tables}
        every = [file for own in files.values() for file in own]
        with sql.connect(self.tested.folder, files=every, memory="4GB") as database:
            database.register("part", pa.table({"subject": self.subjects[numbers], "number": numbers}))
            for name, table in self.tested.layout().tables.items():
                database.execute(
                    f"CREATE TABLE {sql.quoted(_stored(name))} AS {self._query(table, files[name])}"
                )
                rows = database.sql(f"FROM {sql.quoted(_stored(name))} ORDER BY row").to_arrow_table()
                columns = {field.name: self._column(field, table, rows, before) for field in table.fields}
                shaped[name] = Shaped(pa.table(columns), rows["number"].to_numpy())
        return shaped

    def _query(self, table: TableLayout, files: list[str]) -> str:
        """The part's rows in order, numbered in `row`, with that of their parent in `visit`."""
        own = f"SELECT * FROM read_parquet([{', '.join(map(sql.literal, files))}], hive_partitioning = false)"
        own = f"SELECT *, NULL::BIGINT AS visit FROM ({own}) JOIN part USING (subject)"
        order = ["number"]
        if table.name != SUBJECTS:
            if (parent := self.study.events[table.name].parent) and (reference := table.playing("parent")):
                key = self.tested.layout().tables[parent.table].playing("key")
                assert key
                visits = (
                    f"SELECT subject, {_as_key(key)} AS key, min(row) AS row "
                    f"FROM {sql.quoted(_stored(parent.table))} GROUP BY ALL"
                )
                own = (
                    f"SELECT own.* REPLACE (visits.row AS visit) FROM ({own}) own "
                    f"LEFT JOIN ({visits}) visits "
                    f"ON visits.subject = own.subject AND visits.key = {_as_key(reference)}"
                )
            order += ["time", "place"] if table.playing("time") else ["visit", "time", "place"]
            order += [
                "label",
                *(field.slot for field in table.values if field.role != "derive" and not field.marks),
            ]
        return f"SELECT *, row_number() OVER (ORDER BY {', '.join(order)}) - 1 AS row FROM ({own})"

    def _column(self, field: Field, table: TableLayout, rows: pa.Table, before: int) -> pa.Array:
        number, visit = rows["number"].to_numpy(), rows["visit"].fill_null(-1).to_numpy()
        match field.role:
            case "id":
                return self.keys[SUBJECTS].fresh(number, None, len(self.subjects), field.dtype)
            case "key":
                return self.keys[table.name].fresh(
                    before + np.arange(len(rows)), None, self.size, field.dtype
                )
            case "parent":
                parent = self.study.events[table.name].parent
                assert parent
                return self.keys[parent.table].fresh(before + visit, visit < 0, self.size, field.dtype)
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


def _as_key(field: Field) -> str:
    """7, 7.0 and 007 are one key."""
    return rf"regexp_replace(trim({field.slot}::VARCHAR), '^0*(\d+?)(\.0*)?$', '\1')"
