"""A lower bound on epsilon, from many fits with and without one person (Jagielski et al. 2020).

python benchmarks/epsilon.py [--epsilon 4] [--runs 400]

The person has a sex that nobody else has, and an extreme weight, both declared as possible. The attack
weighs all the noisy counts that the person falls in, as no reader of a release could. Half of the runs
choose its threshold, and the other half bound its error rates at 95%.
"""

import argparse
import tempfile
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
from scipy.stats import binomtest

import cohortsmith
from cohortsmith.private import marginals
from cohortsmith.private.curator import Curator, added
from cohortsmith.private.fitting import fit_private
from cohortsmith.private.ledger import whole_budget
from cohortsmith.private.mechanisms import UNIT, Mechanisms
from cohortsmith.private.records import records_in
from cohortsmith.storage.run_folder import RunFolder

SIZE = 2_000


class Attack(Mechanisms):
    """Keeps the log likelihood ratio of the answers, for the person being in."""

    def __init__(self) -> None:
        self.ratio, self.sides = 0.0, []

    def counts(self, name: str, true: np.ndarray, rho: float) -> np.ndarray:
        noisy, (without, within) = (
            super().counts(name, true, rho),
            (side[name].ravel() for side in self.sides),
        )
        self.ratio += rho * (np.square(noisy - without).sum() - np.square(noisy - within).sum()) / UNIT**2
        return noisy


def prepared(folder: Path, rows: pd.DataFrame, epsilon: float) -> tuple:
    folder.mkdir()
    rows.to_csv(folder / "people.csv", index=False)
    columns = {
        "sex": {"type": "category", "values": ["F", "M", "X"]},
        "weight": {"type": "number", "bounds": [30, 250]},
    }
    subjects = {"source": folder / "people.csv", "id": "id", "columns": columns}
    study = cohortsmith.load_study({"holdout": 0, "subjects": subjects, "privacy": {"epsilon": epsilon}})
    cohortsmith.prepare(study, folder / "run")
    tables = RunFolder.open(folder / "run").prepared
    return study, tables.layout(), list(records_in(tables, tables.layout(), [""], 0))


def ratio(sides: list[tuple], side: int) -> float:
    (study, layout, _), attack = sides[side], Attack()

    def scan(tally):
        attack.sides = [added(map(tally, records)) for *_, records in sides]
        return attack.sides[side]

    privacy = study.privacy
    fit_private(
        study, layout, Curator(scan, attack, whole_budget(privacy), privacy.delta / 4, privacy.min_subjects)
    )
    return attack.ratio


def bound(without: np.ndarray, within: np.ndarray, threshold: float, delta: float) -> float:
    found, false = (
        binomtest(int((own > threshold).sum()), len(own)).proportion_ci(0.95) for own in (within, without)
    )
    return float(np.log(max(found.low - delta, 1e-9) / false.high))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--epsilon", type=float, default=4)
    parser.add_argument("--runs", type=int, default=400, help="on each side")
    arguments, rng = parser.parse_args(), np.random.default_rng(0)
    rows = pd.DataFrame(
        {"id": range(SIZE), "sex": rng.choice(["F", "M"], SIZE), "weight": rng.normal(75, 12, SIZE).round()}
    )
    with (
        tempfile.TemporaryDirectory() as folder,
        patch.object(marginals, "STEPS", 1),
    ):  # Post-processing only.
        tables = rows, pd.concat([rows, pd.DataFrame({"id": [SIZE], "sex": "X", "weight": 249.0})])
        sides = [
            prepared(Path(folder) / str(side), own, arguments.epsilon) for side, own in enumerate(tables)
        ]
        ratios = np.array([[ratio(sides, side) for _ in range(arguments.runs)] for side in (0, 1)])
    first, second, delta = ratios[:, ::2], ratios[:, 1::2], sides[0][0].privacy.delta
    threshold = max(
        np.quantile(first[0], np.linspace(0.5, 0.99, 50)), key=lambda own: bound(*first, own, delta)
    )
    print(f"Stated epsilon {arguments.epsilon:g}, lower bound {bound(*second, threshold, delta):.2f}")
    # A Gaussian mechanism's log likelihood ratio has a mean of its rho.
    print(f"Stated rho {whole_budget(sides[0][0].privacy):.3f}, seen {np.ptp(ratios.mean(axis=1)) / 2:.3f}")


if __name__ == "__main__":
    main()
