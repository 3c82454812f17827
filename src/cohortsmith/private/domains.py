"""Which values and ranges occur: keys that pass a noisy threshold, and what the study declares.

Later rounds ask only for what earlier ones missed, so that rare keys get a person's whole weight
(Swanberg et al. 2023).
"""

import json
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from cohortsmith.columns.arrays import Floats
from cohortsmith.columns.grid import Grid
from cohortsmith.columns.hierarchies import Hierarchy, ancestors
from cohortsmith.columns.layout import Layout
from cohortsmith.private.curator import Curator
from cohortsmith.private.facts import FINE, STEPS, Fact, Key, cell_of, cell_width, keys_of
from cohortsmith.study import SUBJECTS, Study
from cohortsmith.study.columns import Code, Column

EVEN_BINS, MOST_HALF_OCTAVES = 32, 48
Group = tuple[str | None, str | None]
"""A label and a `by` value."""
Found = dict[str, dict[Group, dict[str, list[Any]]]]
"""Values by fact, group and type of key."""


@dataclass(frozen=True)
class Declared:
    """The study's settings, by slot."""

    columns: Mapping[str, Column]

    @classmethod
    def of(cls, study: Study, layout: Layout) -> Declared:
        fields = (field for table in layout.tables.values() for field in table.fields)
        return cls({f.slot: own for f in fields if (own := study.tables[f.table].columns.get(f.name))})

    def hierarchy(self, slot: str) -> Hierarchy | dict[str, Hierarchy]:
        own = self.columns.get(slot)
        return (own.system or own.prefixes) if isinstance(own, Code) else []  # type: ignore[return-value]

    def values(self, slot: str) -> list[str] | None:
        return getattr(self.columns.get(slot), "values", None)

    def bounds(self, fact: Fact) -> tuple[float, float] | None:
        return None if fact.offset else getattr(self.columns.get(fact.slot), "limits", None)


def find_keys(
    curator: Curator, facts: Sequence[Fact], declared: Declared, budget: Mapping[str, float]
) -> Found:
    known: dict[Key, None] = {}

    def ask(name: str, own: Sequence[Fact], rename: Callable[[Fact, Key], Key | None]) -> None:
        if name in budget:
            found = curator.keys(name, partial(keys_of, own, rename), budget[name])
            known.update({tuple(json.loads(key)): None for key in found})

    def first(fact: Fact, key: Key) -> Key | None:
        is_given = (key[3] == "value" and declared.values(fact.slot)) or (
            key[3] == "coarse" and declared.bounds(fact)
        )
        return None if is_given else key

    def missed(fact: Fact, key: Key) -> Key | None:
        has_step = key[3] == "step" and any((*key[:4], step) in known for step in STEPS.get(fact.kind, ()))
        return None if key in known or has_step or key[3] in ("fine", "exact") else first(fact, key)

    def risen(fact: Fact, key: Key) -> Key | None:
        """A code that is still unknown votes for its category, or for its chapter if it is one."""
        system = declared.hierarchy(fact.slot)
        own = system.get(key[2] or "", []) if isinstance(system, dict) else system
        line = ancestors(str(key[4]), own) if key[4] and missed(fact, key) else []
        return (*key[:4], line[0]) if line and not any((*key[:4], code) in known for code in line) else None

    for block, is_baseline in (("baseline", True), ("event", False)):
        own = [fact for fact in facts if (fact.table == SUBJECTS) == is_baseline]
        ask(f"{block} keys", own, first)
        ask(f"more {block} keys", own, missed)
    ask("ancestor keys", [fact for fact in facts if declared.hierarchy(fact.slot)], risen)
    found: Found = {fact.name: {} for fact in facts}
    for name, label, by, kind, value in known:
        found[name].setdefault((label, by), defaultdict(list))[kind].append(value)
    return found


def bins_of(
    keys: Mapping[str, list[Any]], fact: Fact, bounds: tuple[float, float] | None
) -> tuple[Grid, Floats] | None:
    """A number's rounding, and the first tick of each bin, then the tick past the last. None if unknown."""
    coarse, fine, exact, steps = (
        np.array(keys.get(kind, []), dtype=float) for kind in ("coarse", "fine", "exact", "step")
    )
    coarse = np.append(coarse, cell_of(np.append(fine, exact), fact.kind, 1))
    if not (len(coarse) or bounds):
        return None
    step = steps.min() if len(steps) else STEPS[fact.kind][0 if fact.kind != "number" else 2]
    grid = Grid(np.array([step, 0, 1, 0, 0] if step >= 1 else [1, 0, round(1 / step), 0, 0], dtype=float))

    def through(starts: Floats, parts: int, cuts: int) -> Floats:
        widths = cell_width(starts, fact.kind, parts) * (1 if fact.kind == "date" else np.sign(starts))
        return (starts[:, None] + widths[:, None] * np.linspace(0, 1, cuts + 1)).ravel()

    low, high = bounds or (through(coarse, 1, 1).min(), through(coarse, 1, 1).max())
    sizes = max(-low, high) * 2 ** -(np.arange(MOST_HALF_OCTAVES) / 2) if fact.kind != "date" else np.empty(0)
    edges = np.concatenate([np.linspace(low, high, EVEN_BINS + 1), sizes, -sizes, through(fine, FINE, 2)])
    ticks = np.concatenate([grid.ceil(edges), grid.nearest(exact), grid.nearest(exact) + 1])
    # A cell's far end belongs to the next cell, while a bound is inside.
    first = (
        grid.ceil(np.array(low))
        if bounds or low >= 0 or fact.kind == "date"
        else grid.floor(np.array(low)) + 1
    )
    last = grid.floor(np.array(high)) if bounds or high <= 0 else grid.ceil(np.array(high)) - 1
    return grid, np.unique(np.clip([first, *ticks, last + 1], first, max(first, last) + 1))
