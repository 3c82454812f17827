"""The judges' figures on the bench sets, as means over seeds.

python benchmarks/fidelity.py BENCH [--sets nafld] [--seeds 1] [--model '{preset: published, max_steps: 3}']
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path

import numpy as np
from commands import CODED_SETS, SETS, cohortsmith, study_with, timed

JUDGES = {
    "judge.py": (SETS, ["excess error", "discriminator AUC", "closer to train", "impossible subjects"]),
    "clinical.py": (
        CODED_SETS,
        ["relations lost", "code AUC", "excess error", "broken: never together", "codes closer to train"],
    ),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("bench", type=Path, help="holds data/bench/ and judge/")
    parser.add_argument("--sets", nargs="+", default=list(dict.fromkeys(SETS + CODED_SETS)))
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--model", default="{}", help="the study's `model` section")
    parser.add_argument("--epsilon", default="null", help="for differential privacy")
    arguments = parser.parse_args()
    settings = f"model: {arguments.model}\nprivacy: {{epsilon: {arguments.epsilon}}}"
    data = arguments.bench / "data/bench"
    for name in arguments.sets:
        with tempfile.TemporaryDirectory() as temporary:
            folder, costs, seeds = Path(temporary), [], [str(seed) for seed in range(arguments.seeds)]
            for seed in seeds:
                study = study_with(name, f"seed: {seed}\n{settings}", folder)
                costs.append(cohortsmith("generate", study, "--data", data, "--out", folder / seed).cpu)
            print(f"{name}: {np.mean(costs):.1f} CPU s")
            candidates = [f"{seed}={folder / seed / 'confidential/candidate'}" for seed in seeds]
            for judge, (sets, figures) in JUDGES.items():
                if name in sets:
                    file = folder / "scores.json"
                    timed(
                        sys.executable,
                        arguments.bench / "judge" / judge,
                        data / name,
                        *candidates,
                        "--json",
                        file,
                    )
                    scores = json.loads(file.read_text())
                    means = {
                        each: np.mean([scores[seed].get(each, np.nan) for seed in seeds]) for each in figures
                    }
                    print(
                        f"  {judge}:",
                        ", ".join(f"{each} {mean:.4f}" for each, mean in means.items()),
                        flush=True,
                    )


if __name__ == "__main__":
    main()
