"""What the search for faults finds."""

from dataclasses import dataclass
from typing import Literal

Topic = Literal["subjects", "relations", "frequency", "timing", "values"]


@dataclass(frozen=True)
class Rate:
    """So many subjects out of so many."""

    hits: int
    total: int

    @property
    def share(self) -> float:
        return self.hits / self.total


@dataclass(frozen=True)
class Finding:
    """A rate that differs by more than chance, and by enough to matter."""

    kind: str
    topic: Topic
    text: str
    """What is counted, in the data's own words. It names only values that many subjects hold."""
    real: Rate
    synthetic: Rate
    grade: Literal["fair", "poor"]
    is_rule: bool
    """Whether real subjects never, or always, do this."""
    strength: float
    """In standard errors."""


@dataclass(frozen=True)
class Strength:
    """Of one kind of relation."""

    kind: str
    relations: int
    """How many are clear in the reference."""
    kept: float | None
    """1 is as strong as in other real subjects, and 0 is lost."""
    invented: float | None
    """The share of clear synthetic relations that real subjects lack."""
    invented_floor: float | None


@dataclass(frozen=True)
class Replicated:
    """How one sample answers the questions, beside the reference."""

    repeated: float | None
    """Of the reference's clear findings, the share that it finds too."""
    false: float | None
    """Of its own clear findings, the share that the reference does not support."""
    overlap: float


@dataclass(frozen=True)
class Answer:
    question: str
    real: tuple[float, float, float]
    """An odds ratio, and its 95% interval."""
    synthetic: tuple[float, float, float]


@dataclass(frozen=True)
class Analyses:
    """Ordinary questions that nobody declared."""

    questions: int
    clear: int
    """The reference's clear findings."""
    synthetic: Replicated
    floor: Replicated
    worst: list[Answer]


@dataclass(frozen=True)
class Findings:
    subjects: int
    """In each of the samples."""
    compared: int
    """How many rates."""
    worst: list[Finding]
    """Worst first, and at most a few of a kind."""
    strengths: list[Strength]
    analyses: Analyses | None
