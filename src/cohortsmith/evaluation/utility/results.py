"""What the utility measures find. Every field survives JSON: a figure that does not exist is None."""

from dataclasses import dataclass
from typing import Literal

from cohortsmith.columns.layout import Kind
from cohortsmith.evaluation.findings.results import Findings

QueryKind = Literal["aggregate", "filter", "filter-aggregate"]


@dataclass(frozen=True)
class Figure:
    """A figure between real and synthetic subjects, and the same between two real samples."""

    value: float
    floor: float
    floor_high: float | None = None
    """The floor's 95th percentile over ways of splitting the real subjects, where there are several."""


@dataclass(frozen=True)
class Distribution:
    """One variable's Hellinger distance, and its shares in a form to draw."""

    name: str
    kind: Kind
    distance: Figure
    levels: list[str]
    """A category's commonest values. Its shares have one more entry, for all other values."""
    edges: list[float]
    """Even bins of a number, or of a date in seconds since 1970. The outer bins hold the tails."""
    real: list[float]
    synthetic: list[float]
    real_missing: float
    synthetic_missing: float


@dataclass(frozen=True)
class Variables:
    mean: Figure
    distributions: list[Distribution]


@dataclass(frozen=True)
class Matrices:
    """A square table on both sides, over the same names."""

    names: list[str]
    real: list[list[float]]
    synthetic: list[list[float]]


@dataclass(frozen=True)
class Transitions:
    """The Hellinger distance of the next label, averaged over the runs of `order` labels before it."""

    order: int
    plain: Figure
    weighted: Figure
    shares: Matrices | None
    """First order only: the chance of the next label (columns) after each common label (rows)."""


@dataclass(frozen=True)
class Histories:
    event_mix: Distribution
    length: Distribution
    timing: Variables
    attributes: Variables | None
    transitions: list[Transitions]


@dataclass(frozen=True)
class Joint:
    distance: Figure
    columns: int
    correlations: Matrices
    """Of the normal scores of the columns that are most related in the real data."""


@dataclass(frozen=True)
class Distinguishability:
    score: Figure
    """0 when real and synthetic subjects cannot be told apart, 1 when they always can."""
    auc: Figure
    subjects: int
    """On each side."""
    tells: list[tuple[str, float]]
    """The summaries that the classifier leant on most, with their shares of its gain."""


@dataclass(frozen=True)
class QueryScore:
    """One random query on both sides."""

    kind: QueryKind
    sql: str
    real_rows: int
    synthetic_rows: int
    distance: Figure
    """Hellinger, over its groups' counts."""
    unmatched: Figure
    """The share of rows in groups that one side lacks."""
    error: Figure | None
    """The count-weighted RMSE of matched aggregates, in standard deviations of the real column."""
    published_euclidean: float | None
    """1 / sqrt(matched groups) whatever the data, so no measure of anything. See docs/utility.md."""


@dataclass(frozen=True)
class QuerySummary:
    queries: int
    distance: Figure
    """The mean."""
    unmatched: Figure
    """The mean."""
    error: Figure | None
    """The median."""
    published_euclidean: float | None
    empty: int
    """Queries that found real rows and no synthetic ones."""


@dataclass(frozen=True)
class RandomCohorts:
    overall: QuerySummary
    kinds: dict[QueryKind, QuerySummary]
    worst: list[QueryScore]
    """Those furthest above their floor."""


@dataclass(frozen=True)
class Utility:
    subjects: int
    """In each of the samples compared."""
    baseline: Variables | None
    histories: Histories | None
    joint: Joint | None
    distinguishability: Distinguishability
    random_cohorts: RandomCohorts | None
    findings: Findings | None = None
    """None only in a report from before there were any."""
