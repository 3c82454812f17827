"""What a row takes from a donor, and which donor."""

from dataclasses import dataclass

import numpy as np

from cohortsmith.columns.arrays import Ints
from cohortsmith.columns.encodings import Encodings
from cohortsmith.columns.variables import Numeric, Variable
from cohortsmith.generation.rows import ALONE, CLOSES, OWN_TIME, TIME, Rows
from cohortsmith.rules.parsing import reads
from cohortsmith.rules.rulebook import Rule, Rulebook
from cohortsmith.storage.sql import quoted
from cohortsmith.study import SUBJECTS


@dataclass(frozen=True, eq=False)
class Move:
    """A column to take afresh, with those that are drawn within its values."""

    encodings: Encodings
    table: str
    slot: str
    variable: Variable | None
    """None for the label, which takes all with it."""

    def groups(self, rows: Rows) -> Ints:
        """A donor must be of the row's own."""
        return rows.groups(self.variable) if self.variable else np.zeros(len(rows), dtype=np.int64)

    def applied(self, rows: Rows, donors: Rows) -> Rows:
        """Changes the rows. A gap is taken as a gap, and any date that rests on this one moves with it."""
        taken, shifted = {self.slot}, set[str]()
        if not self.variable:
            rows.label[:] = donors.label
        for variable in self.encodings.variables_of(self.table):
            if not self.variable or taken & {variable.slot, variable.by}:
                taken.add(variable.slot)
                rows.classes[variable.slot] = donors.classes[variable.slot]
            if isinstance(variable, Numeric) and (taken | shifted) & {variable.slot, *variable.needs}:
                shifted.add(variable.slot)
                rows.modelled[variable.slot] = (donors if variable.slot in taken else rows).modelled[
                    variable.slot
                ]
                rows.restore(variable, self.encodings)
        return rows

    def emptied(self, rows: Rows) -> Rows:
        nobody = rows[np.arange(len(rows))]
        for slot in nobody.classes:
            nobody.classes[slot][:] = 0
        for slot in nobody.modelled:
            nobody.modelled[slot][:] = np.nan
        return self.applied(rows, nobody)

    def others(self, rule: Rule, rulebook: Rulebook) -> list[str]:
        """SQL for the columns that a rule reads and this leaves alone. For a formula, those behind it."""
        layout, formulas = (
            self.encodings.layout.tables[self.table],
            rulebook.formulas_for(self.table, [rule.condition]),
        )
        own = {field.name.lower() for field in layout.fields if field.slot == self.slot}
        moved = {
            column.lower(): formula
            for (table, column), formula in formulas.items()
            if table == self.table and {(table, name) for name in own} & rulebook.inputs(table, [formula])
        }
        direct = [rule.condition, *moved.values()]
        known = {field.name.lower() for field in layout.values} - own - moved.keys()
        relatives = {"previous", "parent", *(name.lower() for name in rulebook.study.ancestors(self.table))}
        return [
            f"{quoted(qualifier)}.{quoted(column)}" if qualifier else quoted(column)
            for qualifier, column in sorted({each for text in direct for each in reads(text).columns})
            if qualifier in relatives
            or (
                not qualifier
                and column in known | {f.name.lower() for f in layout.fields if f.role == "label"} - own
            )
        ]


@dataclass(frozen=True, eq=False)
class Retiming(Move):
    """Takes the donor's time, counted from a baseline date. Rows of one time belong together, and stay."""

    origin: str

    def applied(self, rows: Rows, donors: Rows) -> Rows:
        time = donors.values[TIME] + rows.values[self.origin] - donors.values[self.origin]
        free = np.isfinite(time) & ~(time > rows.values[CLOSES]) & (rows.values[ALONE] > 0)
        rows.values[TIME] = rows.values[OWN_TIME] = np.where(free, time, rows.values[TIME])
        for variable in self.encodings.variables_of(self.table):
            if isinstance(variable, Numeric):
                rows.restore(variable, self.encodings)
        return rows


def moves_for(rule: Rule, rulebook: Rulebook, encodings: Encodings) -> list[Move]:
    """The row's own columns that could mend a rule. The last drawn is first, since the least rests on it."""
    layout = encodings.layout.tables[rule.table]
    inputs = rulebook.inputs(rule.table, [quoted(rule.column) if rule.column else rule.condition])
    fields = [field for field in layout.fields if (rule.table, field.name.lower()) in inputs]
    slots = {
        layout.named(encodings.followers[f.slot].leader).slot if f.role == "follows" else f.slot
        for f in fields
    }
    slots -= {field.slot for field in fields if field.role == "parent"}
    moves = [
        Move(encodings, rule.table, each.slot, each)
        for each in encodings.variables_of(rule.table)
        if each.slot in slots
    ]
    if (label := layout.playing("label")) and label.slot in slots and rule.table != SUBJECTS:
        moves.insert(0, Move(encodings, rule.table, label.slot, None))
    if (time := layout.playing("time")) in fields and time and rule.table not in (SUBJECTS, *encodings.links):
        dates = (
            f for f in encodings.layout.baseline if f.role == "date" and (SUBJECTS, f.name.lower()) in inputs
        )
        moves += [Retiming(encodings, rule.table, time.slot, None, date.slot) for date in dates]
    return moves[::-1]


class Donors:
    """The sound rows of each group, in order of likeness."""

    def __init__(
        self, groups: Ints, likeness: list[Ints], sound: np.ndarray, rng: np.random.Generator
    ) -> None:
        order = np.lexsort((rng.random(len(groups)), *reversed(likeness), groups))
        self.donors = order[sound[order]]
        self.place = np.empty_like(order)
        self.place[order] = np.cumsum(sound[order]) - sound[order]
        self.low, self.high = (
            np.searchsorted(groups[self.donors], groups, side) for side in ("left", "right")
        )

    def near(self, rows: Ints, reach: int, rng: np.random.Generator) -> Ints:
        """One for each row, from so many on either side; -1 where its group has none."""
        low, high = (
            np.maximum(self.place[rows] - reach, self.low[rows]),
            np.minimum(self.place[rows] + reach, self.high[rows]),
        )
        chosen = np.where(high > low, low + (rng.random(len(rows)) * (high - low)).astype(np.int64), -1)
        return np.append(self.donors, -1)[chosen]
