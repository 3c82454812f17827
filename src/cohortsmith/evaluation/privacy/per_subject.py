"""SQL aggregates as a matrix with a row for each subject."""

import numpy as np
from numpy.typing import NDArray

from cohortsmith.evaluation.cohort import Cohort

AGGREGATES_A_PASS = 48  # Bounds the memory of a wide study's GROUP BY.


def per_subject[Number: np.number](
    cohort: Cohort, view: str, aggregates: list[str], dtype: type[Number]
) -> NDArray[Number]:
    """Rows follow `cohort.subjects`. A subject with no value has NaN, or 0 in a matrix of integers."""
    absent = np.nan if issubclass(dtype, np.floating) else 0
    matrix = np.full((len(cohort), len(aggregates)), absent, dtype=dtype)
    for start in range(0, len(aggregates), AGGREGATES_A_PASS):
        chosen = ", ".join(aggregates[start : start + AGGREGATES_A_PASS])
        with cohort.connect() as database:
            query = f"SELECT subject, {chosen} FROM {view} GROUP BY subject"
            subjects, *columns = database.sql(query).to_arrow_table().columns
        rows = np.searchsorted(cohort.subjects, subjects.to_numpy())
        for index, values in enumerate(columns, start):
            matrix[rows, index] = values.to_numpy()
    return matrix
