"""The record-and-replay audit of differential privacy.

A run is recorded on one data set. It is then replayed on a neighbour, with the noisy answers frozen. If all
that leaves depends on the data only through those answers, the two runs write the same model and tables.
And no statistic may differ between them by more than its mechanism allows for.
"""

from dataclasses import dataclass, field
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd

import cohortsmith
from cohortsmith.private.ledger import Ledger
from cohortsmith.private.mechanisms import MOST_KEYS, UNIT, Mechanisms
from cohortsmith.storage.files import checksums, locate

SIZE = 700
ONE = 900_001


def register() -> dict[str, pd.DataFrame]:
    """Some people are two subjects. Visits have diagnoses, and follow-up ends."""
    rng = np.random.default_rng(0)
    people = pd.DataFrame(
        {"id": np.arange(SIZE), "nhs": np.arange(SIZE) % 650, "sex": rng.choice(["F", "M"], SIZE)}
    )
    people["weight"] = rng.normal(70 + 15 * (people.sex == "M"), 8).round().astype(int)
    people["until"] = pd.Timestamp("2021-01-01") + pd.to_timedelta(rng.integers(300, size=SIZE), "D")
    visits = pd.DataFrame({"visit": np.arange(3 * SIZE), "id": rng.integers(SIZE, size=3 * SIZE)})
    visits["day"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(365, size=len(visits)), "D")
    visits["left"] = visits.day + pd.to_timedelta(rng.integers(4, size=len(visits)), "D")
    visits["pulse"] = rng.integers(55, 100, len(visits))
    codes = visits[["id", "visit"]].assign(icd=rng.choice(["I10", "E119", "J189"], len(visits)))
    codes.loc[(people.sex[codes.id].to_numpy() == "F") & (rng.random(len(codes)) < 0.4), "icd"] = "O800"
    return {"people": people, "visits": visits, "codes": codes}


def with_one_more(*, icd="I10", weight=70, pulse=70, visits=1, subjects=1, day="2020-06-01"):
    ids = ONE + np.arange(subjects)
    rows = pd.DataFrame(
        {"visit": ONE + np.arange(visits), "id": np.resize(ids, visits), "day": day, "left": day}
    )
    added = {
        "people": pd.DataFrame({"id": ids, "nhs": ONE, "sex": "F", "weight": weight, "until": "2021-02-01"}),
        "visits": rows.assign(pulse=pulse),
        "codes": rows[["id", "visit"]].assign(icd=icd if isinstance(icd, str) else np.resize(icd, visits)),
    }
    return {name: [own, added[name]] for name, own in register().items()}


NEIGHBOURS = {
    "a unique code": {"icd": "Q871"},
    "an extreme value": {"weight": 412.75, "pulse": 1e9, "day": "1931-02-03 04:05:06"},
    "a missing value": {"weight": None, "pulse": None, "icd": ""},
    "a huge history": {
        "visits": 8_000,
        "subjects": 3,
        "icd": [f"C{n:03}" for n in range(400)] + ["I10"] * 400,
    },
}


def study_in(folder: Path, tables=None, **privacy) -> dict:
    """Each table may come in parts."""
    folder.mkdir(exist_ok=True)
    for name, parts in (tables or {name: [own] for name, own in register().items()}).items():
        text = "".join(part.to_csv(index=False, header=not place) for place, part in enumerate(parts))
        (folder / f"{name}.csv").write_text(text)
    visits = {"left": {"type": "date", "after": "day"}, "pulse": "number"}
    return {
        "holdout": 0,
        "subjects": {"source": folder / "people.csv", "id": "id", "person": "nhs", "ends": "until"}
        | {"columns": {"sex": "category", "weight": "number"}},
        "events": {
            "visits": {"source": folder / "visits.csv", "key": "visit", "time": "day", "columns": visits},
            "codes": {"source": folder / "codes.csv", "parent": "visits"}
            | {"columns": {"icd": {"type": "code", "system": "icd10"}}},
        },
        "privacy": {"epsilon": 20} | privacy,
    }


@dataclass
class Tape(Mechanisms):
    """Records what it is asked. Given an earlier tape, it answers from that."""

    earlier: Tape | None = None
    calls: list = field(default_factory=list)
    faults: list = field(default_factory=list)

    def counts(self, *question):
        return self._answer(super().counts, np.linalg.norm, *question)

    def best(self, *question):
        return self._answer(super().best, lambda change: np.abs(change).max(), *question)

    def keys(self, *question):
        def size(change):
            return np.linalg.norm(change) if np.count_nonzero(change) <= MOST_KEYS else np.inf

        return self._answer(super().keys, size, *question)

    def _answer(self, mechanism, size, name, true, *terms):
        if not self.earlier:
            self.calls.append((name, true, terms, mechanism(name, true, *terms)))
            return self.calls[-1][-1]
        self.calls.append(asked := self.earlier.calls[len(self.calls)])
        if (
            asked[0] != name
            or asked[2] != terms
            or (not isinstance(true, dict) and true.shape != asked[1].shape)
        ):
            self.faults.append(f"{name}: another question was asked")
        elif size(pd.Series(true, dtype=float).sub(pd.Series(asked[1], dtype=float), fill_value=0)) > UNIT:
            self.faults.append(f"{name}: one person changed it by more than its sensitivity")
        return asked[-1]


def run_on(folder: Path, tape: Tape, tables=None) -> dict:
    with patch.object(Ledger, "charge", lambda *_: tape):
        cohortsmith.generate(study_in(folder, tables), folder / "run")
    return {part: checksums(locate(folder / "run/confidential" / part)) for part in ("model", "candidate")}


def faults(folder: Path, recorded: tuple[Tape, dict], neighbour: str) -> list[str]:
    tape = Tape(recorded[0])
    try:
        written = run_on(folder, tape, with_one_more(**NEIGHBOURS[neighbour]))
    except cohortsmith.CohortsmithError:
        return tape.faults or ["the replay stopped"]
    return tape.faults + [f"the {part} differs" for part, own in written.items() if own != recorded[1][part]]


def record(folder: Path) -> tuple[Tape, dict]:
    return (tape := Tape()), run_on(folder, tape)
