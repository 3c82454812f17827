holdout: 0
subjects:
  source: ${COHORTSMITH_DATA}/oncology/train/subjects.parquet
  id: id
  columns: {age: number, diagnosis: category}
events:
  events:
    source: ${COHORTSMITH_DATA}/oncology/train/events.parquet
    time: time
    labels: event
    columns: {department: category, activity: category}
