holdout: 0
subjects:
  source: ${COHORTSMITH_DATA}/diabetes/train/subjects.parquet
  id: id
  columns: {gender: category, age: category, race: category}
events:
  events:
    source: ${COHORTSMITH_DATA}/diabetes/train/events.parquet
    time: time
    labels: event
    columns:
      specialty: category
      days: number
      drug_count: number
      icd9: {type: code, system: icd9}
      drug: category
