"""Holds drawn rows to the rules, by edit and donor imputation (Fellegi and Holt 1976).

A row that breaks a rule takes one column afresh from another synthetic row, which keeps every rule and is
nearest in all else that the rule reads. That draws the column from its own distribution, less what the rule
forbids. An event that no donor mends is removed. A subject is never removed, and has the column left empty.
"""

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from cohortsmith.columns.arrays import Ints
from cohortsmith.generation.donors import Donors, Move, moves_for
from cohortsmith.generation.orders import dense_ranks
from cohortsmith.generation.rendering import Renderer
from cohortsmith.generation.rows import TIME, Rows
from cohortsmith.model.plan.plans import Plans
from cohortsmith.rules.rulebook import Rule, Rulebook
from cohortsmith.rules.scope import Linked, Scope
from cohortsmith.study import SUBJECTS

TRIES, TRIES_A_COLUMN = 30, 3
REPAIRED = "the repair"  # A class of the plan: 0, or from 1 the place of a rule that the baseline broke.

Action = Literal["redrawn", "removed", "computed"]
Repairs = Counter[tuple[str, str, Action]]
"""Rows, by table and rule."""


@dataclass(frozen=True)
class Repairer:
    """Takes a shard's tables, each after its parent's."""

    rulebook: Rulebook
    renderer: Renderer
    rng: np.random.Generator
    repairs: Repairs
    tables: dict[str, Rows] = field(default_factory=dict)
    rendered: dict[str, Linked] = field(default_factory=dict)

    def repaired_plans(self, plans: Plans, given: Collection[str]) -> Plans:
        """Before any history is drawn for them. The slots that are `given` stay as they are."""
        if not (rules := self._rules(SUBJECTS, late=False)):
            return plans
        rows = Rows.of_plans(plans, self.renderer.encodings)[np.arange(plans.count)]
        check = _Check(self, rules)
        before = check.broken(rows)
        moves = [
            [
                move
                for move in moves_for(rule, self.rulebook, self.renderer.encodings)
                if move.slot not in given
            ]
            for rule in rules
        ]
        left = self._redraw(rows, check, before, moves)
        for place, own in enumerate(moves):
            if own and len(failed := np.flatnonzero(left[:, place])):
                rows.put(failed, own[0].emptied(rows[failed]))
        del rows.values[TIME]
        classes = rows.classes | {REPAIRED: (1 + before.argmax(axis=1)) * before.any(axis=1)}
        return Plans(plans.count, classes, rows.modelled, rows.values)

    def add_subjects(self, plans: Plans) -> None:
        for place, rule in enumerate(self._rules(SUBJECTS, late=False), 1):
            self.repairs[SUBJECTS, rule.name, "redrawn"] += int(
                np.count_nonzero(plans.classes[REPAIRED] == place)
            )
        self._keep(Rows.of_plans(plans, self.renderer.encodings))

    def add(self, rows: Rows) -> None:
        check = _Check(self, self._rules(rows.table, late=False))
        if check.rules and (before := check.broken(rows)).any():
            moves = [moves_for(rule, self.rulebook, self.renderer.encodings) for rule in check.rules]
            left = self._redraw(rows, check, before, moves)
            self._count(check.rules, before[~left.any(axis=1)], "redrawn")
            rows = rows.in_time_order()
            for _ in range(TRIES):  # The rows that are left have new neighbours.
                if not (left := check.broken(rows)).any():
                    break
                self._count(check.rules, left, "removed")
                rows = rows[np.flatnonzero(~left.any(axis=1))]
        self._keep(rows)

    def finish(self) -> dict[str, Linked]:
        """Remove the events that break a rule about their children, and the children with them."""
        for name in reversed(list(self.tables)[1:]):
            check = _Check(self, self._rules(name, late=True))
            if check.rules and (broken := check.broken(self.tables[name])).any():
                self._count(check.rules, broken, "removed")
                self._remove(name, kept=~broken.any(axis=1))
        return self.rendered

    def _rules(self, table: str, *, late: bool) -> list[Rule]:
        own = (rule for rule in self.rulebook.rules if rule.table == table and not rule.computed)
        return [rule for rule in own if self.rulebook.looks_down(table, rule.condition) == late]

    def _keep(self, rows: Rows) -> None:
        self.tables[rows.table], self.rendered[rows.table] = rows, self.renderer.render(rows, self.tables)

    def _remove(self, name: str, kept: np.ndarray) -> None:
        self._keep(self.tables[name][np.flatnonzero(kept)])
        for child, rows in self.tables.items():
            if self.rulebook.study.parent_of(child) == name:
                self.tables[child] = replace(rows, visit=np.append(np.cumsum(kept) - 1, -1)[rows.visit])
                self._remove(child, np.append(kept, True)[rows.visit])

    def _count(self, rules: list[Rule], broken: np.ndarray, action: Action) -> None:
        """Each row once, under the first rule that it breaks."""
        for rule, count in zip(
            rules, np.bincount(broken.argmax(axis=1), broken.any(axis=1), len(rules)), strict=True
        ):
            self.repairs[rule.table, rule.name, action] += int(count)

    def _redraw(self, rows: Rows, check: _Check, broken: np.ndarray, moves: list[list[Move]]) -> np.ndarray:
        """Changes the rows. Returns [rows, rules]: what is still broken."""
        broken, donors = broken.copy(), dict[tuple[int, Move], Donors]()
        sound, original, mendable = (
            ~broken.any(axis=1),
            rows[np.arange(len(rows))],
            np.array([*map(bool, moves)]),
        )
        for attempt in range(TRIES):
            if not len(faulty := np.flatnonzero((broken & mendable).any(axis=1))):
                break
            # A rule can read a subject's other rows, so those are checked too.
            near = np.flatnonzero(np.isin(rows.subject, rows.subject[faulty]))
            trial, first = rows[near], (broken & mendable)[faulty].argmax(axis=1)
            for place in np.unique(first).tolist():
                move, own = (
                    moves[place][attempt // TRIES_A_COLUMN % len(moves[place])],
                    faulty[first == place],
                )
                if (place, move) not in donors:
                    likeness = check.likeness(original, check.rules[place], move)
                    donors[place, move] = Donors(move.groups(original), likeness, sound, self.rng)
                given = donors[place, move].near(own, 2 + attempt**2, self.rng)
                own, given = own[given >= 0], given[given >= 0]
                usable = move.groups(rows[own]) == move.groups(original[given])
                trial.put(
                    np.searchsorted(near, own[usable]),
                    move.applied(rows[own[usable]], original[given[usable]]),
                )
            better = np.flatnonzero(check.broken(trial).sum(axis=1) < broken[near].sum(axis=1))
            if len(better):
                rows.put(near[better], trial[better])
                broken[near] = check.broken(rows[near])
        return broken


class _Check:
    """Some rules of one table, with the other tables that they read."""

    def __init__(self, repairer: Repairer, rules: list[Rule]) -> None:
        self.repairer, self.rules, self.name = repairer, rules, rules[0].table if rules else ""
        self.scope = Scope(repairer.rulebook.study, repairer.rendered)
        self.conditions = [rule.condition for rule in rules]
        self.formulas: Mapping[tuple[str, str], str] = (
            repairer.rulebook.formulas_for(self.name, self.conditions) if rules else {}
        )

    def broken(self, rows: Rows) -> np.ndarray:
        self._load(rows)
        return self.scope.broken(self.name, self.conditions)

    def likeness(self, rows: Rows, rule: Rule, move: Move) -> list[Ints]:
        """The ranks of all else that a rule reads."""
        self._load(rows)
        read = [rule.formula] if rule.formula else move.others(rule, self.repairer.rulebook)
        columns = self.scope.select(self.name, read, self.repairer.rulebook.key_of(rule)) if read else []
        return [dense_ranks(column) for column in columns]

    def _load(self, rows: Rows) -> None:
        self.scope.tables[self.name] = self.repairer.renderer.render(rows, self.repairer.tables)
        self.scope.derive(self.formulas)
        if not self.repairer.rulebook.looks_down(
            self.name, self.conditions[0]
        ):  # Ancestors are done for good.
            self.formulas = {column: own for column, own in self.formulas.items() if column[0] == self.name}
