"""Finishes tables and writes them, whole or in parts."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from upath import UPath

from cohortsmith import progress, sources
from cohortsmith.columns.layout import TableLayout
from cohortsmith.generation.finishing import Finisher
from cohortsmith.generation.repair import Repairs
from cohortsmith.generation.shaping import Shaped
from cohortsmith.generation.standards.meds import write_metadata
from cohortsmith.generation.standards.omop import CDM_SOURCE
from cohortsmith.parallel import Workers
from cohortsmith.rules.scope import NO_ROW, Linked
from cohortsmith.sources.forms import joined
from cohortsmith.storage.delta import commit
from cohortsmith.study import SUBJECTS, Study

ONE_FILE_ROWS = 5_000_000  # In all tables together. Past it, each table is a folder of parts.


@dataclass(frozen=True)
class Written:
    rows: Counter[str]
    repairs: Repairs


@dataclass(frozen=True)
class Writer[Item]:
    make: Callable[[Item], Shaped]
    """Some subjects' tables. A task, as `Workers` describes them."""
    finisher: Finisher
    folder: UPath

    def write_all(self, items: Iterable[Item], size: int, workers: Workers, description: str) -> Written:
        """Write about `size` rows."""
        total = Written(Counter(), Counter())
        with progress.bar(description, size) as advance:
            if size > ONE_FILE_ROWS:
                self.finisher.check_by_subject(ONE_FILE_ROWS)
                for written in workers.map(_write_part, self, enumerate(items)):
                    total.rows.update(written.rows)
                    total.repairs.update(written.repairs)
                    advance(written.rows.total())
            else:
                parts = []
                for part in workers.map(_make, self, items):
                    parts.append(part)
                    advance(sum(map(len, part.tables.values())))
                total = self.write(_merged(self.finisher.study, parts), None)
        for table in (*self.folder.glob("*.delta"), *self.folder.glob("omop/*.delta")):
            commit(table)
        if self.finisher.study.standard == "meds":
            write_metadata(self.folder / "meds")
        return total

    def write(self, shaped: Shaped, part: int | None) -> Written:
        """Write all the subjects' tables, or one part of each."""
        layouts, standard = self.finisher.layout.tables, self.finisher.study.standard
        tables = self.finisher.finish(shaped)
        for name, rows in tables.items():
            _write(_with_forms(rows, layouts[name]), self.folder / name, layouts[name], part)
        for name, rows in self.finisher.standardize(tables).items():
            if name == CDM_SOURCE and part:
                continue
            if standard == "omop":
                _write(rows, self.folder / "omop" / name, layouts.get(name, layouts[SUBJECTS]), part)
            elif len(rows):
                sources.write(rows, self.folder / "meds" / "data" / name / f"{part or 0}.parquet", "parquet")
        return Written(Counter({name: len(rows) for name, rows in tables.items()}), shaped.repairs)


def _make[Item](writer: Writer[Item], item: Item) -> Shaped:
    return writer.make(item)


def _write_part[Item](writer: Writer[Item], part: tuple[int, Item]) -> Written:
    return writer.write(writer.make(part[1]), part[0])


def _with_forms(rows: pa.Table, layout: TableLayout) -> pa.Table:
    """As text, but for kinds of missing value, which a statistical file stores in its own way."""
    for field in layout.fields:
        stored = layout.codebook.columns.get((field.form_of or "").lower())
        if field.form_of and not (stored and not stored.is_text and layout.codebook.format == layout.format):
            text = joined(rows[field.form_of].combine_chunks(), rows[field.name].combine_chunks())
            rows = rows.set_column(rows.column_names.index(field.form_of), field.form_of, text).drop_columns(
                field.name
            )
    return rows


def _write(rows: pa.Table, stem: UPath, layout: TableLayout, part: int | None) -> None:
    format = layout.format
    file = stem.with_name(f"{stem.name}.{format}")
    if part is not None or format == "delta":
        file /= f"part-{part or 0:05}.{'parquet' if format == 'delta' else format}"
    sources.write(rows, file, format, layout.codebook)


def _merged(study: Study, parts: list[Shaped]) -> Shaped:
    """In order of subject."""
    tables, places = {}, dict[str | None, list[np.ndarray]]()
    for name in parts[0].tables:
        own = [part.tables[name] for part in parts]
        subjects = np.concatenate([table.subject for table in own])
        order = np.argsort(subjects, kind="stable")
        places[name] = np.split(np.argsort(order), np.cumsum([*map(len, own)])[:-1])
        above = places.get(study.parent_of(name), [np.empty(0, dtype=np.int64)] * len(own))
        visits = np.concatenate(
            [np.append(new, NO_ROW)[table.visit] for new, table in zip(above, own, strict=True)]
        )
        tables[name] = Linked(
            pa.concat_tables(table.rows for table in own).take(order), subjects[order], visits[order]
        )
    return Shaped(tables, sum((part.repairs for part in parts), Counter()))
