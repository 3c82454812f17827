holdout: 0
subjects:
  source: ${COHORTSMITH_DATA}/synthea/train/subjects.parquet
  id: id
  columns: {born: date, sex: category, race: category}
events:
  events:
    source: ${COHORTSMITH_DATA}/synthea/train/events.parquet
    time: time
    labels: event
    columns:
      code: category
      days: {type: number, by: code}
