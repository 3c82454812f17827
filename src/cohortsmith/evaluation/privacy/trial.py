"""One release set against real members and non-members: the synthetic data, or a control."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from cohortsmith.evaluation.privacy.excess import Flags
from cohortsmith.evaluation.privacy.neighbours import Index, hamming_blocks, mismatches
from cohortsmith.evaluation.privacy.records import Records, Rows
from cohortsmith.evaluation.privacy.roles import Roles
from cohortsmith.parallel import Workers

ATTACKED = 2000  # Members, and non-members, that the Hamming searches look for.


@dataclass(frozen=True)
class Setting:
    """What the three trials share."""

    roles: Roles
    categorical: list[bool]
    """For each of `Records.columns`."""
    compared: list[int]
    """The baseline columns among those that a copy must match."""
    ordered: list[bool]
    """For each of `Records.classes`."""
    baseline_features: int
    """How many of `Records.classes` come from the baseline. They come first."""
    subjects: int
    training_subjects: int
    population: int | None
    workers: Workers
    seed: int


@dataclass(frozen=True)
class Trial:
    """Everything here is worked out without knowing who is a member, which permutation tests need."""

    real: Records
    member: Flags
    release: Records
    searched: int
    """How many members, and how many non-members, the Euclidean searches look for."""
    setting: Setting

    def random(self) -> np.random.Generator:
        return np.random.default_rng(self.setting.seed)

    def sample(self, size: int) -> Rows:
        """Up to `size` members and as many non-members. Members make up for a short holdout.

        It takes one subject of a person, since the tests treat their rows as independent.
        """
        order = self.random().permutation(len(self.real))
        order = order[np.sort(np.unique(self.real.person[order], return_index=True)[1])]
        outsiders = order[~self.member[order]][:size]
        return np.sort(np.concatenate([order[self.member[order]][: 2 * size - len(outsiders)], outsiders]))

    def sides(self, flags: Flags, rows: Rows) -> tuple[Flags, Flags]:
        """The flags of these rows, split into members' and non-members'."""
        return flags[self.member[rows]], flags[~self.member[rows]]

    @cached_property
    def targets(self) -> Rows:
        return self.sample(self.searched)

    @cached_property
    def attacked(self) -> Rows:
        return self.sample(ATTACKED)

    @cached_property
    def to_release(self) -> NDArray[np.float64]:
        """Each target's distance to the nearest released subject."""
        return Index.of(self.release).nearest(self.real, self.targets, self.setting.workers)[:, 0]

    @cached_property
    def to_real(self) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """Distances to the two nearest other real subjects: of targets, and of a sample of the release."""
        index, workers = Index.of(self.real), self.setting.workers
        released = self.random().permutation(len(self.release))[: self.searched]
        return (
            index.nearest(self.real, self.targets, workers, count=2, inside=True),
            index.nearest(self.release, released, workers, count=2),
        )

    @cached_property
    def hamming(self) -> NDArray[np.intp]:
        """Each attacked subject's least Hamming distance to the release."""
        blocks = hamming_blocks(self.real.classes[self.attacked], len(self.release))
        columns = np.ascontiguousarray(self.release.classes.T)
        return np.concatenate(list(self.setting.workers.map(_least_hamming, columns, blocks)))


def _least_hamming(columns: NDArray[np.uint8], queries: NDArray[np.uint8]) -> NDArray[np.intp]:
    return mismatches(queries, columns).min(axis=1).astype(np.intp)
