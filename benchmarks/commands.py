"""Run a command as a user would, and say what it cost."""

import resource
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

SETS = ("ontario", "nafld", "nafld_labs", "eicu")
CODED_SETS = ("synthea", "diabetes", "eicu", "oncology")
STUDIES = Path(__file__).parents[1] / "conf/bench"


class Cost(NamedTuple):
    wall: float
    cpu: float
    output: str


def timed(*command: object, env: dict[str, str] | None = None) -> Cost:
    """CPU time is that of the whole process and its children, imports included."""
    before, started = resource.getrusage(resource.RUSAGE_CHILDREN), time.monotonic()
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, env=env)
    if done.returncode:
        sys.exit(done.stderr)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    cpu = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    return Cost(time.monotonic() - started, cpu, done.stdout)


def cohortsmith(*arguments: object) -> Cost:
    return timed(sys.executable, "-m", "cohortsmith", *arguments)


def study_with(name: str, settings: str, folder: Path) -> Path:
    """A bench set's study, with some top-level keys added."""
    study = folder / f"{name}.yaml"
    study.write_text(f"{(STUDIES / study.name).read_text()}{settings}\n")
    return study
