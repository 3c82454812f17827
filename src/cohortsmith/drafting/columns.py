"""A table's `columns` section."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cohortsmith.columns import names
from cohortsmith.columns.arrays import Ints
from cohortsmith.columns.grid import DAY
from cohortsmith.drafting import identifiers, relations
from cohortsmith.drafting.codes import code_settings
from cohortsmith.drafting.document import Block, Entry, spark_name, spark_text
from cohortsmith.drafting.profiles import Column
from cohortsmith.drafting.times import is_time

MOST_LABELS = 60


@dataclass
class Columns:
    """Drafts the columns that are not part of a table's structure."""

    columns: list[Column]
    ids: Column | None
    """This table's subject ids."""
    known_ids: Column | None
    """Those of the subjects' table."""
    time: Column | None = None
    """The events' time. None for subjects."""
    is_events: bool = False
    table: str = ""
    settings: dict[Column, dict[str, Any]] = field(default_factory=dict)
    remarks: dict[Column, str] = field(default_factory=dict)
    left_out: dict[Column, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for column in self.columns:
            code = code_settings(column, self.columns, self.table)
            reason = identifiers.by_name(column, self.columns)
            if not (reason or code or column.kind == "empty" or column.name.lower().endswith("concept_id")):
                reason = identifiers.by_values(column, self._subjects(column), self.known_ids)
            self.settings[column] = code or {"type": _plain_type(column)}
            if reason:
                self.left_out.setdefault(column, reason)
        self._relate_times()
        self._relate_spellings()
        self._count_rows()
        self._relate_to_categories()

    def _subjects(self, column: Column) -> Ints:
        return self.ids.classes if self.ids else np.arange(len(column.values))

    def of_type(self, *types: str) -> list[Column]:
        return [c for c in self.columns if c not in self.left_out and self.settings[c].get("type") in types]

    def _relate_times(self) -> None:
        for calendar in (True, False):
            earlier = [self.time] if self.time and self.time.present and is_time(self.time, calendar) else []
            times = [c for c in self.of_type("date", "number") if is_time(c, calendar) and c.kind != "clock"]
            for column in sorted(
                times,
                key=lambda c: (
                    names.END(c.name),
                    -round(c.filled, 2),
                    np.nanmean(c.numbers) + DAY * (c.dtype == pa.date32()),
                ),
            ):
                if calendar and not column.has_form and (formula := relations.formula_of(column, earlier)):
                    self.settings[column] = {"derive": formula}
                    continue
                found = relations.start_of(column, earlier, self.time)
                if found and (calendar or names.END(column.name)):
                    self.settings[column]["after"] = found[0].name
                    if found[1]:
                        self.remarks[column] = (
                            f"{max(found[1], 0.001):.1%} come earlier, and will not in the output"
                        )
                elif (near := relations.neighbour_of(column, earlier)) and not (
                    calendar and near is self.time
                ):
                    self.settings[column]["near"] = near.name
                earlier.append(column)
            for column in self.of_type("number", "category") if calendar else []:
                if column.kind in ("number", "clock") and (formula := relations.formula_of(column, earlier)):
                    self.settings[column] = {"derive": formula}

    def _relate_spellings(self) -> None:
        for column in self.of_type("category"):
            if column.kind == "text" and (found := relations.spelt_by(column, self.of_type("number"))):
                self.settings[column] = {"derive": f"CAST({relations.sql_name(found[0])} AS VARCHAR)"}
                self.remarks[column] = f"{found[1]:.0%} of its values are not that number, and are lost"

    def _count_rows(self) -> None:
        """A sequence number is counted afresh. Real ones need only be unique within their subject."""
        for column in self.of_type("number", "category") if self.time and self.ids else []:
            if column.is_whole and names.ROW_NUMBER(column.name) and column.filled == 1:
                pairs = np.unique(self._subjects(column) << 32 | column.classes)
                if len(pairs) >= 0.99 * len(column.classes):
                    self.settings[column] = {"derive": "row_number() OVER history"}

    def _relate_to_categories(self) -> None:
        versions = {settings.get("by") for settings in self.settings.values()}
        leaders: dict[Column, relations.Pairs] = {}
        categories = self.of_type("category", "code")
        for column in sorted(categories, key=lambda c: (-c.distinct, not names.CODED(c.name))):
            may_follow = self.settings[column]["type"] == "category" and column.name not in versions
            if may_follow and (leader := relations.leader_of(column, leaders)):
                # A rare value is lost, and its follower with it. A coarser column then leads.
                is_coarser = column.distinct < leader.distinct and self.settings[leader] == {
                    "type": "category"
                }
                if not (is_coarser and relations.shared_rows(leader, self._subjects(leader), 10) < 0.98):
                    self.settings[column] = {"follows": leader.name}
                    continue
                self.settings[leader]["by"] = column.name
                del leaders[leader]
                may_follow = False
            if may_follow and self.is_events and (leader := relations.group_of(column, leaders)):
                self.settings[column]["by"] = leader.name
            if column.distinct > 1 and relations.shared_rows(column, self._subjects(column)) > 0.2:
                leaders[column] = relations.Pairs(column)
        for column in self.of_type("number"):
            if len(self.settings[column]) > 1 or is_time(column, False):
                continue
            if not column.has_form and (leader := relations.leader_of(column, leaders)):
                self.settings[column] = {"follows": leader.name}
            elif self.is_events:
                leader = relations.scale_of(column, leaders) or relations.group_of(column, leaders)
                self.settings[column] |= {"by": leader.name} if leader else {}

    def labels(self) -> Column | None:
        """The category that says what kind of event a row is, in a table of one thing or its value."""
        categories = self.of_type("category", "code")
        if len(categories) != 1 or categories[0].filled < 1 or self.settings[categories[0]]["type"] == "code":
            return None
        return categories[0] if 1 < categories[0].distinct <= MOST_LABELS else None

    def rows_without_ids(self) -> str | None:
        """A condition against the groups of rows whose value is the subject's own id."""
        conditions = []
        for column in self.of_type("number") if self.ids and self.ids.is_whole else []:
            assert self.ids
            own = column.numbers == self.ids.numbers
            for group in [c for c in self.columns if c.name == self.settings[column].get("by")]:
                share = np.bincount(group.classes, own) / np.maximum(np.bincount(group.classes), 1)
                values = group.text.filter(share[group.classes] > 0.9).drop_null()
                conditions += [
                    f"{spark_name(group.name)} <> {spark_text(value)}"
                    for value in pc.unique(values).to_pylist()
                ]
        return " AND ".join(conditions) or None

    def block(self, *, keep_schema: bool = False, omit: Column | None = None) -> Block:
        """With `keep_schema`, a column that is left out stays as a blank one."""
        block = Block()
        if self.time and (self.time.missing or self.time.remark or self.time.has_form):
            block.append(entry(self.time, {"type": "date" if self.time.kind == "date" else "number"}))
        for column in self.columns:
            if reason := self.left_out.get(column):
                plain = "blank" if keep_schema or column.kind == "nested" else _plain_type(column)
                plain = "entity" if reason in identifiers.ENTITIES and not keep_schema else plain
                block.add(column.name, plain, f"left out: {reason}", off=not keep_schema)
            elif column is not omit:
                block.append(entry(column, self.settings[column], self.remarks.get(column, "")))
        return block


def entry(column: Column, settings: dict[str, Any], remark: str = "") -> Entry:
    if column.has_missing_kinds and settings.get("type") in ("number", "date", "category"):
        settings = settings | {"missing_kinds": True}
    if settings.get("type") in ("number", "date"):
        settings = settings | ({"missing": list(column.missing)} if column.missing else {})
        settings |= (
            {"censored" if settings["type"] == "number" else "partial": True} if column.has_form else {}
        )
        remark = column.remark or remark
    short = settings["type"] if list(settings) == ["type"] else settings
    return Entry(column.name, short, remark or "no values seen" * (column.kind == "empty"))


def _plain_type(column: Column) -> str:
    if column.kind == "number" and not column.has_form:
        few = column.distinct <= 6 and column.present > 5 * column.distinct
        coded = names.CODED(column.name) or few
        is_quantity = names.QUANTITY(column.name) and not column.name.lower().endswith("concept_id")
        return "category" if column.is_whole and coded and not is_quantity else "number"
    if column.kind == "empty" and not names.CODED(column.name):
        is_number = names.QUANTITY(column.name) or names.NUMERIC(column.name)
        return "date" if names.DATED(column.name) else "number" if is_number else "category"
    return {"date": "date", "clock": "number", "number": "number"}.get(column.kind, "category")
