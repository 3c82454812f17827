"""Each source cut down to the rows and columns that the study lists, and the layout that results."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

import pyarrow as pa
from pyspark.errors import PySparkException
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql import types as T
from upath import UPath

from cohortsmith.columns.codebook import Codebook
from cohortsmith.columns.layout import Clock, Field, Layout, TableLayout, natural_role
from cohortsmith.columns.persons import may_name_person
from cohortsmith.errors import StudyError
from cohortsmith.preparation.opening import Opened, match_names, mentions, open_source, rows_of, sql_of
from cohortsmith.preparation.values import named
from cohortsmith.rules.parsing import reads_itself
from cohortsmith.sources import Expected, column_names
from cohortsmith.sources.forms import with_forms
from cohortsmith.study import END, SUBJECTS, Role, Study
from cohortsmith.study.columns import Derive, Entity
from cohortsmith.study.sources import Files

KINDS: dict[Role, Any] = {
    "id": "key", "key": "key", "parent": "key", "time": "time", "number": "number", "date": "date",
    "label": "category", "category": "category", "code": "category",
}  # fmt: skip
FEW_LABELS = 12


@dataclass(frozen=True)
class Listed:
    rows: DataFrame
    """The listed columns by slot, and `label`. For subjects, `precedence` orders a subject's rows."""
    layout: TableLayout
    unlisted: dict[str, str]
    """The slots of further columns in `rows` that may tell which subjects are one person, by name."""


def list_sources(spark: SparkSession, study: Study, scratch: UPath) -> dict[str, Listed]:
    for name, table in study.tables.items():  # Headers first: reading a large file takes a while.
        if isinstance(table.source, Files):
            match_names(expectations(study, name), column_names(table.source, f"{study.key_of(name)}.source"))
    listed: dict[str, Listed] = {}
    slots: set[str] = set()
    for name, table in study.tables.items():
        key, conditions = study.key_of(name), label_conditions(study, name)
        sql = [table.where or "", *conditions.values()]
        personal = partial(_may_say_who, study, name)
        opened = open_source(
            spark, table.source, expectations(study, name), sql, scratch / name, f"{key}.source", personal
        )
        roles = _read_by_labels(opened, conditions, key) | study.roles(name) | _amended(study, name, opened)
        fields = [
            Field(
                table=name,
                name=column.name,
                slot=_slot(name, column.name, slots),
                role=role,
                dtype=column.type,
                form_of=getattr(table.columns.get(column.name), "form_of", None),
                entity=_entity(study, name, column.name),
                counts_within=_counts_within(study, name, role),
            )
            for column in opened.schema
            if (role := roles.get(column.name))
        ]
        layout = TableLayout(
            name=name, format=opened.format, fields=fields, codebook=_listed(opened.codebook, fields)
        )
        _check_types(study, layout)
        rows = opened.rows
        if table.where:
            rows = rows.where(_condition(rows, table.where, f"{key}.where"))
        unlisted = {
            column.name: _slot("person", column.name, slots)
            for column in opened.schema
            if personal(column.name) and roles.get(column.name, "blank") == "blank"
        }
        listed[name] = Listed(select_listed(study, layout, rows, unlisted), layout, unlisted)
        if table.where or conditions:
            with rows_of(key):  # Now, while a failure can only be the study's.
                listed[name].rows.agg(F.max("label")).collect()
    return listed


def expectations(study: Study, name: str) -> dict[str, Expected]:
    """What the study says of each column that a table names."""
    table, key = study.tables[name], study.key_of(name)
    wanted = {}
    for column, role in study.roles(name).items():
        settings = table.columns.get(column)
        setting = {"time": "ends", "label": "ends.status"} if name == SUBJECTS else {"label": "labels"}
        place = f"{key}.columns.{column}" if settings else f"{key}.{setting.get(role, role)}"
        declared = getattr(settings, "type", None) if role == "time" else None
        missing, spelling = tuple(getattr(settings, "missing", ())), getattr(settings, "format", None)
        wanted[column] = Expected(place, KINDS.get(declared or role, "any"), missing, spelling)
    wanted = with_forms(
        wanted, {column: getattr(own, "form_of", None) for column, own in table.columns.items()}
    )
    if name == SUBJECTS and study.subjects.order:
        wanted.setdefault(study.subjects.order, Expected("subjects.order"))
    for column in (name == SUBJECTS and study.subjects.person) or ():
        wanted.setdefault(column, Expected("subjects.person", "key"))
    return wanted


def _may_say_who(study: Study, table: str, column: str) -> bool:
    declared = study.subjects.person
    return table == SUBJECTS and (column in declared if declared else may_name_person(column))


def _entity(study: Study, table: str, column: str) -> str | None:
    settings = study.tables[table].columns.get(column)
    return (settings.of or column).lower() if isinstance(settings, Entity) else None


def _listed(codebook: Codebook, fields: list[Field]) -> Codebook:
    """A category's value labels go out only with values that many hold. Others could be people's names."""
    columns = {}
    for field in fields:
        if own := codebook.columns.get(field.name.lower()):
            is_kind = field.role in ("category", "code", "label", "follows") and not field.entity
            is_scale = (
                field.role in ("number", "derive", "order", "time") and len(own.value_labels) <= FEW_LABELS
            )
            columns[field.name.lower()] = (
                own if is_kind or is_scale else own.model_copy(update={"value_labels": []})
            )
    return codebook.model_copy(update={"columns": columns})


