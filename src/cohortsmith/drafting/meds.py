"""The study of a MEDS dataset."""

from collections import defaultdict

import pyarrow as pa
import pyarrow.compute as pc
from upath import UPath

from cohortsmith.drafting.columns import Columns
from cohortsmith.drafting.document import Block, query, spark_name, spark_text
from cohortsmith.drafting.profiles import Table
from cohortsmith.sources import column_names
from cohortsmith.sources.listing import data_files
from cohortsmith.study import SUBJECTS
from cohortsmith.study.sources import Files
from cohortsmith.study.standards import MEDS_BIRTH, MEDS_DEATH

CORE = ("subject_id", "time", "code", "numeric_value")
MOST_STATIC, LEAST_SUBJECTS = 100, 5


def is_meds(folder: UPath) -> bool:
    shards = data_files(folder / "data") if (folder / "data").is_dir() else []
    return bool(shards) and set(CORE[:3]) <= set(column_names(Files(path=str(shards[0])), "data"))


def draft_meds(data: Table) -> Block:
    study, subjects, events, rows = Block(), Block(), Block(), Block()
    selected, columns = [], Block()
    for name, kind, condition in _baseline(data):
        value = {"category": "code", "number": "numeric_value", "date": "time"}[kind]
        selected.append(f",\n  min(CASE WHEN {condition} THEN {value} END) AS {spark_name(name)}")
        columns.add(name, kind)
    sql = f"SELECT subject_id{''.join(selected)}\nFROM data GROUP BY subject_id"
    remark = "Static rows, birth and death become columns here, and rows again in the release."
    subjects.add("source", query(sql, {"data": data}), remark)
    subjects.add("id", "subject_id")
    if any(entry.key == MEDS_DEATH for entry in columns):
        subjects.add("ends", MEDS_DEATH)
    subjects.add("columns", Block(entry for entry in columns if entry.key != MEDS_DEATH))
    rows.add("source", data.source)
    rows.add("where", f"time IS NOT NULL AND NOT {_is(MEDS_BIRTH)} AND NOT {_is(MEDS_DEATH)}")
    rows.add("time", "time")
    columns = Block()
    columns.add("code", "category")
    if data.get("numeric_value"):
        columns.add("numeric_value", {"type": "number", "by": "code"})
    ids, extra = data.get("subject_id"), [column for column in data.columns if column.name not in CORE]
    rows.add("columns", Block(columns + Columns(extra, ids, ids, data.get("time"), is_events=True).block()))
    events.add("measurements", rows)
    study.add("standard", "meds", "The release also holds these tables as a MEDS dataset.")
    study.add(SUBJECTS, subjects)
    study.add("events", events)
    return study


def _is(code: str) -> str:
    """MEDS lets a birth or death carry more, as in MEDS_DEATH//cause."""
    return f"(code = '{code}' OR startswith(code, '{code}//'))"


def _baseline(data: Table) -> list[tuple[str, str, str]]:
    """The name, type and rows of each baseline column. Codes such as SEX//F and SEX//M make one."""
    rows = pa.table({column.name: column.stored for column in data.columns if column.name in CORE})
    codes = {code.partition("//")[0] for code in rows["code"].drop_null().unique().to_pylist()}
    columns = [(code, "date", _is(code)) for code in (MEDS_BIRTH, MEDS_DEATH) if code in codes]
    holders: dict[str, set[int]] = defaultdict(set)
    numeric = set()
    for row in rows.filter(pc.is_null(rows["time"])).to_pylist():
        holders[row["code"]].add(row["subject_id"])
        if row.get("numeric_value") is not None:
            numeric.add(row["code"])
    families: dict[str, list[str]] = defaultdict(list)
    for code in sorted(holders, key=lambda code: (-len(holders[code]), code)):
        families[code if code in numeric else code.partition("//")[0]].append(code)
    for family, members in families.items():
        everyone = set().union(*(holders[code] for code in members))
        exclusive = len(everyone) == sum(len(holders[code]) for code in members)
        if exclusive and family not in members and len(everyone) >= LEAST_SUBJECTS:
            columns.append(
                (family, "category", f"time IS NULL AND startswith(code, {spark_text(family + '//')})")
            )
            continue
        columns += [
            (code, "number" if code in numeric else "category", f"time IS NULL AND code = {spark_text(code)}")
            for code in members
            if len(holders[code]) >= LEAST_SUBJECTS
        ]
    return columns[:MOST_STATIC]
