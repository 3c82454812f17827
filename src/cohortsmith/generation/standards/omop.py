"""Synthetic tables in the layout of the OMOP CDM."""

import re
from collections.abc import Mapping

import pyarrow as pa

from cohortsmith.storage import sql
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

# The CDM requires these, and has concept 0 for a value that is unknown: here, too rare to release.
REQUIRED_CONCEPT = re.compile(
    r"(gender|race|ethnicity|visit|visit_detail|condition|drug|procedure|device|measurement|observation"
    r"|specimen|\w+_type)_concept_id"
)
REQUIRED_ENDS = ("visit_end_date", "visit_detail_end_date", "drug_exposure_end_date")
CDM_SOURCE = "cdm_source"
ONLY_IN_5_4 = {
    "admitted_from_concept_id",
    "procedure_end_date",
    "unit_source_concept_id",
    "observation_event_id",
}
CDM_5_4 = 756265  # Its concept.
RECORD_BASED = 32882  # The type of a period that is inferred from a person's records.


def omop_tables(tables: Mapping[str, pa.Table]) -> dict[str, pa.Table]:
    clinical = [name for name in OMOP_EVENTS if name in tables]
    with sql.connect() as database:
        for name in (SUBJECTS, *clinical):
            database.register(name, tables[name])
        own = {name: [column.lower() for column in tables[name].column_names] for name in tables}
        added = PERIOD_START, PERIOD_END, PERIOD_TYPE, BIRTH_DATE, ENDING, *DEATH_COLUMNS
        person = [column for column in own[SUBJECTS] if column not in added]
        queries = {
            "person": _select(SUBJECTS, person),
            "observation_period": _periods(own[SUBJECTS], clinical),
        }
        if death := [column for column in DEATH_COLUMNS if column in own[SUBJECTS]]:
            queries["death"] = f"{_select(SUBJECTS, ['person_id', *death])} WHERE death_date IS NOT NULL"
        queries[CDM_SOURCE] = _source(
            queries["observation_period"], {column for each in own.values() for column in each}
        )
        queries |= {name: _select(name, own[name]) for name in clinical}
        return {name: database.sql(query).to_arrow_table() for name, query in queries.items()}


def _select(table: str, columns: list[str]) -> str:
    def value(column: str) -> str:
        if REQUIRED_CONCEPT.fullmatch(column):
            return f"coalesce({column}::INTEGER, 0)"
        return f"coalesce({column}, {OMOP_EVENTS[table]})" if column in REQUIRED_ENDS else sql.quoted(column)

    values = ", ".join(f"{value(column)} AS {sql.quoted(column)}" for column in columns)
    needs_visit = " WHERE visit_occurrence_id IS NOT NULL" if table == "visit_detail" else ""
    return f"SELECT {values} FROM {table}{needs_visit}"


def _source(periods: str, columns: set[str]) -> str:
    """It is dated by the data, so that the same seed gives the same tables on any day."""
    version = "5.4" if columns & ONLY_IN_5_4 else "5.3"
    concept = f"{CDM_5_4} AS cdm_version_concept_id," * (version == "5.4")
    return f"""
        SELECT 'Synthetic data' AS cdm_source_name, 'synthetic' AS cdm_source_abbreviation,
            'See DATA_CARD.md' AS cdm_holder, 'No person here is real.' AS source_description,
            'DATA_CARD.md' AS source_documentation_reference, 'cohortsmith' AS cdm_etl_reference,
            max({PERIOD_END}) AS source_release_date, max({PERIOD_END}) AS cdm_release_date,
            '{version}' AS cdm_version, {concept} 'As in the source' AS vocabulary_version
        FROM ({periods})
    """


def _periods(person: list[str], clinical: list[str]) -> str:
    """One period a person: the one drawn, stretched over any event that lies outside it."""
    days = [f"SELECT person_id, {OMOP_EVENTS[table]}::DATE AS day FROM {table}" for table in clinical]
    days += [
        f"SELECT person_id, {edge}::DATE AS day FROM {SUBJECTS}"
        for edge in (PERIOD_START, PERIOD_END)
        if edge in person
    ]
    kind = f"any_value({PERIOD_TYPE})::INTEGER" if PERIOD_TYPE in person else "NULL"
    return f"""
        SELECT person_id AS observation_period_id, person_id, min(day) AS {PERIOD_START},
            max(day) AS {PERIOD_END}, coalesce({kind}, {RECORD_BASED}) AS {PERIOD_TYPE}
        FROM ({" UNION ALL ".join(days)}) JOIN {SUBJECTS} USING (person_id)
        WHERE day IS NOT NULL GROUP BY person_id ORDER BY person_id
    """
