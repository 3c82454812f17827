"""Which columns are modelled, what each leans on, and the order in which they are drawn."""

from dataclasses import dataclass

import pyarrow as pa

from cohortsmith.columns.layout import ORIGIN, Field, Layout
from cohortsmith.columns.variables import Offset, in_order
from cohortsmith.study import SUBJECTS, Study


@dataclass(frozen=True)
class Modelled:
    """A modelled field, with the slots of those that it leans on."""

    field: Field
    by: str | None
    offset: Offset | None

    @property
    def slot(self) -> str:
        return self.field.slot

    @property
    def needs(self) -> tuple[str | None, ...]:
        return self.by, self.offset.base if self.offset else None

    @property
    def categorical(self) -> bool:
        return self.field.role not in ("number", "date")


def modelled_columns(study: Study, layout: Layout) -> list[Modelled]:
    """Table by table, each column after those that it leans on. Event categories come before numbers."""
    columns = []
    for name, table in layout.tables.items():
        roles = ["category", "code", "number", "date"]
        if name != SUBJECTS and table.playing("time"):
            roles.append("parent")
        own = [_column(study, layout, field) for field in table.fields if field.role in roles]
        own += [_marker(field, own) for field in table.values if field.marks]
        columns += in_order(own, [column.slot for column in own if column.categorical and name != SUBJECTS])
    return columns


def _marker(field: Field, columns: list[Modelled]) -> Modelled:
    """Grouped by its number's class, so that it is set only where that is missing. An ending has no class."""
    return Modelled(
        field, next((column.slot for column in columns if column.slot == field.marks), None), None
    )


def _column(study: Study, layout: Layout, field: Field) -> Modelled:
    table, settings = layout.tables[field.table], study.tables[field.table].columns.get(field.name)
    names = (getattr(settings, key, None) for key in ("by", "after", "near"))
    by, after, near = (table.named(name) if name else None for name in names)
    offset, other = None, after or near
    # A date in an event table moves with the event, whether or not the study says that it comes after.
    if field.nested:
        offset = Offset(
            base=ORIGIN, bounded=False, never_before=False, whole_days=pa.types.is_date(field.dtype)
        )
    elif other or (field.role == "date" and field.table != SUBJECTS and layout.clock == "calendar"):
        other = other or table.nested_time
        base = other.slot if other and other.role != "time" else "time"
        offset = Offset(base=base, never_before=bool(after), whole_days=pa.types.is_date(field.dtype))
    return Modelled(field, by.slot if by and by.role != "label" else None, offset)
