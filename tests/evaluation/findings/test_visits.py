import numpy as np
import pandas as pd
from support.faults import write_study

import cohortsmith

STUDY = {
    "subjects": {"source": "subjects.csv", "id": "id", "columns": {"age": "number"}},
    "events": {
        "stays": {
            "source": "stays.csv",
            "key": "stay",
            "time": "admitted",
            "columns": {"left": {"type": "number", "after": "admitted"}},
        },
        "labs": {"source": "labs.csv", "time": "taken", "parent": {"table": "stays", "column": "stay"}},
    },
}


def tables(seed, late):
    random, ids = np.random.default_rng(seed), np.arange(400) + 1000 * seed
    admitted = random.uniform(0, 900, 400).round(2)
    taken = admitted + np.where(np.arange(400) < late, 9, 1)
    return {
        "subjects.csv": pd.DataFrame({"id": ids, "age": random.integers(20, 90, 400)}),
        "stays.csv": pd.DataFrame({"id": ids, "stay": ids, "admitted": admitted, "left": admitted + 3}),
        "labs.csv": pd.DataFrame({"id": ids, "stay": ids, "taken": taken}),
    }


def test_rows_outside_their_visit_are_found(tmp_path):
    study, theirs = write_study(tmp_path, STUDY, tables(1, late=0)), tmp_path / "theirs"
    theirs.mkdir()
    for name, rows in tables(2, late=80).items():
        rows.to_csv(theirs / name, index=False)
    cohortsmith.evaluate(study, tmp_path / "run", synthetic=theirs)
    findings = cohortsmith.report(study, tmp_path / "run")["findings"]
    assert any(finding.startswith("Subjects with labs outside their visit: 0 of") for finding in findings)
