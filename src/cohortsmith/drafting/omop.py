"""The study of an OMOP CDM 5.3 or 5.4 extract."""

from dataclasses import replace

from cohortsmith.drafting import times
from cohortsmith.drafting.columns import Columns
from cohortsmith.drafting.discovery import Extract
from cohortsmith.drafting.document import Block, Entry, query
from cohortsmith.drafting.profiles import Column, Table
from cohortsmith.study import SUBJECTS
from cohortsmith.study.standards import (
    BIRTH_DATE,
    DEATH_COLUMNS,
    ENDING,
    OMOP_EVENTS,
    PERIOD_END,
    PERIOD_START,
    PERIOD_TYPE,
)

PERSON, VISITS = "person_id", "visit_occurrence"
JOINED = {"periods": "observation_period", "deaths": "death"}


def is_omop(extract: Extract) -> bool:
    person = next((table for table in extract.tables if table.name == "person"), None)
    return bool(person and all(map(person.get, (PERSON, "gender_concept_id", "year_of_birth"))))


def draft_omop(extract: Extract) -> Block:
    tables = {table.name: table for table in extract.tables}
    study, events = Block(), Block()
    study.add("standard", "omop", "The release also holds these tables in the CDM's own layout.")
    study.add(SUBJECTS, _subjects(tables))
    for name in OMOP_EVENTS:
        if name in tables and not (name == "death" and tables[name].rows):
            events.add(name, _events(tables[name], has_visits=VISITS in tables))
    study.add("events", events)
    others = tables.keys() - {*OMOP_EVENTS, "person", "observation_period"}
    extract.skipped |= dict.fromkeys(sorted(others), "not a clinical table that is synthesized.")
    return study


def _subjects(tables: dict[str, Table]) -> Block:
    """A person with their period and death, so that one ending closes both, and the history."""
    views = {"person": tables["person"]}
    views |= {view: tables[name] for view, name in JOINED.items() if name in tables and tables[name].rows}
    person, block, ids = views["person"], Block(), views["person"].get(PERSON)
    assert ids
    columns, born = (
        _columns([column for column in person.columns if column is not ids], ids),
        person.get("birth_datetime"),
    )
    selected, joins = ["person.*"], list[str]()
    birth = born.name if born and born.kind == "date" and born.filled == 1 else BIRTH_DATE
    if birth == BIRTH_DATE:
        selected.append(_birth_date(person, columns))
    if "periods" in views:
        selected += [
            PERIOD_START,
            PERIOD_TYPE,
            f"coalesce(death_date, {PERIOD_END}) AS {PERIOD_END}" if "deaths" in views else PERIOD_END,
        ]
        joins.append(_join("periods", {PERIOD_TYPE: "min", PERIOD_START: "min", PERIOD_END: "max"}))
        columns.add(PERIOD_START, {"type": "date", "after": birth})
        columns.add(PERIOD_TYPE, "category")
    ends: str | dict[str, str] | None = PERIOD_END if "periods" in views else None
    if deaths := views.get("deaths"):
        own = [column for name in DEATH_COLUMNS if (column := deaths.get(name))]
        selected += [column.name.lower() for column in own]
        joins.append(_join("deaths", {column.name.lower(): "max" for column in own}))
        if ends:
            selected.append(f"CASE WHEN death_date IS NULL THEN 'censored' ELSE 'death' END AS {ENDING}")
            columns.add("death_date", {"derive": f"CASE WHEN {ENDING} = 'death' THEN {PERIOD_END} END"})
        ends = {"time": PERIOD_END, "status": ENDING} if ends else "death_date"
        for column in own[1:]:
            moment = {"derive": "CAST(death_date AS TIMESTAMP)"} if column.present else "blank"
            columns.add(
                column.name.lower(), moment if column.name.lower() == "death_datetime" else "category"
            )
    sql = "SELECT " + ",\n  ".join(selected) + "\n".join(["\nFROM person", *joins])
    remark = "A person's observation periods become one, from the first start to the last end or death."
    block.add("source", query(sql, views), remark * ("periods" in views))
    block.add("id", PERSON)
    if ends:
        block.add("ends", ends)
    block.add("columns", columns)
    return block


def _birth_date(person: Table, columns: Block) -> str:
    """SQL for one date of birth. Its parts then follow from that, in `columns`."""
    parts = {f"{part}_of_birth": f"{part}({BIRTH_DATE})" for part in ("year", "month", "day")}
    for place, entry in enumerate(columns):
        formula, column = (
            (parts | {"birth_datetime": BIRTH_DATE}).get(entry.key.lower()),
            person.get(entry.key),
        )
        if formula and column and column.present:
            known = formula if column.filled == 1 else f"CASE WHEN {entry.key} IS NOT NULL THEN {formula} END"
            columns[place] = Entry(entry.key, {"derive": known})
    columns.insert(0, Entry(BIRTH_DATE, "date"))
    spelt = (f"coalesce(try_cast({name} AS INT), 1)" if person.get(name) else "1" for name in list(parts)[1:])
    text = f"concat_ws('-', try_cast(year_of_birth AS INT), {', '.join(spelt)})"
    return f"try_cast({text} AS DATE) AS {BIRTH_DATE}"


def _join(view: str, aggregates: dict[str, str]) -> str:
    selected = "".join(f",\n    {function}({column}) AS {column}" for column, function in aggregates.items())
    each = f"  SELECT {PERSON} AS {view}_of{selected}\n  FROM {view} GROUP BY {PERSON}"
    return f"LEFT JOIN (\n{each}\n) {view}_joined ON {view}_of = {PERSON}"


def _events(table: Table, *, has_visits: bool) -> Block:
    block, start = Block(), OMOP_EVENTS[table.name]
    starts = [column for name in (start, f"{start}time") if (column := table.get(name))]
    time = times.time_of(replace(table, columns=starts), calendar=True)
    ids, key = table.get(PERSON), table.get(f"{table.name}_id")
    visit = table.get(f"{VISITS}_id") if has_visits and table.name != VISITS else None
    block.add("source", table.source)
    if key:
        block.add("key", key.name.lower())
    if visit:
        block.add("parent", VISITS)
    block.add("time", time.name if time else start)
    rest = [column for column in table.columns if column not in (ids, key, visit, time)]
    block.add("columns", _columns(rest, ids, time))
    return block


def _columns(columns: list[Column], ids: Column | None, time: Column | None = None) -> Block:
    """Every column stays, since the CDM fixes them. What would identify or dangle is blank."""
    references = [c for c in columns if c.name.lower().endswith("_id") and "concept" not in c.name.lower()]
    ruled_out = dict.fromkeys(references, "refers to rows that are not released")
    return Columns(columns, ids, None, time, is_events=bool(time), left_out=ruled_out).block(keep_schema=True)
