"""A small registry as data frames, and its study with no sources."""

import numpy as np
import pandas as pd

STUDY = {
    "subjects": {"id": "nr", "columns": {"sex": "category", "weight": "number"}},
    "events": {"visits": {"time": "seen", "columns": {"reason": "category", "minutes": "number"}}},
    "model": {"max_steps": 5},
}


def registry(size=150):
    rng, count = np.random.default_rng(0), 3 * size
    people = {
        "nr": 5_000 + np.arange(size),
        "sex": rng.choice(["F", "M"], size),
        "weight": rng.normal(75, 9, size).round(1),
    }
    visits = {
        "nr": rng.choice(people["nr"], count),
        "seen": pd.to_datetime(rng.integers(18_000, 18_700, count), unit="D").date,
        "reason": rng.choice(["cough", "rash", "pain"], count),
        "minutes": rng.integers(5, 40, count),
    }
    return {"people": pd.DataFrame(people), "visits": pd.DataFrame(visits)}


def study_on(source_of):
    """With each table's source, from the name of its frame."""
    events = {"visits": STUDY["events"]["visits"] | {"source": source_of("visits")}}
    return STUDY | {"subjects": STUDY["subjects"] | {"source": source_of("people")}, "events": events}
