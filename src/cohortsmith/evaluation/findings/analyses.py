"""Analyses that nobody declared: ordinary questions, posed from the data and put to each sample.

Each answer is an odds ratio, adjusted for baseline by Mantel and Haenszel's method.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cohortsmith.columns import names
from cohortsmith.columns.arrays import Array, Floats, Ints
from cohortsmith.columns.grid import DAY
from cohortsmith.evaluation.findings.results import Analyses, Answer, Replicated
from cohortsmith.evaluation.findings.sample import Sample
from cohortsmith.evaluation.replication.agreement import Z, overlap

QUESTIONS = 300
MOST_TERMS, LEAST_EXPECTED, MOST_USES = 300, 5, 6
ADJUSTED_FOR, LEVELS = 3, 6  # Baseline columns, and the commonest levels of each.
CLEAR = 3.29  # p < 0.001
LEAST_CLEAR, WORST = 5, 6
RETURN_DAYS = 30


@dataclass(frozen=True, eq=False)
class _Design:
    """One sample, arranged for the questions. Each subject's index date is that of their middle event."""

    sample: Sample
    window: float

    @cached_property
    def index(self) -> Floats:
        lengths = self.sample.lengths
        return np.where(
            lengths > 0,
            np.append(self.sample.time, 0)[np.cumsum(lengths) - lengths + (lengths - 1) // 2],
            np.nan,
        )

    @cached_property
    def before(self) -> np.ndarray:
        return self.sample.first_times <= self.index[:, None]

    @cached_property
    def at_risk(self) -> np.ndarray:
        """[subjects, codes]: followed past the index date, and free of the code until then."""
        followed = np.append(self.sample.time, 0)[np.cumsum(self.sample.lengths) - 1] > self.index
        return followed[:, None] & ~self.before

    @cached_property
    def returned(self) -> np.ndarray:
        """[subjects, codes]: whether the code's first time is followed by another within the window."""
        sample, uses = self.sample, self.sample.uses
        starts = uses.starts[(uses.sizes > 1) & (uses.term[uses.starts] < len(sample.terms.codes))]
        flags, first = np.zeros(sample.has.shape, dtype=bool), uses.event[starts]
        flags[sample.owner[first], uses.term[starts]] = (
            sample.time[uses.event[starts + 1]] - sample.time[first] <= self.window
        )
        return flags

    @cached_property
    def levels(self) -> dict[str, Ints]:
        """The columns to adjust for, age and sex first."""
        traits, fields = self.sample.terms.traits, self.sample.terms.layout.baseline
        ranked = sorted(
            fields, key=lambda f: not (names.AGE(f.name) or names.BIRTH(f.name) or names.SEX(f.name))
        )
        levels: dict[str, Ints] = {}
        for field in ranked:
            own = [place for place, trait in enumerate(traits) if trait.slot == field.slot][: LEVELS - 1]
            if own and len(levels) < ADJUSTED_FOR:
                levels[field.slot] = np.column_stack(
                    [self.sample.traits[:, own], np.ones(len(self.sample))]
                ).argmax(axis=1)
        return levels

    def strata(self, *besides: str) -> Ints:
        strata = np.zeros(len(self.sample), dtype=np.int64)
        for slot, levels in self.levels.items():
            strata = strata if slot in besides else strata * LEVELS + levels
        return strata


@dataclass(frozen=True)
class _Form:
    """A kind of question."""

    flags: Callable[[_Design], tuple[Array, Array, Array]]
    """Exposures [subjects, A], then outcomes and who is counted for each, [subjects, B]."""
    words: Callable[[int, int], str]
    exposures: Sequence[str]
    outcomes: Sequence[str]
    """With `exposures`, what each is of. A question has two different things, and adjusts for neither."""


def replicate_questions(reference: Sample, control: Sample, synthetic: Sample, seed: int) -> Analyses | None:
    window = _window(reference)
    designs = [_Design(sample, window) for sample in (reference, control, synthetic)]
    forms, rng = list(_forms(reference, window)), np.random.default_rng(seed)
    texts, estimates = [], []
    for form in forms:
        flags = [
            [np.asarray(each[:, :MOST_TERMS], dtype=bool).T.copy() for each in form.flags(own)]
            for own in designs
        ]
        for exposure, outcome in _posed(form, flags[0], QUESTIONS // len(forms), rng):
            besides = form.exposures[exposure], form.outcomes[outcome]
            texts.append(" ".join(form.words(exposure, outcome).split()))
            estimates.append(
                [
                    log_odds_ratio(
                        exposed[exposure], happened[outcome], counted[outcome], own.strata(*besides)
                    )
                    for own, (exposed, happened, counted) in zip(designs, flags, strict=True)
                ]
            )
    if not texts:
        return None
    real, other, theirs = np.transpose(estimates, (1, 2, 0))
    apart = np.abs(real[0] - theirs[0]) / np.hypot(real[1], theirs[1])
    worst = [
        Answer(texts[at], _ratio(*real[:, at]), _ratio(*theirs[:, at]))
        for at in np.argsort(-apart)[:WORST]
        if apart[at] > CLEAR
    ]
    clear = int(np.count_nonzero(np.abs(real[0]) > CLEAR * real[1]))
    return Analyses(len(texts), clear, _replicated(real, theirs), _replicated(real, other), worst)


def log_odds_ratio(
    exposed: np.ndarray, outcome: np.ndarray, counted: np.ndarray, strata: Ints
) -> tuple[float, float]:
    """Mantel and Haenszel's, with the standard error of Robins, Breslow and Greenland (1986)."""
    cells = np.bincount((4 * strata + 2 * exposed + outcome)[counted], minlength=4 * int(strata.max()) + 4)
    tables = cells.reshape(-1, 4).astype(float)
    d, c, b, a = tables[tables.any(axis=1)].T
    if not ((a * d).any() and (b * c).any()):  # With an empty cell: unadjusted, and with half a subject more.
        d, c, b, a = tables.sum(axis=0)[:, None] + 0.5
    n = a + b + c + d
    p, q, r, s = (a + d) / n, (b + c) / n, a * d / n, b * c / n
    variance = p @ r / r.sum() ** 2 + (p @ s + q @ r) / (r.sum() * s.sum()) + q @ s / s.sum() ** 2
    return float(np.log(r.sum() / s.sum())), float(np.sqrt(variance / 2))


def _window(sample: Sample) -> float:
    """30 days or, where times have no known unit, the usual gap between a subject's times."""
    if sample.terms.layout.clock == "calendar":
        return RETURN_DAYS * DAY
    gaps = np.diff(sample.time)[(np.diff(sample.owner) == 0) & (np.diff(sample.time) > 0)]
    return float(f"{np.median(gaps):.1g}") if len(gaps) else 0


def _forms(sample: Sample, window: float) -> Iterator[_Form]:
    terms = sample.terms
    traits, codes = ([term.text for term in own] for own in (terms.traits, terms.codes))
    slots = [trait.slot for trait in terms.traits]
    if traits and not codes:
        yield _Form(
            lambda own: (own.sample.traits, own.sample.traits, np.ones_like(own.sample.traits)),
            lambda group, outcome: f"{traits[outcome]}, by {traits[group]}",
            slots,
            slots,
        )
    if codes:
        yield _Form(
            lambda own: (own.before, own.sample.has, own.at_risk),
            lambda first, then: f"{codes[first]}, then {codes[then]}",
            codes,
            codes,
        )
    if traits and codes:
        yield _Form(
            lambda own: (own.sample.traits, own.sample.has, np.ones_like(own.sample.has)),
            lambda group, code: f"{codes[code]}, by {traits[group]}",
            slots,
            codes,
        )
        within = f"{RETURN_DAYS} days" if terms.layout.clock == "calendar" else f"{window:,g}"
        yield _Form(
            lambda own: (own.sample.traits, own.returned, own.sample.has),
            lambda group, code: f"{codes[code]} again within {within}, by {traits[group]}",
            slots,
            codes,
        )


def _posed(
    form: _Form, flags: Sequence[Array], count: int, rng: np.random.Generator
) -> list[tuple[int, int]]:
    """Questions that the reference has enough subjects for: its strongest, and as many at random."""
    exposed, happened, counted = flags
    exposed, cases, counted = (each.astype(np.float32) for each in (exposed, happened & counted, counted))
    everyone, group, outcomes = np.maximum(counted.sum(axis=1), 1), exposed @ counted.T, cases.sum(axis=1)
    smallest = np.minimum(group, everyone - group) * np.minimum(outcomes, everyone - outcomes) / everyone
    differ = np.not_equal.outer(form.exposures[:MOST_TERMS], form.outcomes[:MOST_TERMS])
    rows, columns = np.nonzero(differ & (smallest >= LEAST_EXPECTED))
    strength = np.abs(exposed @ cases.T - group * outcomes / everyone)[rows, columns] / np.sqrt(
        smallest[rows, columns]
    )
    posed: dict[tuple[int, int], None] = {}
    uses = np.zeros((2, MOST_TERMS), dtype=np.int64)
    for place in np.argsort(-strength)[: 100 * count]:
        if len(posed) < count // 2 and max(uses[0, rows[place]], uses[1, columns[place]]) < MOST_USES:
            posed[int(rows[place]), int(columns[place])] = None
            uses[[0, 1], [rows[place], columns[place]]] += 1
    posed |= {(int(rows[place]), int(columns[place])): None for place in rng.permutation(len(rows))[:count]}
    return list(posed)[:count]


def _replicated(real: Floats, own: Floats) -> Replicated:
    """From [estimates, standard errors]. A clear finding is confirmed by p < 0.05 in the same direction."""

    def confirmed(by: Floats, found: Floats) -> float | None:
        clear = np.abs(found[0]) > CLEAR * found[1]
        return (
            float(np.mean((np.sign(found[0]) * by[0] > Z * by[1])[clear]))
            if clear.sum() >= LEAST_CLEAR
            else None
        )

    shared = overlap(*((value - Z * error, value + Z * error) for value, error in (real, own)))
    true = confirmed(real, own)
    return Replicated(
        confirmed(own, real), None if true is None else 1 - true, float(np.maximum(shared, 0).mean())
    )


def _ratio(value: float, error: float) -> tuple[float, float, float]:
    return float(np.exp(value)), float(np.exp(value - Z * error)), float(np.exp(value + Z * error))
