"""A trained generator, and its form on disk: JSON plus safetensors."""

import json
from dataclasses import replace
from typing import Any, Self

import numpy as np
import safetensors.numpy
from pydantic import BaseModel
from upath import UPath

from cohortsmith.columns.arrays import Array
from cohortsmith.columns.encodings import Encodings
from cohortsmith.errors import CohortsmithError
from cohortsmith.model.lstm.blueprint import Blueprint, Sizes
from cohortsmith.model.lstm.rules import Rules
from cohortsmith.model.lstm.settling import settled
from cohortsmith.model.plans import FIRST, LAST, LENGTH, Plans
from cohortsmith.model.trees.planner import Planner

FORMAT = 1


class Lstm(BaseModel, frozen=True):
    rules: Rules
    sizes: Sizes
    weights: dict[str, Array] = {}


class Generator(BaseModel, frozen=True):
    format: int = FORMAT
    encodings: Encodings
    planner: Planner
    subjects: int
    """As many as the source has, holdout included."""
    lstm: Lstm | None = None
    """None when there are no histories."""

    @property
    def blueprint(self) -> Blueprint:
        assert self.lstm
        # The network reads a plan's times and length at each event, from where the subject then stands.
        steps = (step for step in self.planner.steps if step.variable.slot not in (FIRST, LAST, LENGTH))
        given = {step.variable.slot: step.summary for step in steps}
        return Blueprint(encodings=self.encodings, rules=self.lstm.rules, sizes=self.lstm.sizes, given=given)

    def plans(self, count: int, rng: np.random.Generator, given: Plans | None = None) -> Plans:
        plans = self.planner.draw(count, rng, given)
        if self.lstm:
            plans = self.planner.reordered(settled(plans, self.lstm.rules, rng))
        return replace(plans, values=plans.values | given.values) if given else plans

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
        arrays = safetensors.numpy.load((folder / "model.safetensors").read_bytes())
        return cls.model_validate(description, context=arrays)
