"""The encodings of values, fitted to the training subjects."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from functools import cached_property, partial

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from cohortsmith.columns.encodings import INSIDE, LATE, Follower, Link
from cohortsmith.columns.grid import DAY
from cohortsmith.columns.histograms import Tally
from cohortsmith.columns.labels import LEFT_OUT, Labels, table_of, value_of
from cohortsmith.columns.layout import Field
from cohortsmith.columns.modelled import Modelled, modelled_columns
from cohortsmith.columns.scales import Scales
from cohortsmith.columns.typed import is_text
from cohortsmith.columns.variables import Categorical, Numeric, Variable, group_of
from cohortsmith.columns.vocabulary import NOISE, Holding, Vocabulary
from cohortsmith.errors import StudyError
from cohortsmith.preparation import tallies
from cohortsmith.preparation.linking import Linker
from cohortsmith.preparation.persons import person_of
from cohortsmith.preparation.tallies import Fact, Facts, Group
from cohortsmith.preparation.values import framed
from cohortsmith.study import SUBJECTS
from cohortsmith.study.columns import Code, Follows

BASELINE_BINS, ATTRIBUTE_BINS = 96, 32
MOST_VALUES = 1_000_000
# A scale's shape is clear from this many rows and subjects, and a range read from a sample is only narrower.
SAMPLE_ROWS, SAMPLE_SUBJECTS = 500_000, 20_000
LABEL, TIME, STATUS = "label", "time", "status"  # Facts that are not columns. No slot has these names.


class Fitter:
    """Tallies categories, then numbers within the groups that those make, each in one pass."""

    def __init__(
        self, linker: Linker, subjects: DataFrame, events: Mapping[str, DataFrame], training: int
    ) -> None:
        self.linker, self.study, self.layout = linker, linker.study, linker.layout
        self.least = self.study.privacy.min_subjects
        self.training, self.events = training, events
        self.columns = modelled_columns(self.study, self.layout)
        own = "subject", "holdout", "time", F.col("label").alias(STATUS), F.lit("").alias("label")
        self.baseline = subjects.select(*own, *framed(subjects, self.layout.baseline))

    @cached_property
    def holdings(self) -> dict[str, dict[str, list[Holding]]]:
        """By fact and label. Baseline rows have the label ""."""
        categories = [column for column in self.columns if column.categorical]
        facts = [Fact(c.slot, F.col(c.slot), None if c.field.marks else c.by) for c in categories]
        facts += [Fact(field.slot, F.col(field.slot), self._leader(field)) for field in self._following()]
        status = Fact(STATUS, F.when(F.col("time").isNull(), F.col(STATUS)))
        placed = self._place(facts, [status], [Fact(LABEL, F.col("label"))])
        found = tallies.holdings(placed, NOISE * self.least, MOST_VALUES)
        if found is None:
            cause = f"the study's categories take over {MOST_VALUES:,} values, and this one the most."
            raise StudyError(
                self.key_of(tallies.most_varied(placed)), f"{cause} Free text and ids cannot be modelled."
            )
        return found

    @cached_property
    def labels(self) -> Labels:
        return Labels.fit(self.held(LABEL), self.least)

    @cached_property
    def vocabularies(self) -> dict[str, Vocabulary]:
        fitted = {}
        for field in (column.field for column in self.columns if column.categorical):
            code = self.study.tables[field.table].columns.get(field.name)
            hierarchy = (code.system or code.prefixes) if isinstance(code, Code) else []
            empty = Vocabulary(hierarchy=hierarchy, text=is_text(field.dtype) or field.role == "parent")
            fitted[field.slot] = empty.fitted(self.held(field.slot), self.least)
        return fitted

    @cached_property
    def tallies(self) -> dict[str, dict[int, Tally]]:
        """By fact and group. A column with an offset has a second fact, for its gaps."""
        facts, groups = [], []
        for column in (column for column in self.columns if not column.categorical):
            own = [Fact(column.field.slot, F.col(column.field.slot), column.by)]
            if offset := column.offset:
                base = F.floor(F.col(offset.base) / DAY) * DAY if offset.whole_days else F.col(offset.base)
                gap = own[0].value - base  # Rounded to drop the error of subtraction, unless all is tiny.
                gap = F.when(F.abs(own[0].value) + F.abs(base) > 1e-3, F.round(gap, 9)).otherwise(gap)
                gap = F.when(gap < 0, 0.0).otherwise(gap) if offset.never_before else gap
                own.append(Fact(_gap(column.field.slot), F.coalesce(gap, own[0].value), column.by))
            facts += own
            groups += [group for fact in own for group in self._groups(fact.name, column)]
        for label, (holding,) in self.holdings[LABEL].items():
            if (index := self.labels.index(label)) != LEFT_OUT:
                groups.append(Group(TIME, label, None, index, self._sample(holding.rows)))
        time = F.lit(0.0) if self.layout.clock == "order" else F.col("time")
        placed = self._place(facts, [], [Fact(TIME, time)])
        return tallies.number_tallies(placed, groups, self.least)

    def variables(self) -> list[Variable]:
        return [self._variable(column) for column in self.columns]

    def times(self) -> Scales:
        return Scales.fit(self.tallies[TIME], 1, self.least, calendar=self.layout.clock == "calendar")

    def followers(self) -> dict[str, Follower]:
        followers = {}
        for field in self._following():
            leader = self._leading_field(field)
            holders: dict[tuple[str | None, str | None], set[int]] = defaultdict(set)
            rows: Counter[tuple[str | None, str | None]] = Counter()
            for holding in self.held(field.slot):
                pair = value_of(holding.by or "") if leader.role == "label" else holding.by, holding.value
                holders[pair] |= holding.subjects
                rows[pair] += holding.rows
            common = [pair for pair in rows if len(holders[pair]) >= self.least]
            usual = dict(sorted(common, key=lambda pair: (rows[pair], str(pair))))
            followers[field.slot] = Follower(leader=leader.name, pairs=list(usual.items()))
        return followers

    def links(self) -> dict[str, Link]:
        links = {}
        for name, table in self.study.events.items():
            if table.parent and (reference := self.linker.field(name, "parent")):
                rows: Counter[str | None] = Counter()
                for holding in self.held(reference.slot):
                    rows[holding.value] += holding.rows
                end = self.linker.visit_end(table.parent.table)
                until = end.slot if end and rows[LATE] < rows[INSIDE] / 4 else None
                links[name] = Link(
                    parent=table.parent.table, timed=bool(table.time), optional=rows[None] > 0, until=until
                )
        return links

    def open_status(self) -> str | None:
        common = [held for held in self.held(STATUS) if held.value and len(held.subjects) >= self.least]
        return value_of(max(common, key=lambda held: (held.rows, held.value)).value or "") if common else None

    def held(self, fact: str) -> Iterator[Holding]:
        return (holding for by_label in self.holdings[fact].values() for holding in by_label)

    def key_of(self, slot: str) -> str:
        """A fact's place in the study file."""
        fields = (
            field for table in self.layout.tables.values() for field in table.fields if field.slot == slot
        )
        return next((f"{self.study.key_of(field.table)}.columns.{field.name}" for field in fields), "labels")

    def _variable(self, column: Modelled) -> Variable:
        field = column.field
        if column.categorical:
            return Categorical(
                table=field.table, slot=field.slot, by=column.by, vocabulary=self.vocabularies[field.slot]
            )
        bins = BASELINE_BINS if field.table == SUBJECTS else ATTRIBUTE_BINS
        fit = partial(Scales.fit, bins=bins, min_subjects=self.least, smooth=field.table == SUBJECTS)
        scales = fit(self.tallies[field.slot], calendar=field.role == "date")
        if not column.offset:
            return Numeric(table=field.table, slot=field.slot, by=column.by, scales=scales)
        gaps = fit(self.tallies[_gap(field.slot)])
        return Numeric(
            table=field.table, slot=field.slot, by=column.by, scales=gaps, offset=column.offset, limits=scales
        )

    def _place(self, facts: list[Fact], baseline: list[Fact], every_event: list[Fact]) -> Facts:
        """Pair each frame with the facts about it. `subject` becomes the person, whom tallies count."""

        def about(rows: DataFrame) -> list[Fact]:
            columns = set(rows.columns)
            return [fact for fact in facts if fact.name.removesuffix(_gap("")) in columns]

        frames = [(rows, about(rows) + every_event) for rows in self.events.values()]
        frames.insert(0, (self.baseline, about(self.baseline) + baseline))
        if self.layout.person:
            frames = [(rows.withColumn("subject", person_of(self.layout)), own) for rows, own in frames]
        return frames

    def _groups(self, fact: str, column: Modelled) -> Iterator[Group]:
        baseline = column.field.table == SUBJECTS
        rows: Counter[tuple[str, str | None, int]] = Counter()
        for label, holdings in self.holdings[column.by or (STATUS if baseline else LABEL)].items():
            index = 0 if baseline else self.labels.index(label)
            if index != LEFT_OUT and (baseline or table_of(label) == column.field.table):
                for holding in holdings:
                    by_class = (
                        self.vocabularies[column.by].class_of(holding.value, holding.by) if column.by else 0
                    )
                    rows[label, holding.value if column.by else None, int(group_of(index, by_class))] += (
                        holding.rows
                    )
        return (Group(fact, *place, self._sample(count)) for place, count in rows.items())

    def _sample(self, rows: int) -> float:
        return max(SAMPLE_ROWS / rows, SAMPLE_SUBJECTS / self.training)

    def _following(self) -> list[Field]:
        return [
            field
            for table in self.layout.tables.values()
            for field in table.fields
            if field.role == "follows"
        ]

    def _leading_field(self, field: Field) -> Field:
        settings = self.study.tables[field.table].columns[field.name]
        assert isinstance(settings, Follows)
        return self.layout.tables[field.table].named(settings.follows)

    def _leader(self, field: Field) -> str:
        leader = self._leading_field(field)
        return leader.slot if leader.role != "label" else STATUS if field.table == SUBJECTS else "label"


def _gap(slot: str) -> str:
    return f"{slot}:gap"
