"""Synthetic linked health tables, with evidence of utility and privacy.

Each command is also a function here. They load on first use, so that importing the package is instant.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from cohortsmith.drafting.draft import init as init
    from cohortsmith.errors import CohortsmithError as CohortsmithError
    from cohortsmith.errors import PrivacyError as PrivacyError
    from cohortsmith.pipeline.check import check as check
    from cohortsmith.pipeline.demo import demo as demo
    from cohortsmith.pipeline.evaluate import evaluate as evaluate
    from cohortsmith.pipeline.generate import generate as generate
    from cohortsmith.pipeline.prepare import prepare as prepare
    from cohortsmith.pipeline.release import release as release
    from cohortsmith.pipeline.report import report as report
    from cohortsmith.pipeline.run import run as run
    from cohortsmith.pipeline.runtime import Runtime as Runtime
    from cohortsmith.pipeline.split import split as split
    from cohortsmith.pipeline.synthesize import Synthesis as Synthesis
    from cohortsmith.pipeline.synthesize import synthesize as synthesize
    from cohortsmith.pipeline.train import train as train
    from cohortsmith.pipeline.tune import tune as tune
    from cohortsmith.simulation import simulate as simulate
    from cohortsmith.study import Study as Study
    from cohortsmith.study import load_study as load_study

_HOMES = {
    "CohortsmithError": "errors",
    "PrivacyError": "errors",
    "Runtime": "pipeline.runtime",
    "Study": "study",
    "Synthesis": "pipeline.synthesize",
    "check": "pipeline.check",
    "demo": "pipeline.demo",
    "evaluate": "pipeline.evaluate",
    "generate": "pipeline.generate",
    "init": "drafting.draft",
    "load_study": "study",
    "prepare": "pipeline.prepare",
    "release": "pipeline.release",
    "report": "pipeline.report",
    "run": "pipeline.run",
    "simulate": "simulation",
    "split": "pipeline.split",
    "synthesize": "pipeline.synthesize",
    "train": "pipeline.train",
    "tune": "pipeline.tune",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
