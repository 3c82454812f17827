"""Finishes tables and writes them, whole or in parts."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np
import pyarrow as pa
from upath import UPath

from cohortsmith import progress, sources
from cohortsmith.generation.finishing import Finisher
from cohortsmith.generation.shaping import Shaped
from cohortsmith.generation.standards.meds import write_metadata
from cohortsmith.parallel import Workers
from cohortsmith.storage.delta import commit
from cohortsmith.study import SUBJECTS

ONE_FILE_ROWS = 5_000_000  # In all tables together. Past it, each table is a folder of parts.

Item = TypeVar("Item")


@dataclass(frozen=True)
class Writer(Generic[Item]):
    make: Callable[[Item], dict[str, Shaped]]
    """Some subjects' tables. A task, as `Workers` describes them."""
    finisher: Finisher
    folder: UPath

    def write_all(
        self, items: Iterable[Item], size: int, workers: Workers, description: str
    ) -> dict[str, int]:
        """Write about `size` rows, and return each table's number."""
        counts: Counter[str] = Counter()
        with progress.bar(description, size) as advance:
            if size > ONE_FILE_ROWS:
                self.finisher.check_by_subject(ONE_FILE_ROWS)
                for written in workers.map(_write_part, self, enumerate(items)):
                    counts.update(written)
                    advance(sum(written.values()))
            else:
                parts = []
                for part in workers.map(_make, self, items):
                    parts.append(part)
                    advance(sum(len(table.rows) for table in part.values()))
                counts.update(
                    self.write({name: _merged([p[name] for p in parts]) for name in parts[0]}, None)
                )
        for table in (*self.folder.glob("*.delta"), *self.folder.glob("omop/*.delta")):
            commit(table)
        if self.finisher.study.standard == "meds":
            write_metadata(self.folder / "meds")
        return {name: counts[name] for name in (SUBJECTS, *self.finisher.study.events)}

    def write(self, shaped: Mapping[str, Shaped], part: int | None) -> dict[str, int]:
        """Write all the subjects' tables, or one part of each. Returns their numbers of rows."""
        layouts, standard = self.finisher.layout.tables, self.finisher.study.standard
        tables = self.finisher.finish(shaped)
        for name, rows in tables.items():
            _write(rows, self.folder / name, layouts[name].format, part)
        for name, rows in self.finisher.standardize(tables).items():
            if standard == "omop":
                _write(rows, self.folder / "omop" / name, layouts.get(name, layouts[SUBJECTS]).format, part)
            elif len(rows):
                sources.write(rows, self.folder / "meds" / "data" / name / f"{part or 0}.parquet", "parquet")
        return {name: len(rows) for name, rows in tables.items()}


def _make(writer: Writer[Item], item: Item) -> dict[str, Shaped]:
    return writer.make(item)


def _write_part(writer: Writer[Item], part: tuple[int, Item]) -> dict[str, int]:
    return writer.write(writer.make(part[1]), part[0])


def _write(rows: pa.Table, stem: UPath, format: str, part: int | None) -> None:
    file = stem.with_name(f"{stem.name}.{format}")
    if part is not None or format == "delta":
        file /= f"part-{part or 0:05}.{'parquet' if format == 'delta' else format}"
    sources.write(rows, file, format)


def _merged(parts: list[Shaped]) -> Shaped:
    """In order of subject."""
    subjects = np.concatenate([part.subject for part in parts])
    order = np.argsort(subjects, kind="stable")
    return Shaped(pa.concat_tables(part.rows for part in parts).take(order), subjects[order])
