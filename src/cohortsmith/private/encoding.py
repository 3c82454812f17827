"""Encodings from noisy keys and counts, and each column's shares within its groups."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from pydantic import BaseModel

from cohortsmith.columns.arrays import Array, Floats, Ints
from cohortsmith.columns.grid import Grid
from cohortsmith.columns.histograms import Histogram
from cohortsmith.columns.labels import Labels
from cohortsmith.columns.scales import Scales
from cohortsmith.columns.variables import Categorical, Numeric, Variable, group_of
from cohortsmith.columns.vocabulary import OTHER, Vocabulary
from cohortsmith.private.clipping import Cells
from cohortsmith.private.curator import Curator, Noisy
from cohortsmith.private.domains import Declared, Found, Group, bins_of
from cohortsmith.private.facts import EVENTS, LABEL, Fact, rows_of
from cohortsmith.private.records import Records
from cohortsmith.private.shrinkage import CLEAR, pooled
from cohortsmith.study import SUBJECTS


class Column(BaseModel, frozen=True):
    variable: Variable
    groups: Ints
    counts: Array
    """[groups + 1, classes]. The last row is for any other group, in which it is missing."""

    def counts_in(self, groups: Ints) -> Floats:
        return self.counts[place_among(self.groups, groups)]


def place_among(known: Ints, values: Ints) -> Ints:
    """In a sorted array, or -1."""
    places = np.searchsorted(known, values)
    return np.where(np.append(known, np.iinfo(np.int64).min)[places] == values, places, -1)


def labels_of(found: Found) -> Labels:
    keys = found.get(LABEL, {}).get((None, None), {})
    return Labels(names=sorted(map(str, keys.get("value", ()))))


def vocabulary_of(fact: Fact, found: Found, declared: Declared) -> Vocabulary:
    values = {value for keys in found[fact.name].values() for value in keys["value"] if value is not None}
    names = sorted({*(declared.values(fact.slot) or map(str, values)), OTHER})
    return Vocabulary(values=[None, *names], hierarchy=declared.hierarchy(fact.slot))


@dataclass(frozen=True)
class Domain:
    """A fact's cells. In each group, the first is for a missing value."""

    fact: Fact
    vocabulary: Vocabulary | None
    groups: Ints
    cells: list[Floats]
    """By group: a category's classes, or the ticks at which a number's bins start and the last one ends."""
    grids: list[Grid]

    @property
    def starts(self) -> Ints:
        return np.cumsum([0, *map(len, self.cells)])

    def cells_of(self, rows: pa.Table, groups: Ints, classes: Ints | None) -> Ints:
        """-1 for a row of an unknown group."""
        place, cells, starts = place_among(self.groups, groups), np.full(len(rows), -1), self.starts
        values: np.ndarray = self.fact.numbers(rows) if classes is None else classes
        order = np.argsort(place, kind="stable")
        for index, own in enumerate(
            np.split(order, np.searchsorted(place[order], np.arange(len(self.groups))))[1:]
        ):
            known = self.cells[index]
            if self.vocabulary:  # What is not known in this group counts as other, which is its last cell.
                cells[own] = starts[index] + place_among(known[:-1].astype(np.int64), values[own]) % len(
                    known
                )
            else:
                bins = np.searchsorted(known[1:-1], self.grids[index].nearest(values[own]), "right")
                cells[own] = starts[index] + (1 + bins) * np.isfinite(values[own])
        return cells


def domains_of(facts: Sequence[Fact], found: Found, declared: Declared, labels: Labels) -> list[Domain]:
    vocabularies = {
        fact.slot: vocabulary_of(fact, found, declared) for fact in facts if fact.kind == "category"
    }
    domains = []
    for fact in facts:
        vocabulary, leader = vocabularies.get(fact.slot), vocabularies.get(fact.by or "")
        keys: dict[Group, Mapping[str, list[Any]]] = dict(found[fact.name])
        owners = (
            [None]
            if fact.table in (SUBJECTS, EVENTS)
            else np.array(labels.names)[labels.of_table(fact.table)].tolist()
        )
        if vocabulary or declared.bounds(fact):  # These need no key of their own in a group.
            keys = {
                (label, by): {} for label in owners for by in (leader.values if leader else [None])
            } | keys
        groups: dict[int, tuple[Floats, Grid]] = {}
        for (label, by), own in keys.items():
            if label not in owners or (leader and by not in leader.values):
                continue
            group = int(group_of(labels.index(label) if label else 0, leader.class_of(by) if leader else 0))
            if vocabulary:
                values = declared.values(fact.slot) or own.get("value", [])
                classes = {0, *(vocabulary.class_of(value) for value in values)} - {
                    other := vocabulary.class_of(OTHER)
                }
                groups[group] = np.array([*sorted(classes), other], dtype=float), Grid.whole()
            elif bins := bins_of(own, fact, declared.bounds(fact)):
                groups[group] = bins[1], bins[0]
        order = sorted(groups)
        domains.append(
            Domain(
                fact,
                vocabulary,
                np.array(order, dtype=np.int64),
                [groups[g][0] for g in order],
                [groups[g][1] for g in order],
            )
        )
    return domains


