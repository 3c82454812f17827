"""What a run folder's fits have spent, and their noisy answers, so that none is paid for twice."""

import json
from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from upath import UPath

from cohortsmith.columns.arrays import Ints
from cohortsmith.errors import PrivacyError
from cohortsmith.private.mechanisms import Mechanisms, rho_of
from cohortsmith.storage.files import write_whole
from cohortsmith.storage.run_folder import fingerprint
from cohortsmith.study.privacy import Privacy

LEAST_SHARE = 0.01  # Less than this of the budget buys nothing.


def whole_budget(privacy: Privacy) -> float:
    """As rho. Half of delta converts that to epsilon, and the rest is for thresholds."""
    assert privacy.epsilon
    return rho_of(privacy.epsilon, privacy.delta / 2)


@dataclass(frozen=True)
class Fit:
    identity: str
    rho: float
    delta: float
    """For its thresholds."""


@dataclass(frozen=True)
class Ledger:
    folder: UPath

    @property
    def fits(self) -> list[Fit]:
        file = self.folder / "fits.json"
        return [Fit(**fit) for fit in json.loads(file.read_bytes())] if file.exists() else []

    def quote(self, identity: str, privacy: Privacy) -> Fit:
        """What a fit has spent, or would. Each takes half of the delta that is left."""
        fits, total = self.fits, whole_budget(privacy)
        rho, delta = total - sum(fit.rho for fit in fits), privacy.delta / 2 - sum(fit.delta for fit in fits)
        paid = next((fit for fit in fits if fit.identity == identity), None)
        if delta <= 0 or rho < (-1e-12 if paid else LEAST_SHARE * total):
            raise PrivacyError(
                f"This would pass the budget of epsilon {privacy.epsilon:g} and delta {privacy.delta:g}: "
                f"{len(fits)} earlier fit{'s' * (len(fits) > 1)} in this folder spent it. Nothing more was "
                "spent. Put the data and the study back as they were, or raise the budget."
            )
        return paid or Fit(identity, min(rho, privacy.share * total), delta / 2)

    def charge(self, fit: Fit) -> Mechanisms:
        """Before any noise is drawn, so that an interruption loses nothing from the account."""
        if fit not in (fits := self.fits):
            write_whole(
                self.folder / "fits.json", json.dumps([*map(asdict, (*fits, fit))], indent=1).encode()
            )
        return _Remembered(self.folder / fit.identity)


class _Remembered(Mechanisms):
    def __init__(self, folder: UPath) -> None:
        self._folder = folder

    def counts(self, name: str, true: Ints, rho: float) -> Ints:
        return np.array(self._answer(super().counts, name, true, rho), dtype=np.int64)

    def keys(self, name: str, true: dict[str, int], rho: float, delta: float, least: int) -> dict[str, int]:
        return self._answer(super().keys, name, true, rho, delta, least)

    def best(self, name: str, true: Ints, rho: float, count: int) -> Ints:
        return np.array(self._answer(super().best, name, true, rho, count), dtype=np.int64)

    def _answer(self, mechanism: Callable[..., Any], name: str, true: Any, *terms: Any) -> Any:
        file, question = self._folder / f"{fingerprint(name)}.json", fingerprint(_plain(true), terms)
        if not file.exists():
            answer = {"name": name, "question": question, "answer": _plain(mechanism(name, true, *terms))}
            write_whole(file, json.dumps(answer).encode())
        kept = json.loads(file.read_bytes())
        if kept["question"] != question:
            raise PrivacyError(
                "This fit was paid for with another version of cohortsmith, whose questions differ. "
                "Restore its model, or raise `privacy.epsilon` to pay for a new one."
            )
        return kept["answer"]


def _plain(values: Any) -> Any:
    return values.tolist() if isinstance(values, np.ndarray) else values
