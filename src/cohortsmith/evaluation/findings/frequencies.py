"""Rates of each term by itself: how common it is, how often and how soon it recurs, and when it falls."""

from collections.abc import Iterator, Sequence

import numpy as np

from cohortsmith.columns.arrays import Floats, Ints
from cohortsmith.columns.grid import DAY, HOUR
from cohortsmith.evaluation.findings.rates import Counts, Table
from cohortsmith.evaluation.findings.sample import Sample
from cohortsmith.evaluation.findings.terms import LEAST_HOLDERS, on_weekend

REPEATS = {2: "more than once", 5: "5 times or more", 20: "20 times or more"}
WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday")
SEASONS = ("December to February", "March to May", "June to August", "September to November")
HOURS = 6


def frequency_tables(samples: Sequence[Sample]) -> Iterator[Table]:
    terms = samples[0].terms
    texts, codes = terms.texts, len(terms.codes)
    if terms.traits:
        counts = [Counts(sample.traits.sum(axis=0)[:, None], np.array(len(sample))) for sample in samples]
        yield Table(
            "Baseline values",
            "subjects",
            counts,
            lambda trait, _: f"Subjects with {terms.traits[trait].text}",
        )
    if not codes:
        return
    counts = [Counts(sample.has.sum(axis=0)[:, None], np.array(len(sample))) for sample in samples]
    yield Table("Prevalence", "frequency", counts, lambda code, _: f"Subjects with {texts[code]}")
    often = [*REPEATS.values(), "twice at one time"]
    yield Table(
        "Repeats",
        "frequency",
        list(map(_repeats, samples)),
        lambda code, times: f"{texts[code]} {often[times]}, in subjects who have it",
    )
    if terms.layout.clock != "order":
        yield _spacing(samples)
    if terms.layout.clock == "calendar":
        when = ["on a weekend", *(f"on a {day}" for day in WEEKDAYS), *(f"in {season}" for season in SEASONS)]
        when += [f"from {hour:02}:00 to {hour + HOURS:02}:00" for hour in range(0, 24, HOURS)]
        counts = list(map(_calendar, samples))
        yield Table("Calendar", "timing", counts, lambda code, part: f"{texts[code]} {when[part]}")
    if terms.measures:
        bands = terms.measured[:, None] + [1, 2]
        counts = list(map(_values, samples))
        yield Table("Values", "values", counts, lambda measure, side: texts[bands[measure, side]])


def _by_code(sample: Sample, terms: Ints, flags: Sequence[np.ndarray]) -> Counts:
    """From one use for each subject and term."""
    codes = len(sample.terms.codes)
    totals, *hits = (np.bincount(terms, own, codes)[:codes] for own in (None, *flags))
    return Counts(np.column_stack(hits), totals[:, None])


def _repeats(sample: Sample) -> Counts:
    uses = sample.uses
    doubled = np.add.reduceat(uses.rows, uses.starts) > uses.sizes
    return _by_code(sample, uses.term[uses.starts], [*(uses.sizes >= least for least in REPEATS), doubled])


def _gaps(sample: Sample) -> tuple[Ints, Floats]:
    uses = sample.uses
    chosen = uses.one_each(np.random.default_rng(0), followed=True)
    chosen = chosen[uses.term[chosen] < len(sample.terms.codes)]
    return uses.term[chosen], sample.time[uses.event[chosen + 1]] - sample.time[uses.event[chosen]]


def _spacing(samples: Sequence[Sample]) -> Table:
    """Against each code's real quartiles, to two digits."""
    terms, gaps = samples[0].terms, list(map(_gaps, samples))
    unit, name = (DAY, " days") if terms.layout.clock == "calendar" else (1, "")
    code, gap = (np.concatenate(pair) for pair in zip(*gaps[:2], strict=True))
    ordered, sizes = np.append(gap[np.lexsort((gap, code))], 0), np.bincount(code, minlength=len(terms.codes))
    quartiles = ordered[(np.cumsum(sizes) - sizes)[:, None] + sizes[:, None] * np.arange(1, 4) // 4] / unit
    cuts = np.vectorize(lambda cut: float(f"{cut:.2g}"))(quartiles)
    return Table(
        "Spacing",
        "timing",
        [
            _by_code(sample, own, list(gap / unit <= cuts[own].T))
            for sample, (own, gap) in zip(samples, gaps, strict=True)
        ],
        lambda code, cut: f"{terms.codes[code].text} recurring within {cuts[code, cut]:,g}{name}",
        (sizes >= LEAST_HOLDERS)[:, None],
    )


def _calendar(sample: Sample) -> Counts:
    terms, events = sample.anchors.nonzero()
    seconds = sample.time[events]
    months = seconds.astype("datetime64[s]").astype("datetime64[M]").astype(np.int64)
    flags = [on_weekend(seconds), *((seconds // DAY + 3) % 7 == day for day in range(len(WEEKDAYS)))]
    flags += [(months + 1) % 12 // 3 == season for season in range(len(SEASONS))]
    flags += [seconds % DAY // (HOURS * HOUR) == part for part in range(24 // HOURS)]
    return _by_code(sample, terms, flags)


def _values(sample: Sample) -> Counts:
    measured = sample.terms.measured
    anchors = sample.anchors[measured]
    hits = (anchors @ sample.marks).toarray()[np.arange(len(measured))[:, None], measured[:, None] + [1, 2]]
    return Counts(hits, anchors.sum(axis=1)[:, None])
