"""Everything that an evaluation finds, and its form on disk."""

from dataclasses import dataclass, field
from typing import Self

from pydantic import TypeAdapter
from upath import UPath

from cohortsmith.columns.layout import Clock
from cohortsmith.evaluation.privacy.results import PrivacyResult
from cohortsmith.evaluation.replication.results import Replication
from cohortsmith.evaluation.rules import RuleCount
from cohortsmith.evaluation.utility.results import Utility

FILE = "evaluation.json"


@dataclass(frozen=True)
class Timeline:
    """One synthetic subject, without an id."""

    baseline: dict[str, str]
    labels: list[str]
    times: list[float]


@dataclass(frozen=True)
class Overview:
    rows: dict[str, tuple[int, int]]
    """Each table's rows: the training subjects', and the synthetic ones."""
    clock: Clock | None
    timelines: list[Timeline]


@dataclass(frozen=True)
class Evaluation:
    overview: Overview
    utility: Utility | None
    """Of the first copy. None when there are too few subjects to compare."""
    replications: list[Replication]
    """Pooled over the copies."""
    privacy: PrivacyResult
    """Of the copy that does worst, among those meant for sharing."""
    copies: int
    rules: list[RuleCount] = field(default_factory=list)
    """Of the first copy."""

    @classmethod
    def load(cls, folder: UPath) -> Self:
        return TypeAdapter(cls).validate_json((folder / FILE).read_bytes())

    def save(self, folder: UPath) -> None:
        (folder / FILE).write_bytes(TypeAdapter(Evaluation).dump_json(self))
