"""Releases that leak in known ways, planted in tables of `id`, baseline columns and events."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
from support.cohorts import cohort_of

from cohortsmith.evaluation.cohort import Cohort

NOISE = 0.02  # Of each column's standard deviation.


@dataclass(frozen=True)
class Tables:
    subjects: pd.DataFrame
    events: pd.DataFrame | None = None

    @property
    def ids(self) -> np.ndarray:
        return self.subjects["id"].to_numpy()

    def only(self, ids: np.ndarray) -> Self:
        frames = (self.subjects, self.events)
        return type(self)(*(None if rows is None else rows[rows["id"].isin(ids)] for rows in frames))

    def cohort(self, folder: Path, categories=()) -> Cohort:
        events = {} if self.events is None else {"events": self.events}
        return cohort_of(folder, self.subjects, categories=categories, **events)


Plant = Callable[[Tables, np.ndarray, np.ndarray, np.random.Generator], Tables]
"""From everyone, the ids that leak, and the ids of subjects the study never saw."""


def fresh_sample(everyone, leaked, fresh, random) -> Tables:
    return everyone.only(fresh)


def verbatim_copy(everyone, leaked, fresh, random) -> Tables:
    return everyone.only(leaked)


def noisy_copy(everyone, leaked, fresh, random) -> Tables:
    copy = everyone.only(leaked)
    return Tables(
        _jittered(copy.subjects, random), None if copy.events is None else _jittered(copy.events, random)
    )


def fresh_baselines(everyone, leaked, fresh, random) -> Tables:
    baselines = everyone.only(fresh[: len(leaked)]).subjects.assign(id=leaked)
    return Tables(baselines, everyone.only(leaked).events)


def fresh_histories(everyone, leaked, fresh, random) -> Tables:
    baselines = everyone.only(leaked).subjects.assign(id=fresh[: len(leaked)])
    return Tables(baselines, everyone.only(baselines["id"]).events)


def one_in_twenty_copied(everyone, leaked, fresh, random) -> Tables:
    copied = len(fresh) // 20
    return everyone.only(np.concatenate([random.permutation(leaked)[:copied], fresh[copied:]]))


def _jittered(rows: pd.DataFrame, random: np.random.Generator) -> pd.DataFrame:
    """Every number and time moves, on the scale of its own label."""
    noisy = rows.copy()
    for name in rows.select_dtypes("number").columns.drop("id"):
        if rows[name].nunique() > 2:
            spread = rows.groupby("event")[name].transform("std") if "event" in rows else rows[name].std()
            noisy[name] = rows[name] + NOISE * np.nan_to_num(spread) * random.normal(size=len(rows))
    return noisy
