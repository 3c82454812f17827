import numpy as np
import pandas as pd
import pytest
from support.faults import write_study

import cohortsmith
from cohortsmith.columns.encodings import Encodings
from cohortsmith.model.corpus import Corpus
from cohortsmith.model.generator import Generator
from cohortsmith.storage.files import locate
from cohortsmith.storage.run_folder import RunFolder


@pytest.fixture(scope="session")
def study(tmp_path_factory):
    """Each subject refills one drug of their own, and a test follows each refill on the same day."""
    rng, rows = np.random.default_rng(0), []
    for subject in range(400):
        drug, start = rng.integers(30), rng.integers(1, 300)
        for refill in range(rng.integers(2, 60 if subject < 8 else 8)):
            day = start + 30 * refill
            rows += [(subject, day, "refill", f"d{drug}", None), (subject, day, "test", None, drug + day % 7)]
        rows.append((subject, day + rng.integers(1, 30), rng.choice(["died", "moved"]), None, None))
    tables = {
        "s.csv": {"id": range(420), "sex": rng.choice(["f", "m"], 420)},
        "e.csv": pd.DataFrame(rows, columns=["id", "day", "kind", "drug", "value"]),
    }
    settings = {
        "holdout": 0,
        "subjects": {"source": "s.csv", "id": "id", "columns": {"sex": "category"}},
        "events": {
            "e": {
                "source": "e.csv",
                "time": "day",
                "labels": "kind",
                "columns": {"drug": "category", "value": "number"},
            }
        },
    }
    file = write_study(tmp_path_factory.mktemp("refills"), settings, tables, steps=200)
    cohortsmith.generate(file, file.parent / "run")
    return file


@pytest.fixture(scope="session")
def trained(study):
    run = RunFolder(locate(study.parent / "run"))
    encodings = Encodings.model_validate_json(run.prepared.encodings_file.read_bytes())
    return Generator.load(run.model), Corpus.open(
        run.prepared, encodings, cohortsmith.load_study(study).model
    )
