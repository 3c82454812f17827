"""The whole study, and the part that each of its columns plays."""

from collections.abc import Callable
from typing import Annotated, Any, Literal

from pydantic import Discriminator, Field, NonNegativeInt, PrivateAttr, Tag

from cohortsmith.study.analyses import Analysis
from cohortsmith.study.base import Section
from cohortsmith.study.columns import Derive, type_of
from cohortsmith.study.privacy import Privacy
from cohortsmith.study.settings import ModelSettings
from cohortsmith.study.sources import Files, Stored
from cohortsmith.study.tables import Events, Lookup, Subjects, Table

SUBJECTS = "subjects"
END = "end"  # The label of the closing event that `subjects.ends` declares.

Role = Literal[
    "id", "key", "parent", "order", "time", "label",
    "category", "code", "number", "date", "follows", "derive", "blank",
]  # fmt: skip


class NamedHoldout(Section):
    ids: Stored
    """A table whose id column lists the subjects to keep back."""


Holdout = Annotated[
    Annotated[float, Field(ge=0, lt=1), Tag("<share>")] | Annotated[NamedHoldout, Tag("<named>")],
    Discriminator(lambda value: "<named>" if isinstance(value, dict | NamedHoldout) else "<share>"),
]


class Study(Section):
    seed: NonNegativeInt = 0
    holdout: Holdout = 0.2
    """The share of subjects kept back for the privacy tests, or `{ids: file}` to name them."""
    max_rejected: float = Field(0.05, ge=0, le=1)
    """The run stops when a larger share of any table's rows cannot be used."""
    standard: Literal["omop", "meds"] | None = None
    """A data standard in whose layout the synthetic tables are written too."""
    find_rules: bool = True
    """Whether to find the rules that real rows keep, and hold synthetic ones to them."""
    subjects: Subjects
    events: dict[str, Events] = {}
    lookups: dict[str, Lookup] = {}
    privacy: Privacy = Privacy()
    analyses: dict[str, Analysis] = {}
    model: ModelSettings = ModelSettings()

    _file: str = PrivateAttr("")

    @property
    def file(self) -> str:
        """The file that the study was read from, for messages."""
        return self._file

    @property
    def tables(self) -> dict[str, Table]:
        """Subjects first, and each parent before its children."""
        return {SUBJECTS: self.subjects} | {
            name: self.events[name] for name in sorted(self.events, key=self.depth)
        }

    def with_sources(self, replace: Callable[[Files, str], Files]) -> Study:
        """With each file or database table replaced, given its place in the study."""

        def walk(part: Any, key: str) -> Any:
            if isinstance(part, Files):
                return replace(part, key[1:])
            if isinstance(part, dict):
                return {name: walk(own, f"{key}.{name}") for name, own in part.items()}
            if isinstance(part, Section):
                return part.model_copy(
                    update=walk({name: getattr(part, name) for name in part.model_fields_set}, key)
                )
            return part

        return walk(self, "")

    @property
    def sources(self) -> dict[str, Files]:
        """Every file and database table, by its place in the study."""
        found: dict[str, Files] = {}
        self.with_sources(lambda source, key: found.setdefault(key, source))
        return dict(sorted(found.items()))

    def depth(self, name: str) -> int:
        parent = self.events[name].parent
        return 1 + self.depth(parent.table) if parent else 0

    def parent_of(self, name: str) -> str | None:
        parent = self.events[name].parent if name != SUBJECTS else None
        return parent.table if parent else None

    def ancestors(self, name: str) -> list[str]:
        """The nearest first, and the subjects last."""
        above = self.parent_of(name) or SUBJECTS
        return [] if name == SUBJECTS else [above, *self.ancestors(above)]

    def references(self, name: str) -> dict[str, str]:
        """The columns that hold a parent's key, each with its name there. The id goes without saying."""
        if name == SUBJECTS or not (parent := self.events[name].parent):
            return {}
        visits = self.events[parent.table]
        *scope, (own, key) = zip(parent.column or visits.key or (), visits.key or (), strict=True)
        return {own: key for own, key in scope if key != (visits.id or self.subjects.id)} | {own: key}

    def formulas(self, name: str) -> dict[str, str]:
        """By column. A row copies the rest of a composite key from its parent."""
        copied = {
            own: 'parent."' + key.replace('"', '""') + '"'
            for own, key in [*self.references(name).items()][:-1]
        }
        columns = self.tables[name].columns.items()
        return {column: own.derive for column, own in columns if isinstance(own, Derive)} | copied

    def key_of(self, name: str) -> str:
        """A table's place in the study file, for messages."""
        return name if name == SUBJECTS else f"events.{name}"

    def structure(self, name: str) -> dict[Role, str]:
        """The columns that link a table's rows and place them in time."""
        table = self.tables[name]
        columns: dict[Role, str | None] = {"id": table.id or self.subjects.id}
        if isinstance(table, Subjects) and table.ends:
            columns |= {"time": table.ends.time, "label": table.ends.status}
        if isinstance(table, Events):
            parent, key = (names[-1] if names else None for names in (list(self.references(name)), table.key))
            label = table.labels if isinstance(table.labels, str) else None
            columns |= {"order": table.order, "key": key, "parent": parent}
            columns |= {"time": table.time, "label": label}
        return {role: column for role, column in columns.items() if column}

    def roles(self, name: str) -> dict[str, Role]:
        """Every column that a table names, with its part. Structure outranks a type under `columns`."""
        listed = {column: type_of(settings) for column, settings in self.tables[name].columns.items()}
        listed |= {column: "category" for column, role in listed.items() if role == "entity"}
        listed |= dict.fromkeys(self.formulas(name), "derive")
        return listed | {column: role for role, column in self.structure(name).items()}  # type: ignore[return-value]
