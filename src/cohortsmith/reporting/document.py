"""What a report holds. `report.json` is exactly this."""

import math
from dataclasses import dataclass, field
from typing import Literal

from cohortsmith.evaluation.privacy.results import Verdict
from cohortsmith.evaluation.results import Evaluation

FORMAT = 1
"""Rises when a field of `report.json` is removed or changes its meaning."""

Grade = Literal["good", "fair", "poor", "unknown"]


@dataclass(frozen=True)
class Use:
    name: str
    evidence: str
    grade: Grade | None
    """None for a limit that holds whatever the figures."""
    section: str
    """Where the report shows the evidence."""


@dataclass(frozen=True)
class Verdicts:
    privacy: Verdict
    sharing: str
    """The answer to "Can this be shared?"."""
    because: str
    advice: list[str]
    good_for: list[Use]
    not_for: list[Use]
    findings: list[str] = field(default_factory=list)
    """The worst of each kind, in the data's own words."""
    headline: str = ""
    """How the analyses that nobody declared came out."""


@dataclass(frozen=True)
class SetAside:
    """Rows that could not be used, and so count in no figure."""

    side: Literal["real", "synthetic"]
    table: str
    reason: str
    rows: int
    share: float


@dataclass(frozen=True)
class Coarsened:
    table: str
    column: str
    share: float


@dataclass(frozen=True)
class Loss:
    step: float
    training: float | None
    validation: float | None


@dataclass(frozen=True)
class Repair:
    table: str
    rule: str
    action: Literal["redrawn", "removed", "computed"]
    rows: int


@dataclass(frozen=True)
class Guarantee:
    """Of differential privacy, for all the fits of a run folder together."""

    epsilon: float
    delta: float
    person: list[str]
    """The columns that say who a person is. Empty when each subject is one."""
    spent: float
    """This fit's share of the budget."""
    split: dict[str, float]
    """The shares of that, by purpose."""

    @property
    def terms(self) -> str:
        return f"epsilon {self.epsilon:g} and delta {self.delta:g}"

    @property
    def odds(self) -> str:
        return f"{math.exp(self.epsilon):,.{1 if self.epsilon < 3 else 0}f}"


@dataclass(frozen=True)
class Making:
    """What happened to the data on its way."""

    min_subjects: int
    set_aside: list[SetAside]
    coarsened: list[Coarsened]
    """Largest first. Empty, like `losses`, for another tool's tables."""
    losses: list[Loss]
    repairs: list[Repair] = field(default_factory=list)
    """Of drawn rows that broke a rule."""
    guarantee: Guarantee | None = None


@dataclass(frozen=True)
class Provenance:
    study: str
    study_fingerprint: str
    seed: int
    created: str
    own_tables: bool
    """Whether this run generated the tables."""
    tables: str
    tables_fingerprint: str
    """A digest of the evaluated files' checksums."""
    versions: dict[str, str]


@dataclass(frozen=True)
class Report:
    format: int
    verdicts: Verdicts
    evaluation: Evaluation
    making: Making
    provenance: Provenance
