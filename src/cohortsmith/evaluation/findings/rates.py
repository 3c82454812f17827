"""Tables of rates on each sample, and what stands out in them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy import stats
from scipy.special import logit

from cohortsmith.columns.arrays import Array, Floats
from cohortsmith.evaluation.findings.results import Finding, Rate, Strength, Topic

FALSE_FINDINGS = 0.05  # The most that undamaged data has of any finding at all, by Bonferroni's correction.
LEAST_TESTED = 8  # Fewer subjects on either side of a rate cannot make it significant.
RULE_EXPECTED = 10  # Chance would give so many cases of a thing that never happens.
SCARCE = 0.6  # Of what no relation would give. A rule that one side keeps leaves a half at most.
NOTICEABLE, SERIOUS = (0.1, 2), (0.4, 3)  # Cohen's h, or the ratio of the rates.
MOST_OF_A_KIND = 5
CLEAR, CLEAR_CORRELATION, LEAST_RELATIONS = 5, 0.05, 5


@dataclass(frozen=True)
class Counts:
    """One sample's subjects, as [rows, columns] or what broadcasts to it."""

    hits: Array
    totals: Array
    expected: Array | None = None
    """The hits that there would be with no relation."""


@dataclass(frozen=True)
class Table:
    kind: str
    topic: Topic
    counts: Sequence[Counts]
    """Of the reference, the control, a synthetic sample as large, and any more synthetic subjects."""
    words: Callable[[int, int], str]
    wanted: Array | bool = True
    only_rules: bool = False
    """Whether a rate counts only where real subjects hardly have it."""

    def pooled(self) -> list[Floats]:
        """Real hits, totals and expected hits, then synthetic ones."""
        pooled = []
        for side in (self.counts[:2], self.counts[2:]):
            hits = np.sum([own.hits for own in side], axis=0, dtype=float)
            totals = np.broadcast_to(np.sum([own.totals for own in side], axis=0, dtype=float), hits.shape)
            expected = sum(np.nan if own.expected is None else own.expected for own in side)
            pooled += [hits, totals, np.broadcast_to(expected, hits.shape)]
        return pooled


def findings_in(table: Table, level: float, design_effect: float) -> tuple[list[Finding], int]:
    """The worst few by Fisher's exact test at this family-wise level, and how many rates were compared.

    Counts are divided by `design_effect`, where people are several subjects.
    """
    hits, totals, expected, their_hits, their_totals, their_expected = pooled = table.pooled()
    together = hits + their_hits
    tested = table.wanted & (np.minimum(totals, their_totals) >= LEAST_TESTED)
    tested &= np.minimum(together, totals + their_totals - together) >= LEAST_TESTED
    # Where a rule may hold. Chosen by both sides together, so they can be a small family of their own.
    scarce = tested & (expected >= RULE_EXPECTED) & (together <= SCARCE * (expected + their_expected))
    rows, columns = np.nonzero(tested & (hits <= 0.02 * totals) if table.only_rules else tested)
    cells = [each[rows, columns] for each in pooled]
    levels = level / 2 / np.where((scarce & (hits == 0))[rows, columns], scarce.sum(), tested.sum())
    found = []
    for cell, strength, is_serious in _clear(cells, levels, design_effect):
        real, synthetic = (Rate(int(cells[at][cell]), int(cells[at + 1][cell])) for at in (0, 3))
        found.append((is_serious, strength, int(rows[cell]), int(columns[cell]), real, synthetic))
    worst: list[Finding] = []
    seen: set[tuple[str, int]] = set()
    for is_serious, strength, row, column, real, synthetic in sorted(
        found, key=lambda one: one[:2], reverse=True
    ):
        # One fault shows in many cells. A row or column speaks once, unless the table has few.
        keys = {("row", row), *([("column", column)] if hits.shape[1] > 20 else [])}
        if not keys & seen and len(worst) < MOST_OF_A_KIND:
            seen |= keys
            grade: Literal["fair", "poor"] = "poor" if is_serious else "fair"
            is_rule = real.hits in (0, real.total)
            text = " ".join(table.words(row, column).split())
            worst.append(Finding(table.kind, table.topic, text, real, synthetic, grade, is_rule, strength))
    return worst, int(tested.sum())


