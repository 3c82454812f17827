"""The sizes of both sides, and a few synthetic subjects to look at."""

import numpy as np

from cohortsmith.evaluation.cohort import Cohort
from cohortsmith.evaluation.results import Overview, Timeline
from cohortsmith.storage.sql import quoted
from cohortsmith.study import SUBJECTS

CANDIDATES = 200
LENGTHS = (0.25, 0.5, 0.75, 0.9)
"""Timelines are taken at these quantiles of history length, so that nobody picks the good ones."""
MAX_EVENTS = 1000
MAX_COLUMNS = 6


def take_overview(real: Cohort, synthetic: Cohort, seed: int) -> Overview:
    rows = dict(zip(real.layout.tables, zip(_rows(real), _rows(synthetic), strict=True), strict=True))
    return Overview(rows, real.layout.clock, _timelines(synthetic, seed) if real.layout.clock else [])


def _rows(cohort: Cohort) -> list[int]:
    with cohort.connect() as database:
        return [database.table(quoted(name)).shape[0] for name in cohort.layout.tables]


def _timelines(synthetic: Cohort, seed: int) -> list[Timeline]:
    [sample] = synthetic.samples(min(CANDIDATES, len(synthetic)), seed=seed)
    with sample.connect() as database:
        histories = database.execute(
            "SELECT subject, list(label ORDER BY position), list(time ORDER BY position) FROM frame.events "
            f"WHERE position < {MAX_EVENTS} GROUP BY subject ORDER BY count(*), subject"
        ).fetchall()
    places = sorted({int(quantile * len(histories)) for quantile in LENGTHS}) if histories else []
    return [Timeline(_baseline(sample, histories[place][0]), *histories[place][1:]) for place in places]


def _baseline(cohort: Cohort, subject: int) -> dict[str, str]:
    fields = [field for field in cohort.layout.baseline if not field.marks][:MAX_COLUMNS]
    if not fields:
        return {}
    columns = ", ".join(quoted(field.name) for field in fields)
    with cohort.only(np.array([subject])).connect() as database:
        [row] = database.sql(f"SELECT {columns} FROM {SUBJECTS}").to_arrow_table().to_pylist()
    return {
        name: f"{value:g}" if isinstance(value, float) else str(value)
        for name, value in row.items()
        if value is not None
    }
