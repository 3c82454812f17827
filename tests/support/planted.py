"""Small cohorts with planted structure, and the figure that each mechanism is there for."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
from support.faults import generated, write_study

MONDAY = pd.Timestamp("2018-01-01")


def weekdays(rng, size):
    return 7 * rng.integers(150, size=size) + rng.integers(5, size=size)


def flat(folder):
    rng, size = np.random.default_rng(0), 1500
    rows = pd.DataFrame({name: rng.normal(size=size).round(2) for name in "abcdef"})
    rows["outcome"] = (0.3 * rows.sum(axis=1) + rng.normal(size=size)).round(2)
    rows["january"] = rng.lognormal(8, 1, size).round()
    rows["february"] = (
        rows.january * np.where(rng.random(size) < 0.3, 1, rng.lognormal(0, 0.05, size))
    ).round()
    numbers = list(rows)
    rows["town"] = rng.integers(50, size=size)
    rows["county"] = rows.town % 11
    rows["blood"], rows["eyes"] = rng.integers(6, size=(2, size))
    rows["seen"] = (MONDAY + pd.to_timedelta(weekdays(rng, size), "D")).date
    columns = dict.fromkeys(rows, "category") | dict.fromkeys(numbers, "number") | {"seen": "date"}
    study = {"holdout": 0, "find_rules": False, "subjects": {"source": "s.csv", "columns": columns}}
    made = pd.read_csv(generated(write_study(folder, study, {"s.csv": rows})) / "subjects.csv")
    return {"real": rows, "made": made}


def histories(folder):
    rng, size, visits, drugs, labs = np.random.default_rng(0), 1200, [], [], []
    male = rng.random(size) < 0.5
    for subject in range(size):
        days, chronic, doctor = (
            np.sort(weekdays(rng, rng.integers(3, 14))),
            rng.integers(24),
            rng.integers(30),
        )
        codes = [f"chronic {chronic}" if rng.random() < 0.4 else f"acute {rng.integers(40)}" for _ in days]
        codes[0] = ("prostate" if male[subject] else "ovary") if rng.random() < 0.1 else codes[0]
        for organ in rng.permutation(12)[: rng.integers(4)]:
            codes[rng.integers(1, len(codes))] = f"removal {organ}"
        for day, code in zip(days, codes, strict=True):
            pregnant = not male[subject] and rng.random() < 0.03
            visits.append((subject, day, code, doctor, "pregnant" if pregnant else f"note {rng.integers(8)}"))
        if f"chronic {chronic}" in codes:
            day = days[codes.index(f"chronic {chronic}")] + rng.integers(1, 20)
            for supply in rng.choice([14, 23, 37, 61], rng.integers(2, 7)):
                drugs.append((subject, day, chronic, supply))
                day += supply
        for day in rng.integers(900) + np.array([0, 100]):
            level = rng.normal(size=6)
            labs += [
                (subject, day, test, round(level[test % 6] + 0.2 * rng.normal(), 2)) for test in range(12)
            ]
    tables = {
        "visits": pd.DataFrame(visits, columns=["id", "day", "code", "doctor", "note"]),
        "drugs": pd.DataFrame(drugs, columns=["id", "day", "drug", "supply"]),
        "labs": pd.DataFrame(labs, columns=["id", "day", "test", "result"]),
    }
    columns = {
        "visits": {"code": "category", "doctor": "category", "note": "category"},
        "drugs": {"drug": "category", "supply": "number"},
        "labs": {"test": "category", "result": {"type": "number", "by": "test"}},
    }
    study = {
        "holdout": 0,
        "find_rules": False,  # They would make up for a mechanism that is switched off.
        "subjects": {"source": "subjects.csv", "id": "id", "columns": {"male": "category"}},
        "events": {
            name: {"source": f"{name}.csv", "time": "day", "columns": columns[name]} for name in tables
        },
    }
    files = {f"{name}.csv": rows for name, rows in tables.items()} | {
        "subjects.csv": {"id": range(size), "male": male}
    }
    made = generated(write_study(folder, study, files, steps=200))
    people = pd.read_csv(made / "subjects.csv")
    return {name: pd.read_csv(made / f"{name}.csv").merge(people) for name in tables}


def indexed(folder):
    """Everyone is seen on the index date, day 0. Half of the earlier diagnoses foretell death."""
    rng, size, events = np.random.default_rng(0), 1500, []
    for subject in range(size):
        had = np.flatnonzero(rng.random(6) < 0.2)
        end = 1 + int(rng.exponential(900 / 3 ** sum(had < 3)))
        events += [(subject, -int(rng.integers(1, 2000)), f"diagnosis {own}") for own in had]
        events += [(subject, int(day), "visit") for day in (0, *rng.integers(-2000, min(end, 800), 3))]
        events.append((subject, min(end, 800), "death" if end < 800 else "censored"))
    files = {"s.csv": {"id": range(size)}, "e.csv": pd.DataFrame(events, columns=["id", "day", "kind"])}
    study = {
        "holdout": 0,
        "find_rules": False,
        "subjects": {"source": "s.csv", "id": "id"},
        "events": {"events": {"source": "e.csv", "time": "day", "labels": "kind"}},
    }
    return {
        "real": files["e.csv"],
        "made": pd.read_csv(generated(write_study(folder, study, files, 80)) / "events.csv"),
    }


def risk_kept(real, made):
    def difference(rows):
        had = pd.crosstab(rows.id, rows.kind).filter(like="diagnosis").clip(upper=1).assign(intercept=1)
        return np.linalg.lstsq(had, rows.groupby("id").day.max())[0] @ [1, 1, 1, -1, -1, -1, 0]

    return difference(made) / difference(real)


def slope_kept(real, made):
    slopes = [np.linalg.lstsq(rows[list("abcdef")], rows.outcome)[0].mean() for rows in (made, real)]
    return slopes[0] / slopes[1]


def chi_squared(made, **_):
    seen = pd.crosstab(made.blood, made.eyes).to_numpy()
    expected = np.outer(seen.sum(axis=1), seen.sum(axis=0)) / seen.sum()
    return ((seen - expected) ** 2 / expected).sum()


def drugs_after_their_diagnosis(visits, drugs, **_):
    starts = drugs.groupby(["id", "drug"]).day.min().reset_index()
    since = (
        visits.groupby(["id", "code"])
        .day.min()
        .reindex(zip(starts.id, "chronic " + starts.drug.astype(str), strict=True))
    )
    return (since.to_numpy() <= starts.day).mean()


def refills_on_time(drugs, **_):
    gaps = -drugs.groupby(["id", "drug"]).day.diff(-1)
    return (gaps == drugs.supply)[gaps.notna()].mean()


def paired_results(labs, **_):
    panels = labs.pivot_table("result", ["id", "day"], "test")
    return np.mean([panels[test].corr(panels[test + 6]) for test in range(6)])


class Mechanism(NamedTuple):
    cohort: Callable
    figure: str
    measure: Callable
    bounds: tuple[float, float]
    switch: str
    """The name under `cohortsmith` that switches it off, when given the value `off`."""
    off: object


def nothing_is_zero(seen, *_, **__):
    return np.zeros(seen.shape, dtype=bool)


MECHANISMS = {
    "Calibration": Mechanism(
        flat,
        "Share of a regression's slopes kept",
        slope_kept,
        (0.9, 1.1),
        "model.plan.forest.calibration",
        lambda *_: {},
    ),
    "Anchors": Mechanism(
        flat,
        "Balances equal to the month before (30% real)",
        lambda made, **_: (made.january == made.february).mean(),
        (0.2, 0.4),
        "model.plan.placement.MOST_ANCHORS",
        0,
    ),
    "Structural zeros in the plan": Mechanism(
        flat,
        "Towns in the wrong county",
        lambda made, **_: (made.town % 11 != made.county).mean(),
        (0, 0),
        "model.plan.forest.structural_zeros",
        nothing_is_zero,
    ),
    "Balancing": Mechanism(
        flat,
        "Chi-squared of two unrelated columns (25 by chance)",
        chi_squared,
        (0, 15),
        "model.plan.step.balanced",
        lambda draws, *_: np.zeros(len(draws), dtype=int),
    ),
    "Noise on small counts": Mechanism(
        flat,
        "Deviation of counts near 30 from the real ones",
        lambda real, made: (made.town.value_counts() - real.town.value_counts()).std(),
        (3, 9),
        "model.plan.step.SMALL_COUNT",
        0,
    ),
    "Calendar cycles": Mechanism(
        flat,
        "Dates at weekends (none real)",
        lambda made, **_: (pd.to_datetime(made.seen).dt.weekday > 4).mean(),
        (0, 0.03),
        "model.calendar.shrunk_ratios",
        lambda seen, _: np.ones(len(seen)),
    ),
    "Labels on each side of time 0": Mechanism(
        indexed,
        "Share kept of the risk that earlier diagnoses bring",
        risk_kept,
        (0.8, 1.2),
        "model.plan.outlines.INDEXED",
        2,
    ),
    "Stops": Mechanism(
        indexed,
        "Histories that pass time 0 with no event (none real)",
        lambda made, **_: (
            made.groupby("id").day.agg(lambda own: own.min() < 0 < own.nlargest(2).min() and own.all()).mean()
        ),
        (0, 0.005),
        "model.sequence.clocks.NEARLY_ALL",
        2,
    ),
    "Direct terms on pairs": Mechanism(
        histories,
        "Drugs that follow their diagnosis (all real)",
        drugs_after_their_diagnosis,
        (0.83, 1),
        "model.sequence.terms.PAIRS_A_PERSON",
        0,
    ),
    "Pairs for first events": Mechanism(
        histories,
        "Drugs that follow their diagnosis (all real)",
        drugs_after_their_diagnosis,
        (0.83, 1),
        "model.sequence.terms.RECURRING",
        np.inf,
    ),
    "Structural zeros in histories": Mechanism(
        histories,
        "Codes of the wrong sex",
        lambda visits, **_: (visits.code == np.where(visits.male, "ovary", "prostate")).sum(),
        (0, 0),
        "model.sequence.constraints.structural_zeros",
        nothing_is_zero,
    ),
    "Structural zeros of attributes": Mechanism(
        histories,
        "Pregnant men",
        lambda visits, **_: (visits.male & (visits.note == "pregnant")).sum(),
        (0, 0),
        "model.sequence.attributes.banned_traits",
        lambda seen, *_: 0 * seen,
    ),
    "Limits on counts": Mechanism(
        histories,
        "Once-only codes repeated",
        lambda visits, **_: visits[visits.code.str.startswith("removal")].duplicated(["id", "code"]).sum(),
        (0, 0),
        "model.sequence.recurrence.SURELY_MOST",
        np.inf,
    ),
    "Days of supply": Mechanism(
        histories,
        "Refills on the day that they are due (all real)",
        refills_on_time,
        (0.7, 1),
        "model.sequence.attributes.SUPPLIED",
        2,
    ),
    "Usual intervals": Mechanism(
        histories,
        "Tests repeated after 100 days (all real)",
        lambda labs, **_: (labs.groupby(["id", "test"]).day.diff().dropna() == 100).mean(),
        (0.45, 1),
        "model.sequence.recurrence.USUAL_SHARE",
        2,
    ),
    "Scores of measures": Mechanism(
        histories,
        "Correlation of paired results (0.96 real)",
        paired_results,
        (0.85, 1),
        "model.sequence.encoder.MOST_MEASURES",
        0,
    ),
    "Copying": Mechanism(
        histories,
        "Visits to the doctor of the visit before (all real)",
        lambda visits, **_: (visits.groupby("id").doctor.diff().dropna() == 0).mean(),
        (0.97, 1),
        "model.sequence.encoder.recall",
        lambda memory, slots, *_: np.full((len(slots), memory.shape[2]), -1),
    ),
    "Redrawing": Mechanism(
        histories,
        "Subjects with no tests (none real)",
        lambda visits, labs, **_: 1 - visits.id.drop_duplicates().isin(labs.id).mean(),
        (0, 0.002),
        "model.sequence.sampler.RETRIES",
        0,
    ),
}
