"""The names that OMOP CDM and MEDS fix."""

# The clinical tables that are synthesized, each with the date of its rows.
OMOP_EVENTS = {
    "visit_occurrence": "visit_start_date",
    "visit_detail": "visit_detail_start_date",
    "condition_occurrence": "condition_start_date",
    "drug_exposure": "drug_exposure_start_date",
    "procedure_occurrence": "procedure_date",
    "device_exposure": "device_exposure_start_date",
    "measurement": "measurement_date",
    "observation": "observation_date",
    "specimen": "specimen_date",
    "death": "death_date",
}
PERIOD_START = "observation_period_start_date"
PERIOD_END = "observation_period_end_date"
PERIOD_TYPE = "period_type_concept_id"
BIRTH_DATE, ENDING = "birth_date", "ending"  # Columns that a draft adds to the subjects.
DEATH_COLUMNS = (
    "death_date", "death_datetime", "death_type_concept_id", "cause_concept_id", "cause_source_value",
    "cause_source_concept_id",
)  # fmt: skip

MEDS_BIRTH, MEDS_DEATH = "MEDS_BIRTH", "MEDS_DEATH"
