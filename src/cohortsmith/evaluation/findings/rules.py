"""Rules that real subjects keep: codes in order, no overlap, rows inside their visit, and the rulebook's.

"Never together" and "once only" are rates that are 0 among the relations and the repeats.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from cohortsmith.columns import names
from cohortsmith.columns.grid import DAY
from cohortsmith.columns.layout import Field, Layout
from cohortsmith.evaluation.findings.rates import Counts, Table
from cohortsmith.evaluation.findings.sample import Sample
from cohortsmith.evaluation.findings.terms import is_timed
from cohortsmith.evaluation.rules import broken_rows, scope_of
from cohortsmith.rules.rulebook import Rulebook
from cohortsmith.storage.sql import quoted

ORDERED_CODES = 300


@dataclass(frozen=True)
class Visit:
    """A table whose rows have a time of their own and refer to a visit."""

    table: str
    parent: str
    end: str | None
    """The name of the column at which a visit ends."""


def rule_tables(
    samples: Sequence[Sample], visits: Sequence[Visit], rulebook: Rulebook | None
) -> Iterator[Table]:
    terms, layout = samples[0].terms, samples[0].terms.layout
    if rulebook and rulebook.rules:
        yield _rules(samples, rulebook)
    if not terms.codes:
        return
    yield Table(
        "Codes in order",
        "timing",
        list(map(_first_before, samples)),
        lambda one, other: f"{terms.codes[one].text} before the first {terms.codes[other].text}",
        only_rules=True,
    )
    if ends := _ends(layout):
        counts = [_overlaps(sample, ends) for sample in samples]
        yield Table(
            "Overlaps",
            "timing",
            counts,
            lambda code, _: f"{terms.codes[code].text} before the last one ended",
        )
    if visits:
        counts = [
            Counts(*np.transpose([_outside(own, visit) for visit in visits])[..., None]) for own in samples
        ]
        yield Table(
            "Inside the visit",
            "timing",
            counts,
            lambda row, _: f"Subjects with {visits[row].table} outside their visit",
        )


def _first_before(sample: Sample) -> Counts:
    times, has = sample.first_times[:, :ORDERED_CODES], sample.has[:, :ORDERED_CODES]
    hits = [
        (own[:, [code]] < own).sum(axis=0)
        for code in range(has.shape[1])
        for own in [times[has[:, code] > 0]]
    ]
    return Counts(np.array(hits), has.T @ has)


def _ends(layout: Layout) -> list[Field]:
    """For each table, the first column that says when a row ends, or how long it lasts."""
    ends: dict[str, Field] = {}
    for field in layout.attributes:
        lasts = field.kind == "number" and names.DURATION(field.name) and layout.clock != "order"
        if lasts or (is_timed(field, layout) and names.END(field.name)):
            ends.setdefault(field.table, field)
    return list(ends.values())


def _overlaps(sample: Sample, ends: list[Field]) -> Counts:
    """Subjects in whom a code starts again before it has ended, among those who have it twice."""
    layout, uses, end = sample.terms.layout, sample.uses, np.full(len(sample.events), np.nan)
    for field in ends:
        values = sample.events[field.slot].to_numpy()
        lasting = sample.time + values * (DAY if layout.clock == "calendar" else 1)
        end = np.fmax(end, values if is_timed(field, layout) else lasting)
    before = np.roll(end[uses.event], 1)
    before[uses.starts] = np.nan
    run, codes = np.repeat(np.arange(len(uses.starts)), uses.sizes), len(sample.terms.codes)
    hits, totals = (
        np.bincount(uses.term[uses.starts[np.unique(run[flags])]], minlength=codes)[:codes, None]
        for flags in (sample.time[uses.event] < before, np.isfinite(before))
    )
    return Counts(hits, totals)


def _outside(sample: Sample, visit: Visit) -> tuple[int, int]:
    layout = sample.terms.layout
    own, parent = layout.tables[visit.table], layout.tables[visit.parent]

    def column(side: str, field: Field | None) -> str:
        assert field
        return f"{side}.{quoted(field.name)}"

    def later(one: tuple[str, Field | None], other: tuple[str, Field | None]) -> str:
        by_day = any(field and pa.types.is_date(field.dtype) for _, field in (one, other))
        return " > ".join(column(*side) + "::DATE" * by_day for side in (one, other))

    time = "own", own.playing("time")
    breaks = [later(("visits", parent.playing("time")), time)]
    breaks += [later(time, ("visits", parent.named(visit.end)))] if visit.end else []
    subject = column("own", own.playing("id"))
    pairs = [("id", "id"), ("parent", "key")]
    joined = " AND ".join(
        f"{column('own', own.playing(ours))}::VARCHAR = {column('visits', parent.playing(theirs))}::VARCHAR"  # type: ignore[arg-type]
        for ours, theirs in pairs
    )
    with sample.cohort.connect() as database:
        [counts] = database.execute(
            f"SELECT count(DISTINCT {subject}) FILTER ({' OR '.join(breaks)}), count(DISTINCT {subject}) "
            f"FROM {quoted(visit.table)} own JOIN {quoted(visit.parent)} visits ON {joined}"
        ).fetchall()
    return counts


def _rules(samples: Sequence[Sample], rulebook: Rulebook) -> Table:
    counts = []
    for sample in samples:
        scope = scope_of(sample.cohort, rulebook.study)
        rules, broken = zip(*broken_rows(rulebook, scope), strict=True)
        owners = [scope.tables[rule.table].subject for rule in rules]
        tallies = [
            [len(np.unique(each)) for each in (own[rows], own)]
            for own, rows in zip(owners, broken, strict=True)
        ]
        counts.append(Counts(*np.transpose(tallies)[..., None]))
    return Table(
        "Rules",
        "relations",
        counts,
        lambda row, _: f"Subjects whose {rules[row].table} break the rule that {rules[row].words}".replace(
            "whose subjects", "who"
        ),
    )