def fit_columns(
    curator: Curator, domains: Sequence[Domain], labels: Labels, bins: int, budget: Mapping[str, float]
) -> dict[str, Column]:
    """By slot. A number that is modelled as a gap is not counted itself, and has only its range."""
    gaps = {own.fact.slot: own for own in domains if own.fact.offset}
    counted = [own for own in domains if own.fact.offset or own.fact.slot not in gaps]
    blocks = {
        name: [own for own in counted if (own.fact.table == SUBJECTS) == (name == "baseline shares")]
        for name in ("baseline shares", "event shares")
        if name in budget
    }
    answers = curator.counts(partial(_tally, blocks, labels), {name: budget[name] for name in blocks})
    columns = {}
    for name, block in blocks.items():
        ends = np.cumsum([own.starts[-1] for own in block], dtype=np.int64)
        for domain, counts in zip(block, np.split(answers[name].counts, ends), strict=False):
            columns[domain.fact.slot] = _column(domain, Noisy(counts, answers[name].deviation), bins)
    for domain in (own for own in domains if own.fact.slot in gaps and not own.fact.offset):
        whole = zip(domain.groups.tolist(), domain.grids, domain.cells, strict=True)
        limits = {
            group: Histogram(grid, ticks[:1], ticks[-1:] - 1, np.ones(1)) for group, grid, ticks in whole
        }
        column, offset = columns[domain.fact.slot], gaps[domain.fact.slot].fact.offset
        variable = column.variable.model_copy(update={"offset": offset, "limits": Scales.joined(limits, 1)})
        columns[domain.fact.slot] = column.model_copy(update={"variable": variable})
    return {own.fact.slot: columns[own.fact.slot] for own in domains}


def _tally(
    blocks: Mapping[str, list[Domain]], labels: Labels, records: Records
) -> Iterator[tuple[str, Cells]]:
    for name, block in blocks.items():
        people, cells, size, tables = [np.empty(0, dtype=np.int64)], [np.empty(0, dtype=np.int64)], 0, {}
        classes: dict[str, Ints] = {}
        for domain in block:
            if (fact := domain.fact).table not in tables:
                rows, subject = rows_of(records, fact.table)
                is_plain = fact.table in (SUBJECTS, EVENTS)
                tables[fact.table] = rows, subject, 0 * subject if is_plain else labels.encode(rows[LABEL])
            rows, subject, label = tables[fact.table]
            if domain.vocabulary:
                classes[fact.slot] = domain.vocabulary.encode(
                    rows[fact.slot], rows[fact.by] if fact.by else None
                )
            groups = group_of(label, classes[fact.by] if fact.by else 0)
            own = domain.cells_of(rows, groups, classes.get(fact.slot))
            people.append(records.person[subject][own >= 0])
            cells.append(size + own[own >= 0])
            size += domain.starts[-1]
        yield name, Cells(np.concatenate(people), np.concatenate(cells), (size + 1,))


def _column(domain: Domain, noisy: Noisy, bins: int) -> Column:
    fact, parts = domain.fact, np.split(noisy.counts, domain.starts[1:-1])[: len(domain.groups)]
    placed: dict[str, Any] = {"table": fact.table, "slot": fact.slot, "by": fact.by}
    variable: Variable
    if domain.vocabulary:
        variable = Categorical(vocabulary=domain.vocabulary, **placed)
        counts = np.zeros((len(parts) + 1, variable.size))
        for row, classes, own in zip(counts, domain.cells, parts, strict=False):
            row[classes.astype(np.int64)] = np.maximum(own, noisy.deviation / 4)
            # No key vouches for these two, so noise alone must not make them.
            row[classes[[0, -1]].astype(np.int64)] = own[[0, -1]] * (own[[0, -1]] > CLEAR * noisy.deviation)
    else:
        histograms, totals = {}, []
        for group, grid, ticks, own in zip(
            domain.groups.tolist(), domain.grids, domain.cells, parts, strict=True
        ):
            first, last, total = pooled(own[1:], noisy.deviation)
            histograms[group] = Histogram(grid, ticks[first], ticks[last + 1] - 1, total / total.sum())
            totals.append(total.sum())
        variable = Numeric(scales=(scales := Scales.joined(histograms, bins)), **placed)
        counts = np.zeros((len(parts) + 1, variable.size))
        np.add.at(counts, (scales.scale, scales.bin), scales.share * np.array(totals)[scales.scale])
        counts[:-1, 0] = [own[0] * (own[0] > CLEAR * noisy.deviation) for own in parts]
    counts[:, 0] += 1e-9 * ~counts.any(axis=1)
    return Column(variable=variable, groups=domain.groups, counts=counts)
