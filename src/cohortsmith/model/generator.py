"""A trained generator, and its form on disk: JSON plus safetensors."""

import json
from abc import abstractmethod
from dataclasses import replace
from typing import Any, Self

import numpy as np
import safetensors.numpy
from pydantic import BaseModel
from upath import UPath

from cohortsmith.columns.arrays import Array
from cohortsmith.columns.encodings import Encodings
from cohortsmith.errors import CohortsmithError
from cohortsmith.model.histories import Histories
from cohortsmith.model.plan.outlines import with_ends
from cohortsmith.model.plan.planner import Planner
from cohortsmith.model.plan.plans import Plans
from cohortsmith.model.sequence.config import NetworkConfig

FORMAT = 3


class Lstm(BaseModel, frozen=True):
    config: NetworkConfig
    weights: dict[str, Array] = {}


class Model(BaseModel, frozen=True):
    """What generation needs of either kind of generator."""

    format: int = FORMAT
    encodings: Encodings
    subjects: int
    """As many as the source has, holdout included."""

    @abstractmethod
    def plans(self, count: int, rng: np.random.Generator, given: Plans | None = None) -> Plans: ...

    @abstractmethod
    def histories(self, plans: Plans, rng: np.random.Generator) -> Histories | None: ...

    def save(self, folder: UPath) -> None:
        arrays: dict[str, Any] = {}
        (folder / "model.json").write_text(
            json.dumps(self.model_dump(mode="json", context=arrays)), encoding="utf-8"
        )
        (folder / "model.safetensors").write_bytes(safetensors.numpy.save(arrays))

    @classmethod
    def load(cls, folder: UPath) -> Self:
        description = json.loads((folder / "model.json").read_bytes())
        if description["format"] > FORMAT:
            raise CohortsmithError(f"{folder} was written by a newer cohortsmith. Upgrade to open it.")
        if description["format"] < FORMAT:
            raise CohortsmithError(f"{folder} holds an earlier kind of model. Remove it, and train again.")
        arrays = safetensors.numpy.load((folder / "model.safetensors").read_bytes())
        return cls.model_validate(description, context=arrays)


class Generator(Model, frozen=True):
    planner: Planner
    lstm: Lstm | None = None
    """None when there are no histories."""

    def plans(self, count: int, rng: np.random.Generator, given: Plans | None = None) -> Plans:
        plans = self.planner.draw(count, rng, given)
        if self.lstm:
            plans = self.planner.reordered(with_ends(plans, self.encodings))
        return replace(plans, values=plans.values | given.values) if given else plans

    def histories(self, plans: Plans, rng: np.random.Generator) -> Histories | None:
        if not self.lstm:
            return None
        # A flat table never pays for importing torch.
        from cohortsmith.model.sequence.network import Network, threads
        from cohortsmith.model.sequence.sampler import sample

        with threads(1):
            return sample(Network.restored(self.lstm.config, self.lstm.weights), plans, rng)

    def with_lstm(self, config: NetworkConfig, weights: dict[str, Array] | None = None) -> Self:
        return self.model_copy(update={"lstm": Lstm(config=config, weights=weights or {})})
