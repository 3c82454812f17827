"""A shard's plans and histories as the source's tables: tied to their visits, and held to the rules."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from cohortsmith.columns.arrays import Floats, Ints
from cohortsmith.columns.encodings import Encodings
from cohortsmith.columns.grid import DAY
from cohortsmith.columns.layout import ORIGIN
from cohortsmith.columns.variables import Numeric
from cohortsmith.generation.keys import Keys
from cohortsmith.generation.rendering import Renderer
from cohortsmith.generation.repair import Repairer, Repairs
from cohortsmith.generation.rows import ALONE, CLOSES, OWN_TIME, TIME, Rows
from cohortsmith.generation.shards import Shard
from cohortsmith.generation.visits import Visits, attach
from cohortsmith.model.histories import Histories
from cohortsmith.rules.rulebook import Rulebook
from cohortsmith.rules.scope import NO_ROW, Linked
from cohortsmith.study import SUBJECTS


@dataclass(frozen=True)
class Shaped:
    tables: dict[str, Linked]
    """Derived columns are still empty."""
    repairs: Repairs


@dataclass(frozen=True)
class Shaper:
    encodings: Encodings
    rulebook: Rulebook
    keys: Keys

    def shape(self, shard: Shard, histories: Histories | None, rng: np.random.Generator) -> Shaped:
        if histories is None:
            nothing = np.empty(0, dtype=np.int64)
            histories = Histories(
                nothing, nothing, np.empty(0), {v.slot: nothing for v in self.encodings.attributes}
            )
        renderer = Renderer(
            self.encodings, replace(self.keys, events_before=shard.events_before), shard.subjects
        )
        repairer = Repairer(self.rulebook, renderer, rng, Counter())
        repairer.add_subjects(shard.plans)
        for name in list(self.encodings.layout.tables)[1:]:
            repairer.add(self._events(name, histories, repairer.tables, rng))
        return Shaped(repairer.finish(), repairer.repairs)

    def _events(
        self, name: str, histories: Histories, tables: Mapping[str, Rows], rng: np.random.Generator
    ) -> Rows:
        encodings = self.encodings
        event = np.flatnonzero(encodings.labels.of_table(name)[histories.label])
        time, subject, variables = (
            histories.time[event],
            histories.subject[event],
            encodings.variables_of(name),
        )
        classes = {variable.slot: histories.classes[variable.slot][event] for variable in variables}
        values = {TIME: time, OWN_TIME: time.copy(), CLOSES: tables[SUBJECTS].values[TIME][subject]}
        tied = (np.diff(subject) == 0) & (np.diff(time) == 0)
        values[ALONE] = 1.0 - (np.append(tied, False) | np.append(False, tied))[: len(time)]
        values |= {slot: tables[SUBJECTS].values[slot][subject] for slot in encodings.baseline_dates}
        rows = Rows(
            name, subject, histories.label[event], classes, {}, values, event, np.full(len(event), NO_ROW)
        )
        if link := encodings.links.get(name):
            parent = tables[link.parent]
            rows = (
                self._on_timeline(rows, parent) if link.timed else self._after_parent(rows, parent, histories)
            )
        for variable in variables:
            if isinstance(variable, Numeric):
                classes, uniforms = rows.classes, rng.random(len(rows))
                rows.modelled[variable.slot] = variable.scales.decode(
                    classes[variable.slot], rows.groups(variable), uniforms
                )
                rows.restore(variable, encodings)
        return rows.in_time_order()

    def _after_parent(self, rows: Rows, parent: Rows, histories: Histories) -> Rows:
        """Each belongs to the visit drawn last before it, unless that has since been removed."""
        drawn = np.flatnonzero(self.encodings.labels.of_table(parent.table)[histories.label])
        places = np.full(len(histories) + 1, NO_ROW)
        places[parent.event] = np.arange(len(parent))
        visit = places[np.append(-1, drawn)[np.searchsorted(drawn, rows.event)]]
        rows = replace(rows, visit=visit)[
            np.flatnonzero(np.append(parent.subject, NO_ROW)[visit] == rows.subject)
        ]
        rows.values.update(
            {
                name: parent.values[source][rows.visit]
                for name, source in ((TIME, TIME), (OWN_TIME, OWN_TIME), (ORIGIN, OWN_TIME))
            }
        )
        return (
            rows
            if self.encodings.layout.tables[rows.table].is_timed
            else rows[np.argsort(rows.visit, kind="stable")]
        )

    def _on_timeline(self, rows: Rows, parent: Rows) -> Rows:
        layout, link, time = self.encodings.layout, self.encodings.links[rows.table], rows.values[TIME]
        start, end = parent.values[OWN_TIME], np.full(len(parent), np.nan)
        if link.until:
            until = next(field for field in layout.tables[link.parent].fields if field.slot == link.until)
            end = parent.values[link.until] + layout.overhang(until)
        own, reference = (layout.tables[rows.table].playing(role) for role in ("time", "parent"))
        assert own and reference
        if pa.types.is_date(own.dtype):
            start, end = start // DAY * DAY, end // DAY * DAY
        wants_visit = rows.classes[reference.slot] > 0
        attached = attach(
            Visits(parent.subject, start, end), rows.subject, time, wants_visit, optional=link.optional
        )
        kept = attached.kept & ((attached.time == time) | self._in_range(rows.label, attached.time))
        values = rows.values | {TIME: attached.time, OWN_TIME: attached.time}
        return replace(rows, visit=attached.visit, values=values)[np.flatnonzero(kept)]

    def _in_range(self, label: Ints, time: Floats) -> np.ndarray:
        inside, known = np.ones(len(label), dtype=bool), self.encodings.times.has(label)
        if known.any():
            low, high = self.encodings.times.bounds(label[known])
            inside[known] = (low <= time[known]) & (time[known] <= high)
        return inside
