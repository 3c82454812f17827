"""All that fixes a network's shape and inputs, before any training. It needs no torch."""

import itertools
from functools import cached_property

import numpy as np
from pydantic import BaseModel

from cohortsmith.columns.arrays import Array, Ints
from cohortsmith.columns.encodings import Encodings
from cohortsmith.columns.variables import BY_CLASSES, Variable
from cohortsmith.model.lstm.rules import Rules
from cohortsmith.model.plans import Plans
from cohortsmith.model.trees.step import Summary


class Sizes(BaseModel, frozen=True):
    hidden: int
    layers: int
    embedding: int
    dropout: float
    repeats: bool


class Blueprint(BaseModel, frozen=True):
    encodings: Encodings
    rules: Rules
    sizes: Sizes
    given: dict[str, Summary]
    """The steps of the plan that the network reads, by slot."""

    @cached_property
    def chains(self) -> list[tuple[Array, list[Variable]]]:
        """Runs of attributes that the same labels have, each with those labels. Other events skip them."""

        def labels_with(variable: Variable) -> tuple[bool, ...]:
            seen = self.rules.attributes[variable.slot]
            filled = seen.groups[seen.counts[:, 1:].any(axis=1)] // BY_CLASSES
            return tuple(np.isin(np.arange(len(self.rules.most)), filled))

        runs = itertools.groupby(self.encodings.attributes, labels_with)
        return [(np.array(labels), list(variables)) for labels, variables in runs if any(labels)]

    @property
    def attributes(self) -> list[Variable]:
        return [variable for _, variables in self.chains for variable in variables]

    @property
    def plan_classes(self) -> int:
        return sum(len(summary.levels) for summary in self.given.values() if not summary.moments)

    @property
    def plan_numbers(self) -> int:
        return 1 + 2 * sum(bool(summary.moments) for summary in self.given.values())

    def describe(self, plans: Plans) -> tuple[Ints, Array]:
        """[subjects, ...]: the plans' categories, numbered across columns, and their numbers."""
        classes, numbers, offset = [], [np.ones(plans.count)], 0
        for slot, summary in self.given.items():
            observed = summary.observe(plans.classes[slot], plans.modelled.get(slot))
            if observed.score is None:
                classes.append(observed.classes + offset)
                offset += observed.size
            else:
                numbers += [np.arcsinh(np.nan_to_num(observed.score)), np.isnan(observed.score)]
        return np.column_stack(classes), np.column_stack(numbers).astype(np.float32)

    def group_indices(self, variable: Variable, label: Ints, classes: dict[str, Ints]) -> Ints:
        return np.searchsorted(self.rules.attributes[variable.slot].groups, variable.groups(label, classes))
