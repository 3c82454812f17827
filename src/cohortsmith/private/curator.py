"""The only reader of real rows. It clips each person's contribution, adds noise, and keeps to the budget."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from cohortsmith.columns.arrays import Floats
from cohortsmith.private.clipping import Cells, Keys, clipped, clipped_keys
from cohortsmith.private.mechanisms import UNIT, Mechanisms, deviation
from cohortsmith.private.records import Records

Sums = dict[Any, Any]
Scan = Callable[[Callable[[Records], Sums]], Sums]
"""Adds up a function's results over all the records."""
Tally = Callable[[Records], Iterable[tuple[Any, Cells]]]
KEY_MEASUREMENTS = 5  # They share delta equally.


class Noisy(NamedTuple):
    counts: Floats
    deviation: float


@dataclass
class Curator:
    _scan: Scan
    _mechanisms: Mechanisms
    rho: float
    delta: float
    least: int
    spent: dict[str, float] = field(default_factory=dict)
    """By measurement."""
    _key_measurements: int = 0

    def counts(self, tally: Tally, budgets: Mapping[str, float]) -> dict[str, Noisy]:
        """The tables of these names, each for its own part of rho."""
        sums, answers = self._scan(partial(_summed, tally, 2)) if budgets else {}, {}
        for name, rho in budgets.items():
            noisy = self._mechanisms.counts(name, sums[name].ravel(), self._spend(name, rho))
            answers[name] = Noisy(noisy.reshape(sums[name].shape) / UNIT, deviation(rho))
        return answers

    def keys(self, name: str, tally: Callable[[Records], Keys], rho: float) -> dict[str, float]:
        """Those that many people hold, with their noisy weights."""
        self._key_measurements += 1
        assert self._key_measurements <= KEY_MEASUREMENTS
        sums = dict(sorted(self._scan(lambda records: clipped_keys(tally(records))).items()))
        noisy = self._mechanisms.keys(
            name, sums, self._spend(name, rho), self.delta / KEY_MEASUREMENTS, self.least
        )
        return {key: weight / UNIT for key, weight in noisy.items()}

    def worst(
        self, name: str, tally: Tally, expected: Sequence[Floats], penalties: Floats, rho: float, count: int
    ) -> list[int]:
        """Which of the numbered tables are furthest from what is expected, after their penalties."""
        if len(expected) <= count:
            return list(range(len(expected)))
        sums = self._scan(partial(_summed, tally, 1))
        errors = [np.abs(sums[place] - np.rint(UNIT * own)).sum() for place, own in enumerate(expected)]
        scores = (np.array(errors) - np.rint(UNIT * penalties)).astype(np.int64)
        return self._mechanisms.best(name, scores, self._spend(name, rho), count).tolist()

    def _spend(self, name: str, rho: float) -> float:
        assert name not in self.spent and sum(self.spent.values()) + rho <= self.rho, name
        self.spent[name] = rho
        return rho


def _summed(tally: Tally, norm: int, records: Records) -> Sums:
    return {name: clipped(cells, norm) for name, cells in tally(records)}


def added(parts: Iterable[Sums]) -> Sums:
    total: Counter[Any] = Counter()
    for part in parts:
        for name, own in part.items():
            total[name] = total[name] + own
    return dict(total)
