"""Each mechanism's figure on a planted cohort, with the mechanism and without it.

PYTHONPATH=tests python benchmarks/ablation.py [NAME ...]
"""

import sys
import tempfile
from collections.abc import Callable
from functools import cache
from pathlib import Path
from unittest.mock import patch

from support.planted import MECHANISMS


def tables_of(cohort: Callable) -> dict:
    with tempfile.TemporaryDirectory() as folder:
        return cohort(Path(folder))


def main() -> None:
    whole = cache(tables_of)
    print("| Mechanism | Figure | With | Without | Its test then |\n" + "| --- " * 5 + "|")
    for name in sys.argv[1:] or MECHANISMS:
        cohort, figure, measure, (low, high), switch, off = MECHANISMS[name]
        with patch(f"cohortsmith.{switch}", off):
            without = measure(**tables_of(cohort))
        verdict = "passes" if low <= without <= high else "fails"
        print(
            f"| {name} | {figure} | {measure(**whole(cohort)):.3g} | {without:.3g} | {verdict} |", flush=True
        )


if __name__ == "__main__":
    main()
