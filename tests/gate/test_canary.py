"""A subject like no other must leave no trace outside `confidential/`."""

import json

import numpy as np
import pandas as pd
import pytest
import yaml
from support.patients import patients

import cohortsmith

CANARY = {"id": 777000777, "sex": "f", "region": "Zebulon Quux", "age": 50, "height": 987654.0}
CODE, LABEL, RESULT, LATE = "V03AB99", "xenon_level", 31415926.0, 271828
TRACES = ["777000777", "Zebulon", "987654", "V03", "xenon", "3141592", "27182"]

STUDY = {
    "holdout": {"ids": "holdout.csv"},
    "model": {"max_steps": 30},
    "subjects": {
        "source": "subjects.csv",
        "id": "id",
        "columns": {"sex": "category", "region": "category", "age": "number", "height": "number"},
    },
    "events": {
        "labs": {"source": "labs.csv", "time": "time", "labels": "event", "columns": {"value": "number"}},
        "drugs": {
            "source": "drugs.csv",
            "time": "time",
            "columns": {"atc": {"type": "code", "system": "atc"}},
        },
    },
    "analyses": {
        "tall": {
            "model": "logistic",
            "cohort": "tall.sql",
            "outcome": "tall",
            "predictors": ["age", "region"],
        }
    },
}


@pytest.mark.slow
def test_a_canary_leaves_no_trace(tmp_path, capfd):
    tables = patients(500, seed=0)
    tables["subjects"][["id"]][:100].to_csv(tmp_path / "holdout.csv", index=False)
    history = {"id": CANARY["id"], "time": np.append(np.arange(299), LATE)}
    canary = {
        "subjects": pd.DataFrame([CANARY]),
        "labs": pd.DataFrame(history | {"event": ["sbp", LABEL] * 150, "value": RESULT}),
        "drugs": pd.DataFrame(history | {"atc": CODE}),
    }
    for name, rows in tables.items():
        pd.concat([rows, canary[name]]).to_csv(tmp_path / f"{name}.csv", index=False)
    (tmp_path / "tall.sql").write_text("SELECT age, region, (height > 170)::INT AS tall FROM subjects")
    (tmp_path / "study.yaml").write_text(yaml.safe_dump(STUDY))

    cohortsmith.run(tmp_path / "study.yaml", tmp_path / "run", subjects=3000, accept_unproven=True)

    release = tmp_path / "run/release"
    texts = {file.name: file.read_text() for file in release.iterdir() if file.name != "SHA256SUMS"}
    texts["log"] = "".join(capfd.readouterr()).replace(str(tmp_path), "")
    assert set(texts) == {"subjects.csv", "labs.csv", "drugs.csv", "DATA_CARD.md", "UTILITY.md", "log"}
    assert "ordinary questions" in texts["UTILITY.md"]
    # A fresh id may hold any digits.
    released = {name: pd.read_csv(release / f"{name}.csv") for name in tables}
    texts |= {f"{name}.csv": rows.drop(columns="id").to_csv(index=False) for name, rows in released.items()}
    assert [(name, trace) for name, text in texts.items() for trace in TRACES if trace in text] == []
    assert CANARY["id"] not in set(released["subjects"]["id"])
    # Nor may a value between the canary's and everyone else's give it away.
    for name, column in [("subjects", "height"), ("labs", "value"), ("labs", "time"), ("drugs", "time")]:
        assert released[name][column].max() <= tables[name][column].max()
    assert released["drugs"]["id"].value_counts().max() < 100
    report = json.loads((tmp_path / "run/confidential/report.json").read_text())
    assert report["evaluation"]["privacy"]["rare_values"] == []
