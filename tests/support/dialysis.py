"""A made-up dialysis register whose rows keep many rules, and a way to run any extract from its draft."""

from pathlib import Path

import numpy as np
import pandas as pd
import yaml
from support.faults import generated

import cohortsmith

MONDAY, DAY = pd.Timestamp("2019-01-07"), pd.Timedelta(days=1)
STAGES = ["referred", "listed", "treated"]


def register(folder: Path, size: int = 400) -> Path:
    """Patients, their courses, each course's sessions, and each session's readings. Keys are composite."""
    rng, courses, sessions, readings = np.random.default_rng(0), [], [], []
    patients = pd.DataFrame({"patient_id": 1 + np.arange(size), "sex": rng.choice(["F", "M"], size)})
    patients["birth_date"] = MONDAY - rng.integers(7_000, 30_000, size) * DAY
    patients["height"] = rng.normal(170, 9, size).round()
    patients["weight"] = rng.normal(78, 14, size).round(1)
    patients["bmi"] = (patients.weight / (patients.height / 100) ** 2).round(1)
    patients["teeth"] = rng.integers(1, 33, size)
    patients["filled_teeth"] = rng.binomial(patients.teeth, rng.random(size))
    for patient, born in zip(patients.patient_id, patients.birth_date, strict=True):
        start = MONDAY + 7 * int(rng.integers(100)) * DAY
        for course in range(1, rng.integers(2, 5)):
            weeks, machine, fees = int(rng.integers(1, 5)), f"machine {rng.integers(5)}", 0
            for session in range(1, weeks + 1):
                key = {"patient_id": patient, "course_no": course, "session_no": session}
                day, fee = start + (7 * session - int(rng.integers(3, 8))) * DAY, int(rng.integers(50, 400))
                fees += fee
                sessions.append(key | {"session_date": day, "machine": machine, "fee": fee})
                for vital in rng.choice(
                    ["pulse", "systolic", "oxygen", "glucose"], rng.integers(1, 4), False
                ):
                    readings.append(key | {"vital": vital, "level": round(rng.normal(100, 15))})
            end = start + 7 * weeks * DAY
            courses.append(
                {"patient_id": patient, "course_no": course, "start_date": start, "end_date": end}
                | {"stage": STAGES[course - 1], "machine": machine, "total_fee": fees}
                | {"age": (start - born).days * 4 // 1461}
            )
            start = end + 7 * int(rng.integers(1, 6)) * DAY
    folder.mkdir(parents=True)
    tables = {"patients": patients, "courses": courses, "sessions": sessions, "readings": readings}
    for name, rows in tables.items():
        pd.DataFrame(rows).to_csv(folder / f"{name}.csv", index=False)
    return folder


def drafted(folder: Path, edit=lambda study: None, steps: int = 20) -> Path:
    """The study that `init` drafts of `folder / "in"`."""
    study = yaml.safe_load(cohortsmith.init(folder / "in", relative_to=folder))
    study["model"] = {"max_steps": steps}
    edit(study)
    (folder / "study.yaml").write_text(yaml.safe_dump(study, sort_keys=False))
    return folder / "study.yaml"


def tables_of(study: Path) -> dict[str, pd.DataFrame]:
    tables = {file.stem: pd.read_csv(file) for file in generated(study).glob("*.csv")}
    return {
        name: rows.assign(**{column: pd.to_datetime(rows[column]) for column in rows.filter(like="_date")})
        for name, rows in tables.items()
    }
