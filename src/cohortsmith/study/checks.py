"""Checks that span several keys of a study and need no data."""

import re
from graphlib import CycleError, TopologicalSorter

from cohortsmith.errors import StudyError, did_you_mean
from cohortsmith.study.columns import Category, Code, Date, Entity, Follows, Number
from cohortsmith.study.study import END, SUBJECTS, NamedHoldout, Role, Study

GROUPS: set[Role] = {"category", "code", "label"}
MOST_COLUMNS = 2_000


def check_study(study: Study) -> None:
    _check_names(study)
    _check_parents(study)
    _check_subjects(study)
    for name in study.events:
        _check_events(study, name)
    for name in study.tables:
        _check_structure(study, name)
        _check_references(study, name)
    for name, lookup in study.lookups.items():
        if any(isinstance(table.columns.get(lookup.key), Entity) for table in study.tables.values()):
            cause = f'"{lookup.key}" gets fresh ids, which no lookup has. Join it in an SQL source instead.'
            raise StudyError(f"lookups.{name}.key", cause)
    for column in study.model.column_order:
        if column not in study.subjects.columns:
            hint = did_you_mean(column, study.subjects.columns)
            raise StudyError("model.column_order", f'"{column}" is not a column of subjects.{hint}')


def _check_names(study: Study) -> None:
    taken = {SUBJECTS, END, "manifest"}
    for section, names in (("events", study.events), ("lookups", study.lookups)):
        for name in names:
            if not re.fullmatch(r"\w[\w-]*", name):
                cause = "a table's key names its file, so use only letters, digits, _ and -."
                raise StudyError(f"{section}.{name}", cause)
            if name.lower() in taken:
                raise StudyError(f"{section}.{name}", "this name is taken. Choose another.")
            taken.add(name.lower())


def _check_parents(study: Study) -> None:
    parents = {name: table.parent.table for name, table in study.events.items() if table.parent}
    for name, parent in parents.items():
        if parent not in study.events:
            hint = did_you_mean(parent, study.events)
            raise StudyError(f"events.{name}.parent", f'there is no event table "{parent}".{hint}')
        if not study.events[parent].key:
            raise StudyError(f"events.{name}.parent", f'"{parent}" has no `key` to refer to. Give it one.')
        columns = getattr(study.events[name].parent, "column", None)
        if columns and len(columns) != len(study.events[parent].key or ()):
            raise StudyError(
                f"events.{name}.parent.column", f'name one column for each in the key of "{parent}".'
            )
    refuse_cycle("events", {name: [parent] for name, parent in parents.items()}, "`parent`")


def _check_subjects(study: Study) -> None:
    subjects = study.subjects
    if not subjects.id and (study.events or subjects.order or isinstance(study.holdout, NamedHoldout)):
        raise StudyError("subjects.id", "name the column that identifies a subject.")
    if not (subjects.columns or subjects.ends or study.events):
        raise StudyError("subjects.columns", "list at least one column.")


def _check_events(study: Study, name: str) -> None:
    table, key = study.events[name], study.key_of(name)
    if not (table.time or table.parent):
        others = [
            other
            for other in study.events.values()
            if other is not table and (other.time or not other.parent)
        ]
        if study.subjects.ends or any(table.order or other.order or other.time for other in others):
            lack = "only an `order`" if table.order else "no time"
            cause = f"rows with {lack} cannot be placed among other tables' events."
            raise StudyError(key, f"{cause} Give this table a `time` or a `parent`.")
    for column in table.key or ():
        if column not in study.roles(name):
            raise StudyError(f"{key}.key", f'"{column}" is part of the key, so list it under `columns`.')
    if isinstance(table.labels, dict):
        for label, condition in list(table.labels.items())[:-1]:
            if condition == "otherwise":
                raise StudyError(f"{key}.labels.{label}", "`otherwise` must come last.")


def _check_structure(study: Study, name: str) -> None:
    if (count := len(study.tables[name].columns)) > MOST_COLUMNS:
        cause = f"{count:,} columns are more than the limit of {MOST_COLUMNS:,} a table. List fewer."
        raise StudyError(f"{study.key_of(name)}.columns", cause)
    parts: dict[str, Role] = {}
    for role, column in study.structure(name).items():
        if parts.get(column, "order") != "order":
            cause = f'"{column}" cannot be both the `{parts[column]}` and the `{role}` of this table.'
            raise StudyError(study.key_of(name), cause)
        parts[column] = role


def _check_references(study: Study, name: str) -> None:
    roles, table = study.roles(name), study.tables[name]
    conditions = isinstance(getattr(table, "labels", None), dict)
    needs: dict[str, list[str]] = {}
    for column, settings in table.columns.items():
        key = f"{study.key_of(name)}.columns.{column}"
        if roles[column] in ("id", "key", "parent"):
            raise StudyError(
                key, f"this is the table's `{roles[column]}`, which gets fresh values. Unlist it."
            )
        if isinstance(settings, Entity) and (
            roles[column] != "category" or column == getattr(table, "order", "")
        ):
            raise StudyError(key, f"an entity cannot also be the table's `{roles[column]}`.")
        if study.privacy.epsilon and isinstance(settings, Entity):
            raise StudyError(
                key,
                "an entity's fresh ids depend on all the real ones, which is not private. Unlist it.",
            )
        if not study.privacy.epsilon and (
            getattr(settings, "values", None) or getattr(settings, "bounds", None)
        ):
            raise StudyError(
                key, "`values` and `bounds` go with `privacy.epsilon`. Without it, write a rule."
            )
        references: list[tuple[str, str | None, set[Role]]] = []
        if isinstance(settings, Number | Code | Category):
            references.append(("by", settings.by, GROUPS))
        if isinstance(settings, Number | Date):
            starts: set[Role] = {settings.type} if name == SUBJECTS else {settings.type, "time"}
            references += [("after", settings.after, starts), ("near", settings.near, starts)]
        if isinstance(settings, Follows):
            references.append(("follows", settings.follows, GROUPS))
        for setting, other, allowed in references:
            # Columns that label conditions read count as listed, and only the data shows which they are.
            if other is None or (other not in roles and conditions):
                continue
            if other not in roles:
                cause = f'"{other}" is not a listed column of this table.{did_you_mean(other, roles)}'
                raise StudyError(f"{key}.{setting}", cause)
            if roles[other] not in allowed:
                wanted = " or ".join(sorted(allowed))
                raise StudyError(
                    f"{key}.{setting}", f'needs a {wanted} column, and "{other}" is {roles[other]}.'
                )
            needs.setdefault(column, []).append(other)
    refuse_cycle(f"{study.key_of(name)}.columns", needs, "`after`, `near` or `by`")


def refuse_cycle(key: str, needs: dict[str, list[str]], setting: str) -> None:
    try:
        TopologicalSorter(needs).prepare()
    except CycleError as error:
        raise StudyError(key, f"{setting} goes round in a circle: {' -> '.join(error.args[1])}.") from None