def _clear(pooled: Sequence[Floats], levels: Floats, design_effect: float) -> list[tuple[int, float, bool]]:
    """The cells that differ clearly and noticeably, with their standard errors and whether it is serious."""
    hits, totals, expected, their_hits, their_totals, their_expected = pooled
    shares = np.array([hits / totals, their_hits / their_totals])
    both = (hits + their_hits) / (totals + their_totals)
    strength = np.ptp(shares, axis=0) / np.sqrt(
        design_effect * both * (1 - both) * (1 / totals + 1 / their_totals)
    )
    h, rarer = np.ptp(2 * np.arcsin(np.sqrt(shares)), axis=0), np.where(both < 0.5, shares, 1 - shares)
    noticeable, serious = (
        (h >= least) | (rarer.max(axis=0) >= ratio * rarer.min(axis=0))
        for least, ratio in (NOTICEABLE, SERIOUS)
    )
    # A code that is simply too common shifts all its relations, and is a finding of its own.
    shift = _log_odds(their_hits, their_totals) - _log_odds(hits, totals)
    explained = np.nan_to_num(_log_odds(their_expected, their_totals) - _log_odds(expected, totals))
    cells = np.flatnonzero(noticeable & (strength > 2.5) & (explained * shift < shift**2 / 2))
    own, size, other, other_size = (
        np.rint(each[cells] / design_effect) for each in (hits, totals, their_hits, their_totals)
    )
    fewer = shares[0, cells] < shares[1, cells]
    p_values = (
        2
        * stats.hypergeom.sf(
            np.where(fewer, other, own) - 1, size + other_size, own + other, np.where(fewer, other_size, size)
        )
        if len(cells)
        else np.empty(0)
    )
    return [
        (int(cell), float(strength[cell]), bool(serious[cell])) for cell in cells[p_values < levels[cells]]
    ]


def _log_odds(hits: Floats, totals: Floats) -> Floats:
    return logit(np.clip((hits + 0.5) / (totals + 1), 1e-9, 1 - 1e-9))


def strength_of(table: Table) -> Strength | None:
    """The slope of synthetic on real relations, over the same slope for other real subjects."""
    if table.counts[0].expected is None:
        return None
    real, control, synthetic = (_deviations(counts, table.wanted) for counts in table.counts[:3])
    (size, clear), kept = real, None
    if clear.sum() >= LEAST_RELATIONS and (slope := (control[0] * size)[clear].sum()) > 0:
        kept = float((synthetic[0] * size)[clear].sum() / slope)
    invented, floor = (
        float(np.mean(size[theirs] / own[theirs] < 0.25)) if theirs.sum() >= LEAST_RELATIONS else None
        for own, theirs in (synthetic, control)
    )
    return (
        None
        if kept is None and invented is None
        else Strength(table.kind, int(clear.sum()), kept, invented, floor)
    )


def _deviations(counts: Counts, wanted: Array | bool) -> tuple[Floats, np.ndarray]:
    """Each cell's excess over no relation, in standard errors; and whether it is a clear relation."""
    assert counts.expected is not None
    variance = counts.expected * (1 - counts.expected / np.maximum(counts.totals, 1))
    size = (counts.hits - counts.expected) / np.sqrt(np.maximum(variance, 0) + 1)
    supported = np.maximum(counts.hits, counts.expected) >= RULE_EXPECTED
    least = max(CLEAR, CLEAR_CORRELATION * np.sqrt(np.max(counts.totals, initial=0)))
    return size, wanted & supported & (np.abs(size) > least)
