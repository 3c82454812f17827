"""The one door for files: text, workbooks, Parquet, Delta, SAS, Stata and SPSS, in and out as Arrow."""

from cohortsmith.sources.conversion import Expected
from cohortsmith.sources.listing import signature
from cohortsmith.sources.staging import Staged, column_names, read, stage, table_in, with_header
from cohortsmith.sources.writing import write

__all__ = [
    "Expected",
    "Staged",
    "column_names",
    "read",
    "signature",
    "stage",
    "table_in",
    "with_header",
    "write",
]
