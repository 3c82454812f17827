"""What the privacy tests found."""

from dataclasses import dataclass, field
from typing import Literal

Verdict = Literal["pass", "fail", "inconclusive", "not assessed"]
WORST_FIRST: tuple[Verdict, ...] = ("fail", "not assessed", "inconclusive", "pass")


@dataclass(frozen=True)
class Figure:
    """An excess over people who cannot have leaked: 0 is no leak, and more is worse."""

    value: float
    low: float
    high: float
    """With `low`, a 90% interval, so each end is a one-sided 95% bound."""
    p_value: float
    """Before Holm's correction."""
    margin: float
    """The largest excess that is tolerated."""
    observed: float | None = None
    """The rate or mean that is tested, such as the share of training subjects that were copied."""
    expected: float | None = None
    """The same for the people it is compared with."""
    ruled_out: float | None = None
    """What the interval must stay under for a pass, where that is not the margin."""


@dataclass(frozen=True)
class PrivacyTest:
    name: str
    family: str
    """The key of its question."""
    title: str
    meaning: str
    """What the figure measures, in plain words."""
    advice: str
    """What to change when it fails."""
    verdict: Verdict
    reason: str
    """Why it has this verdict, in a sentence."""
    required: bool
    """Whether it must pass for the gate to open. Any test that fails closes the gate."""
    figure: Figure | None = None
    unseen_control: Figure | None = None
    """The figure when real subjects that the members never met stand in for the synthetic ones."""
    copy_control: Figure | None = None
    """The figure when a copy of the members does."""


@dataclass(frozen=True)
class Question:
    """One of the four that the tests answer between them."""

    family: str
    text: str
    answer: str
    verdict: Verdict


@dataclass(frozen=True)
class DisclosureRisk:
    """Attribute disclosure given identity disclosure, as published. It is shown, and does not gate."""

    synthetic: float
    real: float
    """The risk of releasing the training subjects themselves."""
    threshold: float
    quasi_identifiers: list[str]
    sensitive: list[str]
    population: int | None


@dataclass(frozen=True)
class RareValues:
    """A column's synthetic values that fewer than `min_subjects` real subjects hold or reach."""

    table: str
    column: str
    count: int
    """Distinct categories, or distinct numbers and dates beyond the range."""


@dataclass(frozen=True)
class PrivacyResult:
    verdict: Verdict
    """Only "pass" opens the gate unaided, and nothing opens it on "fail"."""
    summary: str
    """The verdict and its cause, in a sentence or two."""
    advice: list[str]
    """What to change. Empty on a pass."""
    tests: list[PrivacyTest]
    training_subjects: int
    holdout_subjects: int
    synthetic_subjects: int
    disclosure: DisclosureRisk | None = None
    rare_values: list[RareValues] = field(default_factory=list)
    assumptions: list[str] = field(default_factory=list)
    """The defaults that stood in for settings the study leaves out."""
    questions: list[Question] = field(default_factory=list)
    matches_found: bool = False
    """Whether more real records recur than chance easily explains, though too few to fail a test."""

    @property
    def may_be_accepted(self) -> bool:
        """Whether all that is lacking is evidence, which `--accept-unproven` can do without."""
        return self.verdict != "fail" and not self.matches_found
