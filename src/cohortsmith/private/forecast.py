"""What a budget would lose, worked out with no noise. It spends nothing, and is confidential."""

import json
from collections import Counter
from functools import partial

import numpy as np

from cohortsmith.columns.labels import table_of
from cohortsmith.columns.layout import Layout
from cohortsmith.errors import StudyError
from cohortsmith.private.budget import split
from cohortsmith.private.curator import KEY_MEASUREMENTS, Curator, Scan, Sums
from cohortsmith.private.domains import Declared, Found, find_keys
from cohortsmith.private.facts import LABEL, Fact, facts_of, keys_of
from cohortsmith.private.ledger import Fit
from cohortsmith.private.mechanisms import UNIT, Mechanisms, threshold
from cohortsmith.private.records import Records
from cohortsmith.study import Study

LEAST_THRESHOLDS = 2  # People, as a multiple of those that one value needs.


class _Noiseless(Mechanisms):
    def __init__(self, sample: float) -> None:
        self._sample = sample

    def keys(self, name: str, true: dict[str, int], rho: float, delta: float, least: int) -> dict[str, int]:
        return {key: own for key, own in true.items() if own / self._sample > threshold(rho, delta, least)}


def people_needed(study: Study, layout: Layout, fit: Fit, people: float) -> int:
    """For a rare value to appear. Refuses a budget under which hardly any would."""
    rho = split(fit.rho, layout)["more baseline keys"]
    needed = -(-threshold(rho, fit.delta / KEY_MEASUREMENTS, study.privacy.min_subjects) // UNIT)
    if people < LEAST_THRESHOLDS * needed:
        cause = (
            f"at this budget a value needs about {needed:,} people, and there are {people:,.0f} to train on."
        )
        raise StudyError("privacy.epsilon", f"{cause} Nothing could be learnt. Raise it, or use more people.")
    return needed


def shares_lost(
    study: Study, layout: Layout, scan: Scan, fit: Fit, sample: float
) -> dict[str, dict[str, float]]:
    """By table and column: of values that would be rolled up, replaced or trimmed."""
    curator = Curator(scan, _Noiseless(sample), fit.rho, fit.delta, study.privacy.min_subjects)
    facts = facts_of(study, layout)
    found = find_keys(curator, facts, declared := Declared.of(study, layout), split(fit.rho, layout))
    learnt = [own for own in facts if not (declared.values(own.slot) or declared.bounds(own))]
    rows = Counter(scan(partial(_rows_lost, learnt, found)))
    shares: dict[str, dict[str, float]] = {name: {} for name in layout.tables}
    for name, table in layout.tables.items():
        for column, slot in {"(events)": f"{LABEL} {name}", **{f.name: f.slot for f in table.fields}}.items():
            if total := rows[slot, True] + rows[slot, False]:
                shares[name][column] = rows[slot, True] / total
    return shares


def _rows_lost(facts: list[Fact], found: Found, records: Records) -> Sums:
    keys = keys_of(
        facts, lambda _, key: key if key[3] in ("value", "coarse") and key[4] is not None else None, records
    )
    rows: Counter[tuple[str, bool]] = Counter()
    for key, count in zip(keys.names, np.bincount(keys.cell, minlength=len(keys.names)), strict=True):
        name, label, by, kind, value = json.loads(key)
        known = found[name].get((label, by), {}).get(kind, [])
        is_kept = value in known if kind == "value" else bool(known) and min(known) <= value <= max(known)
        rows[f"{LABEL} {table_of(value)}" if name == LABEL else name, not is_kept] += int(count)
    return dict(rows)
