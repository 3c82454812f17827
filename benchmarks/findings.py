"""Whether faults planted in real subjects reach the report's first screen, and how often sound data alarms.

    python benchmarks/findings.py DATA/bench/synthea [--seeds 10]

A set's subjects are shuffled. One half is the study, and the other, which it never saw, stands in for the
synthetic data: as it is for each seed, and then with each fault planted alone.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from privacy import CATEGORIES, read
from support.damage import DAMAGE, baselines_unrelated

from cohortsmith.evaluation.findings.search import Declared, search
from cohortsmith.reporting.findings import first_screen, sentence

SCALES = {"lab_result": "lab_name", "days": "code"}


def findings(everyone, seed, plant=None):
    rng = np.random.default_rng(seed)
    study, fresh = map(everyone.only, np.array_split(rng.permutation(everyone.ids), 2))
    if plant and not (fresh := plant(fresh, rng)):
        return None
    with tempfile.TemporaryDirectory() as folder:
        real, synthetic = (tables.cohort(Path(folder), CATEGORIES) for tables in (study, fresh))
        slots = {field.name: field.slot for field in real.layout.attributes}
        scales = {slots[name]: slots[by] for name, by in SCALES.items() if {name, by} <= slots.keys()}
        return search(*real.samples(*[len(real) // 2] * 2, seed=seed), synthetic, Declared(scales), seed)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("path", type=Path)
    parser.add_argument("--seeds", type=int, default=10)
    options = parser.parse_args()
    everyone = read(options.path)
    sound = [findings(everyone, seed) for seed in range(options.seeds)]
    alarms = [sentence(found.worst[0]) for found in sound if found.worst]
    print(f"{options.path.name}: a false finding in {len(alarms)} of {options.seeds} runs {alarms}")
    for plant, kinds in DAMAGE.items():
        applies = everyone.events is not None or plant is baselines_unrelated
        if applies and (found := findings(everyone, 0, plant)):
            named = [sentence(finding) for finding in first_screen(found.worst) if finding.kind in kinds]
            print(f"    {plant.__name__}: {named[0] if named else 'NOT NAMED'}", flush=True)


if __name__ == "__main__":
    main()
