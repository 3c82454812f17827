"""Rates of one term given another: in a subject, in a row, at one time and in succession."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import pairwise

import numpy as np
from scipy.sparse import csr_array

from cohortsmith.columns import names
from cohortsmith.columns.arrays import Array, Ints
from cohortsmith.columns.grid import DAY
from cohortsmith.columns.vocabulary import distinct
from cohortsmith.evaluation.findings.rates import Counts, Table
from cohortsmith.evaluation.findings.sample import Sample, indicators

LENGTH_BANDS = 10
AGES = (2, 12, 18, 30, 40, 50, 60, 70, 80)


def relation_tables(samples: Sequence[Sample]) -> Iterator[Table]:
    terms = samples[0].terms
    traits, texts, codes = [trait.text for trait in terms.traits], terms.texts, len(terms.codes)
    if traits:
        yield Table(
            "Baseline columns together",
            "relations",
            [_crossed(sample.traits, sample.traits) for sample in samples],
            lambda given, then: f"{traits[then]} in subjects with {traits[given]}",
            _differ([trait.slot for trait in terms.traits]),
        )
    if not codes:
        return
    bands = [_length_bands(sample) for sample in samples]
    if traits:
        yield Table(
            "Codes and baseline",
            "relations",
            [_crossed(sample.traits, sample.has) for sample in samples],
            lambda trait, code: f"{texts[code]} in subjects with {traits[trait]}",
        )
    # Codes of one row, such as a drug and its label, go together in any generator's output.
    apart = sum((own.T @ own).toarray() for own in (sample.marks[:, :codes] for sample in samples[:2])) == 0
    yield Table(
        "Codes of one subject",
        "relations",
        [_crossed(sample.has, sample.has, own) for sample, own in zip(samples, bands, strict=True)],
        lambda given, then: f"{texts[then]} in subjects with {texts[given]}",
        apart,
    )
    yield Table(
        "Columns of one event",
        "relations",
        list(map(_in_row, samples)),
        lambda given, then: f"{texts[then]} in rows with {texts[given]}",
        _free_in_row(samples[0]),
    )
    yield Table(
        "Codes at one time",
        "relations",
        list(map(partial(_nearby, step=0), samples)),
        lambda given, then: f"{texts[then]} at the same time as {texts[given]}",
        apart & ~np.eye(codes, dtype=bool),
    )
    yield Table(
        "Codes in succession",
        "timing",
        list(map(partial(_nearby, step=1), samples)),
        lambda given, then: f"{texts[then]} next after {texts[given]}",
    )
    yield from _by_age(samples)
    yield from _of_values(samples)


def _differ(slots: Sequence[str]) -> Array:
    return np.not_equal.outer(slots, slots)


def _length_bands(sample: Sample) -> Ints:
    """Without these, all codes would seem related, since long histories have more of each."""
    return np.searchsorted(np.sort(sample.lengths), sample.lengths) * LENGTH_BANDS // len(sample)


def _crossed(given: Array, then: Array, strata: Ints | None = None) -> Counts:
    """From flags by subject."""
    strata = np.zeros(len(given), dtype=np.int64) if strata is None else strata
    members = indicators(strata, int(strata.max()) + 1).T
    rates = members @ then / np.maximum(members.sum(axis=1), 1)[:, None]
    return Counts(given.T @ then, given.sum(axis=0)[:, None], (members @ given).T @ rates)


def _around(sample: Sample, anchors: csr_array, contexts: csr_array, owners: Ints, strata: Ints) -> Counts:
    """From anchors [terms, places] and contexts [places, terms]. Base rates weigh subjects alike."""
    members = indicators(strata, int(strata.max(initial=0)) + 1)
    weighted = members.T.multiply(1 / np.bincount(owners, minlength=len(sample))[owners]).tocsr()
    rates = (weighted @ contexts).toarray() / np.maximum(weighted.sum(axis=1), 1e-9)[:, None]
    return Counts((anchors @ contexts).toarray(), anchors.sum(axis=1)[:, None], anchors @ members @ rates)


def _in_row(sample: Sample) -> Counts:
    return _around(sample, sample.anchors, sample.marks, sample.owner, distinct(sample.events["label"])[1])


def _free_in_row(sample: Sample) -> Array:
    """Pairs of terms from different columns, leaving out a number and the column that gives its scale."""
    codes, measures = sample.terms.codes, [measure for measure in sample.terms.measures for _ in range(3)]
    slots = np.array([code.slot for code in codes] + [measure.slot for measure in measures])
    scales = np.array([""] * len(codes) + [measure.scale for measure in measures])
    on_scale, free = np.equal.outer(slots, scales), ~np.isin(slots, ("label", "table"))
    return _differ(list(slots)) & ~on_scale & ~on_scale.T & np.outer(free, free)


def _nearby(sample: Sample, step: int) -> Counts:
    """The codes at each code's own time, or at the subject's next."""
    codes, owners = len(sample.terms.codes), sample.owner[np.unique(sample.occasion, return_index=True)[1]]
    places = np.flatnonzero(owners[step:] == owners[: len(owners) - step])
    anchors, contexts = (
        sample.anchor_occasions[:codes][:, places],
        sample.occasions[places + step][:, :codes],
    )
    return _around(sample, anchors, contexts, owners[places], np.zeros(len(places), dtype=np.int64))


def _by_age(samples: Sequence[Sample]) -> Iterator[Table]:
    terms = samples[0].terms
    births = [field for field in terms.layout.baseline if field.kind == "date" and names.BIRTH(field.name)]
    if not births or terms.layout.clock != "calendar":
        return

    def counts(sample: Sample) -> Counts:
        ages = (sample.time - sample.baseline[births[0].slot].to_numpy()[sample.owner]) / (365.25 * DAY)
        known = np.flatnonzero(np.isfinite(ages))
        bands = indicators(np.searchsorted(AGES, ages[known], "right"), len(AGES) + 1)
        anchors = sample.anchors[: len(terms.codes)][:, known]
        return _around(sample, anchors, bands, sample.owner[known], np.zeros(len(known), dtype=np.int64))

    spans = [
        f"under {AGES[0]}",
        *(f"{low} to {high - 1}" for low, high in pairwise(AGES)),
        f"{AGES[-1]} or more",
    ]
    yield Table(
        "Codes and age",
        "timing",
        list(map(counts, samples)),
        lambda code, band: f"{terms.codes[code].text} at age {spans[band]}",
    )


def _of_values(samples: Sequence[Sample]) -> Iterator[Table]:
    terms = samples[0].terms
    if not terms.measures:
        return
    texts, measured = terms.texts, np.repeat(terms.measured, 2)
    bands = measured + np.tile([1, 2], len(terms.measures))

    def at_one_time(sample: Sample) -> Counts:
        anchors = sample.anchor_occasions
        hits, totals = ((anchors[bands] @ sample.occasions[:, own]).toarray() for own in (bands, measured))
        inside, everyone = (
            (anchors[measured] @ sample.occasions[:, own]).toarray() for own in (bands, measured)
        )
        return Counts(hits, totals, totals * inside / np.maximum(everyone, 1))

    def along_history(sample: Sample) -> Counts:
        uses = sample.uses
        chosen = uses.one_each(np.random.default_rng(0), followed=True)
        chosen = chosen[np.isin(uses.term[chosen], terms.measured)]
        measure, count = np.searchsorted(terms.measured, uses.term[chosen]), len(terms.measures)
        tallies = np.zeros((3, count, 2))
        for side in (0, 1) if len(chosen) else ():
            now, then = (
                sample.marks[uses.event[at], uses.term[at] + 1 + side] for at in (chosen, chosen + 1)
            )
            tallies[:, :, side] = [np.bincount(measure, own, count) for own in (now * then, now, then)]
        hits, totals, later = tallies.reshape(3, -1, 1)
        return Counts(
            hits, totals, totals * later / np.maximum(np.bincount(measure, None, count), 1).repeat(2)[:, None]
        )

    yield Table(
        "Values at one time",
        "values",
        list(map(at_one_time, samples)),
        lambda given, then: f"{texts[bands[then]]} at the same time as {texts[bands[given]]}",
        np.not_equal.outer(measured, measured),
    )
    yield Table(
        "Values along a history",
        "values",
        list(map(along_history, samples)),
        lambda band, _: f"{texts[bands[band]]} again at the next measurement",
    )
