"""Rows tied to their subjects and visits, each with a `reason` where it cannot be used."""

from collections.abc import Mapping
from dataclasses import dataclass

from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F

from cohortsmith.columns.encodings import INSIDE, LATE
from cohortsmith.columns.grid import DAY
from cohortsmith.columns.layout import ORIGIN, Field, Layout
from cohortsmith.columns.typed import is_number
from cohortsmith.preparation.persons import grouped, person_of
from cohortsmith.preparation.values import as_key, measured
from cohortsmith.study import SUBJECTS, Role, Study

SPLITS = 1_000_000


@dataclass(frozen=True)
class Linker:
    study: Study
    layout: Layout

    def field(self, table: str, role: Role) -> Field | None:
        name = self.study.structure(table).get(role)
        return self.layout.tables[table].named(name) if name else None

    def visit_end(self, table: str) -> Field | None:
        end = self.study.events[table].end
        return self.layout.tables[table].named(end) if end else None

    def family(self, table: str) -> list[Field]:
        """The columns that hold a table's keys: its own, and references to it. The subjects' are ids."""
        if table == SUBJECTS:
            fields = [self.field(name, "id") for name in self.layout.tables]
        else:
            events = self.study.events.items()
            children = [name for name, child in events if child.parent and child.parent.table == table]
            fields = [self.field(table, "key"), *(self.field(name, "parent") for name in children)]
        return [field for field in fields if field]

    def key(self, rows: DataFrame, field: Field) -> Column:
        """A key as text that matches wherever else the key stands."""
        family = next(family for family in map(self.family, self.layout.tables) if field in family)
        return as_key(rows, field.slot, any(is_number(member.dtype) for member in family))

    def subject(self, rows: DataFrame, id_field: Field) -> Column:
        key = self.key(rows, id_field)
        return F.when(key.isNotNull(), F.xxhash64(key))

    def subjects(self, rows: DataFrame, named_holdout: DataFrame | None) -> DataFrame:
        """Add `subject`, `holdout` and the closing event's `time`."""
        slots = [field.slot for field in self.layout.tables[SUBJECTS].fields]
        if id_field := self.field(SUBJECTS, "id"):
            rows = rows.withColumn("subject", self.subject(rows, id_field))
            if self.study.subjects.order:
                rows = _one_row_each(rows, [*slots, "label", *(["person"] if self.layout.person else [])])
            copy = _rank(["subject", *slots], "subject")
        else:
            text = F.concat_ws("\x1f", *(F.coalesce(F.col(slot).cast("string"), F.lit("")) for slot in slots))
            if self.study.privacy.epsilon:  # Or one person's 0.5 would respell everyone's whole numbers.
                text = F.regexp_replace(text, r"(\.0| 00:00:00)(\x1f|$)", "$2")
            rows = rows.withColumn("subject", F.xxhash64(text))
            rows = rows.withColumn("subject", F.xxhash64("subject", _rank(["subject"], "subject")))
            copy = F.lit(1)
        if named_holdout:
            rows = rows.join(F.broadcast(named_holdout.withColumn("named", F.lit(True))), "subject", "left")
        if self.layout.person:
            rows = grouped(rows)
        if named_holdout:
            holdout = F.col("named").isNotNull()
        else:
            share = self.study.holdout if isinstance(self.study.holdout, float) else 0
            holdout = F.pmod(F.xxhash64(person_of(self.layout)), F.lit(SPLITS)) < share * SPLITS
        time = F.lit(None).cast("double")
        if ends := self.field(SUBJECTS, "time"):
            time = self.last_moment(rows, ends)
        reason = F.when(F.col("subject").isNull(), "no id").when(copy > 1, "duplicate")
        extra = {"holdout": holdout, "time": time, "reason": reason}
        return rows.select(*slots, "subject", "label", *(value.alias(name) for name, value in extra.items()))

    def events(self, name: str, rows: DataFrame, usable: Mapping[str, DataFrame]) -> DataFrame:
        """Add `subject`, `holdout`, `time`, and `lead` and `place`, which order events at one time.

        A row with a time of its own and a parent also gets `link`.
        """
        slots = [field.slot for field in self.layout.tables[name].fields]
        id_field, time, order = (self.field(name, role) for role in ("id", "time", "order"))
        assert id_field
        subjects, own_id = usable[SUBJECTS], self.field(SUBJECTS, "id")
        assert own_id
        known = subjects.select(
            self.subject(subjects, own_id).alias("whose"), "subject", "holdout", F.col("time").alias("closes")
        )
        rows = rows.withColumn("whose", self.subject(rows, id_field)).join(
            F.broadcast(known), "whose", "left"
        )
        rows = rows.withColumn("subject", F.coalesce("subject", "whose"))
        siblings = ["subject"]
        if reference := self.field(name, "parent"):
            rows = self.with_parent(name, rows, usable)
            siblings += [] if time else ["parent"]
        # Rows that share an `order` are ranked by their values, so that the result is the same on any engine.
        first = order or self.layout.tables[name].nested_time
        rank = _rank(siblings, first.slot, *slots) if first else F.lit(0)
        own = F.lit(None).cast("string")
        if order or self.field(name, "key") or not time:
            own = F.concat(F.lit(f"{name} "), F.lpad(rank.cast("string"), 9, "0"), self._key_text(name, rows))
        extra = {"lead": F.lit(name) if order else F.col("label"), "place": own}
        if time:
            extra["time"] = measured(rows, time)
            if reference:
                late = F.when(extra["time"] > F.col("parent_end"), LATE).otherwise(INSIDE)
                extra["link"] = F.when(F.col("parent_time").isNotNull(), late)
        elif reference:
            extra = {
                "lead": F.col("parent_lead"),
                "place": F.concat("parent_place", own),
                "time": F.col("parent_time"),
            }
            extra |= {ORIGIN: F.col("parent_moment")} if self.layout.tables[name].nested_time else {}
        else:
            extra["time"] = rank.cast("double")
        rows = rows.withColumns(extra)
        reason = (
            F.when(F.col("subject").isNull(), "no id")
            .when(F.col("holdout").isNull(), "no such subject")
            .when(F.col("time").isNull(), "no time" if time else "no such parent")
            .when(F.col("time") > F.col("closes"), "after the ending")
            .when(F.col("label").isNull(), "no label")
        )
        slots += ["moment"] * ("moment" in rows.columns)  # A nested row's own time.
        return rows.select(*slots, "subject", "holdout", "label", *extra, reason.alias("reason"))

    def last_moment(self, rows: DataFrame, field: Field) -> Column:
        moment = measured(rows, field)
        if self.study.privacy.epsilon and field.kind == "date":  # By its own value, not its column's type.
            return F.when(moment % DAY == 0, moment + DAY - 1).otherwise(moment)
        return moment + self.layout.overhang(field)

    def _key_text(self, name: str, rows: DataFrame) -> Column:
        key = self.field(name, "key")
        return F.concat_ws("", self.key(rows, key), F.lit(" ")) if key else F.lit("")

    def with_parent(self, name: str, rows: DataFrame, usable: Mapping[str, DataFrame]) -> DataFrame:
        """Add `parent`, its key as text, and where that visit stands: `parent_time` and the like."""
        parent = self.study.parent_of(name)
        assert parent
        visits, end = usable[parent], self.visit_end(parent)
        pairs = [
            (self.layout.tables[name].named(own), self.layout.tables[parent].named(key))
            for own, key in self.study.references(name).items()
        ]

        def key_text(frame: DataFrame, side: int) -> Column:
            scope = (
                as_key(frame, pair[side].slot, any(is_number(f.dtype) for f in pair)) for pair in pairs[:-1]
            )
            return F.concat(
                *(F.concat(part, F.lit("\x1f")) for part in scope), self.key(frame, pairs[-1][side])
            )

        until = self.last_moment(visits, end) if end else F.lit(None)
        visits = visits.withColumns({"parent": key_text(visits, 1), "end": until.cast("double")})
        visits = visits if "moment" in visits.columns else visits.withColumn("moment", F.col("time"))
        # A key that stands twice refers to its earlier visit.
        visits = visits.withColumn("copy", _rank(["subject", "parent"], "time", "lead", "place", "end"))
        columns = (
            F.col(column).alias(f"parent_{column}") for column in ("time", "moment", "lead", "place", "end")
        )
        visits = visits.where(F.col("copy") == 1).select("subject", "parent", *columns)
        return rows.withColumn("parent", key_text(rows, 0)).join(visits, ["subject", "parent"], "left")


def _rank(within: list[str], *order: str) -> Column:
    return F.row_number().over(Window.partitionBy(*within).orderBy(*order))


def _one_row_each(rows: DataFrame, slots: list[str]) -> DataFrame:
    """Each column's first value. A label with a status outranks a bare `end`."""
    rank = _rank(["subject"], "precedence", *slots)
    ranked = rows.withColumn("rank", rank)

    def first(slot: str) -> Column:
        present = F.col(slot).contains(":") if slot == "label" else F.col(slot).isNotNull()
        return F.min_by(slot, F.col("rank") + F.when(present, 0).otherwise(1 << 30)).alias(slot)

    return ranked.groupBy("subject").agg(*map(first, slots))
