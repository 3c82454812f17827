"""Data frames of pandas, Polars, Arrow and Spark, in and out. Only the library in use is imported."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from upath import UPath

from cohortsmith.errors import CohortsmithError
from cohortsmith.study import SUBJECTS

Frame = Any
LIBRARIES = ("pandas", "polars", "pyarrow", "pyspark")


def library_of(frame: Frame) -> str | None:
    homes = [kind.__module__.partition(".")[0] for kind in type(frame).__mro__]
    is_table = any(hasattr(type(frame), name) for name in ("columns", "collect_schema"))
    return next((home for home in homes if home in LIBRARIES and is_table), None)


def frames_in(tables: Mapping[str, Frame] | Frame) -> dict[str, Frame]:
    named = dict(tables) if isinstance(tables, Mapping) else {SUBJECTS: tables}
    if not named:
        raise CohortsmithError("There are no tables.")
    for name, frame in named.items():
        if not library_of(frame):
            kind = type(frame).__name__
            raise CohortsmithError(
                f"A table must be a pandas, Polars, Arrow or Spark frame, and one is a {kind}."
            )
        if not (isinstance(name, str) and name.replace("-", "_").replace(" ", "_").isidentifier()):
            raise CohortsmithError(
                f"A table's name must be made of letters, digits, _ and -, unlike {name!r}."
            )
    return named


def to_arrow(frame: Frame, name: str, cells: int | None = None) -> pa.Table:
    """With `cells`, only the first rows, and one more than they have room for."""
    library = library_of(frame)
    names = frame.collect_schema() if library == "polars" else frame.columns
    rows = cells and cells // max(len(names), 1) + 1
    match library:
        case "pandas":
            return _from_pandas(frame.iloc[:rows], name)
        case "polars":
            return frame.lazy().slice(0, rows).collect().to_arrow()
        case "pyspark":
            return (frame.limit(rows) if rows else frame).toArrow()
    return pa.table(frame).slice(0, rows)


def _from_pandas(frame: Frame, name: str) -> pa.Table:
    """A named index is a column, as an id often is."""
    levels = [level for level in frame.index.names if level is not None and level not in frame.columns]
    arrays = []
    for column, values in (frame := frame.reset_index(levels) if levels else frame).items():
        try:
            arrays.append(pa.Array.from_pandas(values))
        except pa.ArrowException, TypeError:  # Numbers among text, as read_csv can leave them.
            arrays.append(pa.Array.from_pandas(values.astype("string")))
        if list(frame.columns).count(column) > 1:
            raise CohortsmithError(f'{name} has several columns named "{column}". Rename one.')
    return pa.table(arrays, list(map(str, frame.columns)))


def write_frame(frame: Frame, name: str, file: UPath) -> None:
    """As Parquet. Spark's rows do not pass through this process."""
    file.parent.mkdir(parents=True, exist_ok=True)
    if library_of(frame) == "pyspark":
        frame.write.parquet(file.as_uri())
        return
    with file.open("wb") as stream:
        pq.write_table(to_arrow(frame, name), stream)


def read_frame(place: UPath, like: Frame) -> Frame:
    """A Parquet file or folder, as a frame of the same library."""
    if (library := library_of(like)) == "pyspark":
        return like.sparkSession.read.parquet(place.as_uri())
    rows = pq.read_table(place.path, filesystem=place.fs, partitioning=None)
    if library == "polars":
        import polars

        return polars.DataFrame(rows).lazy() if isinstance(like, polars.LazyFrame) else polars.DataFrame(rows)
    if library == "pyarrow":
        return rows
    frame = rows.to_pandas()
    for column, dtype in like.dtypes.items():  # Such as Int64, which Arrow gives back as floats.
        if column in frame and hasattr(dtype, "na_value") and not hasattr(dtype, "categories"):
            with suppress(TypeError, ValueError):
                frame[column] = frame[column].astype(dtype)
    levels = [level for level in like.index.names if level in frame and level not in like]
    return frame.set_index(levels) if levels else frame