def _counts_within(study: Study, name: str, role: Role) -> Literal["subject", "parent"] | None:
    if not (owner := {"key": name, "parent": study.parent_of(name)}.get(role)):
        return None
    scope, structure = (study.events[owner].key or [])[:-1], study.structure(owner)
    return "parent" if structure.get("parent") in scope else "subject" if structure["id"] in scope else None


def _amended(study: Study, name: str, opened: Opened) -> dict[str, Role]:
    return {
        column: natural_role(opened.schema.field(column).type)
        for column, settings in study.tables[name].columns.items()
        if isinstance(settings, Derive) and reads_itself(settings.derive, name, column)
    }


def label_conditions(study: Study, name: str) -> dict[str, str]:
    labels = getattr(study.tables[name], "labels", None)
    return labels if isinstance(labels, dict) else {}


def select_listed(
    study: Study, layout: TableLayout, rows: DataFrame, unlisted: Mapping[str, str] | None = None
) -> DataFrame:
    columns = [
        (
            F.lit(None).cast(rows.schema[field.name].dataType) if field.role == "blank" else named(field.name)
        ).alias(field.slot)
        for field in layout.fields
    ]
    columns += [named(name).alias(slot) for name, slot in (unlisted or {}).items()]
    if layout.name == SUBJECTS and study.subjects.order:
        columns.append(named(study.subjects.order).alias("precedence"))
    return rows.select(*columns, _label(study, layout, rows).alias("label"))


def layout_of(study: Study, listed: Mapping[str, Listed]) -> Layout:
    tables = {name: table.layout for name, table in listed.items()}
    times = {name: field for name, table in tables.items() if (field := table.playing("time"))}
    if len({field.kind for field in times.values()}) > 1:  # A column with no values has no telling type.
        times = {
            name: field
            for name, field in times.items()
            if not listed[name].rows.where(F.col(field.slot).isNotNull()).isEmpty()
        }
    kinds = {field.kind: name for name, field in times.items()}
    if len(kinds) > 1:
        cause = f'its times are numbers, but those of "{kinds["date"]}" are dates. Give all tables one kind.'
        raise StudyError(study.key_of(kinds["number"]), cause)
    clock: Clock = "calendar" if "date" in kinds else "number" if kinds else "order"
    return Layout(tables=tables, clock=clock if study.events or study.subjects.ends else None)


def _label(study: Study, layout: TableLayout, rows: DataFrame) -> Column:
    name = END if layout.name == SUBJECTS else layout.name
    if column := layout.playing("label"):
        return F.concat_ws(":", F.lit(name), named(column.name).cast("string"))
    conditions = label_conditions(study, layout.name)
    label = F.lit(None if conditions else name).cast("string")
    for text, sql in reversed(conditions.items()):
        key = f"{study.key_of(name)}.labels.{text}"
        matches = F.lit(True) if sql == "otherwise" else _condition(rows, sql, key)
        label = F.when(matches, F.lit(f"{name}:{text}")).otherwise(label)
    return label


def _condition(rows: DataFrame, sql: str, key: str) -> Column:
    with sql_of(key):
        dtype = rows.select(F.expr(sql)).schema[0].dataType
    if not isinstance(dtype, T.BooleanType):
        raise StudyError(key, "must be a condition that is true or false, such as status <> 'reversed'.")
    return F.expr(sql)


def _read_by_labels(opened: Opened, conditions: Mapping[str, str], key: str) -> dict[str, Role]:
    """The columns without which a condition fails. A name may also be a keyword or a value there."""
    roles: dict[str, Role] = {}
    for label, sql in conditions.items():
        if sql == "otherwise":
            continue
        _condition(opened.rows, sql, f"{key}.labels.{label}")
        for column in opened.schema:
            if column.name not in roles and mentions(sql, column.name):
                others = [named(name) for name in opened.schema.names if name != column.name]
                try:
                    _ = opened.rows.select(*others).select(F.expr(sql)).schema
                except PySparkException:
                    roles[column.name] = natural_role(column.type)
    return roles


def _slot(table: str, column: str, taken: set[str]) -> str:
    slot = re.sub(r"^(?=\d)|[^a-z0-9_]", "_", f"{table}__{column}".lower())
    while slot in taken:
        slot += "_"
    taken.add(slot)
    return slot


def _check_types(study: Study, layout: TableLayout) -> None:
    """Files are typed as they are read, but a query or catalog table must come typed."""
    expected = expectations(study, layout.name)
    names = [field.name for field in layout.fields]
    for field in layout.fields:
        key = expected[field.name].key if field.name in expected else study.key_of(layout.name)
        if field.role != "blank" and (pa.types.is_nested(field.dtype) or pa.types.is_binary(field.dtype)):
            raise StudyError(key, f'"{field.name}" holds {field.dtype} values, which cannot be modelled.')
        allowed = {"time": ("number", "date"), "number": ("number",), "date": ("date",)}.get(field.role)
        if allowed and field.kind not in allowed:
            cause = f'"{field.name}" holds {field.dtype} values.'
            cause += f" Cast it to a {' or '.join(allowed)} in an SQL source."
            raise StudyError(key, cause)
        settings = study.tables[layout.name].columns.get(field.name)
        for setting in ("by", "after", "near", "follows"):
            other = getattr(settings, setting, None)
            if other and other not in names:
                raise StudyError(f"{key}.{setting}", f'"{other}" is not a listed column of this table.')
            if other and (
                layout.named(other).kind != (field.kind if setting in ("after", "near") else "category")
            ):
                kind = layout.named(other).kind
                raise StudyError(
                    f"{key}.{setting}", f'"{other}" is a {kind} column, which does not fit here.'
                )
