"""How the columns of one table depend on each other."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cohortsmith.columns import names
from cohortsmith.columns.arrays import Array, Floats, Ints
from cohortsmith.columns.grid import DAY
from cohortsmith.drafting.profiles import Column
from cohortsmith.storage import sql

MOST_PAIRS, LEAST_EVIDENCE = 10_000, 20
MOST_CELLS = 500_000  # The model counts each value of a category within each of its groups.


class Pairs:
    """Random pairs of rows that agree on one column, to see what else they agree on."""

    def __init__(self, column: Column) -> None:
        rows = np.random.default_rng(0).permutation(np.flatnonzero(column.classes))[: 20 * MOST_PAIRS]
        rows = rows[np.argsort(column.classes[rows], kind="stable")]
        alike = np.flatnonzero(column.classes[rows[1:]] == column.classes[rows[:-1]])
        alike = np.random.default_rng(0).permutation(alike)[:MOST_PAIRS]
        self.one, self.other = rows[alike], rows[alike + 1]

    def disagreement(self, classes: Array, least: int = LEAST_EVIDENCE) -> float:
        """0 when the pairs always agree, and 1 when no more than by chance or too seldom to tell."""
        one, other = classes[self.one], classes[self.other]
        by_chance = np.count_nonzero(one != np.roll(other, 1))
        return float(np.count_nonzero(one != other) / by_chance) if by_chance >= least else 1

    def likeness(self, ranks: Floats) -> float:
        """The share of a number's variance that lies between the groups."""
        one, other = ranks[self.one], ranks[self.other]
        known = np.isfinite(one + other)
        if known.sum() < LEAST_EVIDENCE or not (spread := np.var(one[known]) + np.var(other[known])):
            return 0
        return float(1 - np.mean((one - other)[known] ** 2) / spread)


def shared_rows(column: Column, subjects: Ints, least: int = 5) -> float:
    """The share of a column's values that enough subjects hold."""
    held = np.unique(column.classes << 32 | subjects) >> 32
    holders = np.bincount(held)[column.classes[column.classes > 0]]
    return float(np.mean(holders >= least)) if len(holders) else 1


def leader_of(column: Column, leaders: dict[Column, Pairs]) -> Column | None:
    """The category that fixes a column, if one does."""
    tolerance = 0.05 if names.UNIT(column.name) else 0.002
    able = [leader for leader in leaders if leader.distinct >= column.distinct]
    fixing = [leader for leader in able if leaders[leader].disagreement(column.classes) <= tolerance]
    # Pairs say nothing of the rows where the leader is missing.
    fixing = [leader for leader in fixing if len(np.unique(column.classes[leader.classes == 0])) <= 1]
    return min(fixing, key=lambda leader: leader.distinct, default=None)


def group_of(column: Column, leaders: dict[Column, Pairs]) -> Column | None:
    """The category that says where a column is empty, or else narrows its values a great deal."""
    able = [leader for leader in leaders if leader.common * min(column.common, 1_000) <= MOST_CELLS]
    emptying = [leader for leader in able if leaders[leader].disagreement(column.classes > 0) <= 0.01]
    spread = {leader: leaders[leader].disagreement(column.classes) for leader in emptying or able}
    best = min(spread, key=lambda leader: (round(spread[leader], 1), leader.distinct), default=None)
    return best if best and (emptying or spread[best] <= 0.25) else None


def scale_of(column: Column, leaders: dict[Column, Pairs]) -> Column | None:
    """The category, such as a lab test, whose values each give a number another scale."""
    ordered = np.sort(column.numbers)
    ranks = np.where(np.isnan(column.numbers), np.nan, np.searchsorted(ordered, column.numbers))
    likeness = {leader: pairs.likeness(ranks) for leader, pairs in leaders.items()}
    enough = max(
        [0.2 if names.MEASURED(column.name) else 0.6, *(share - 0.03 for share in likeness.values())]
    )
    return min((c for c in leaders if likeness[c] >= enough), key=lambda c: c.distinct, default=None)


def spelt_by(text: Column, numbers: Sequence[Column]) -> tuple[Column, float] | None:
    """The number that a text column mostly repeats, and the share of its values that are something else."""
    is_numeric = pc.match_substring_regex(text.text, r"^-?(\d+\.?\d*|\.\d+)$")
    values = pc.if_else(is_numeric, text.text, None).cast(pa.float64()).to_numpy(zero_copy_only=False)
    for number in numbers:
        same = np.isclose(values, number.numbers)
        if same.sum() > 0.7 * text.present and len(np.unique(values[same])) > 10:
            return number, 1 - same.sum() / text.present
    return None


def start_of(column: Column, earlier: Sequence[Column], time: Column | None) -> tuple[Column, float] | None:
    """The column that one comes after, and the share of rows in which it does not."""
    is_end = names.END(column.name)
    found: dict[tuple[Column, float], tuple[float, ...]] = {}
    for start in earlier:
        gaps = (column.numbers - _floor(start, like=column))[column.classes > 0]
        early = float(np.mean(gaps < 0))
        if np.mean(np.isnan(gaps)) <= 0.01 and early <= (0.1 if is_end else 0.005):
            found[start, early] = early > 0.01, not (is_end and start is time), np.nanmedian(gaps)
    return min(found, key=found.__getitem__, default=None)


def neighbour_of(column: Column, earlier: Sequence[Column]) -> Column | None:
    """The column that one keeps close to, on either side."""

    def spread(values: Floats) -> float:
        values = values[column.classes > 0]
        return (
            np.inf if np.mean(np.isnan(values)) > 0.01 else float(np.ptp(np.nanquantile(values, [0.1, 0.9])))
        )

    spreads = {other: spread(column.numbers - other.numbers) for other in earlier}
    best = min(spreads, key=spreads.__getitem__, default=None)
    return best if best and spreads[best] < 0.7 * spread(column.numbers) else None


def formula_of(column: Column, dates: Sequence[Column]) -> str | None:
    """SQL for a column that only repeats a date, or a part of one."""
    for date in dates:
        if column.kind == "date" and np.array_equal(
            column.numbers, _floor(date, like=column), equal_nan=True
        ):
            if column.values.type == date.values.type:
                return sql_name(date)
            if not getattr(column.dtype, "tz", None) and not getattr(date.dtype, "tz", None):
                return f"CAST({sql_name(date)} AS {'DATE' if _is_day(column) else 'TIMESTAMP'})"
        if column.kind == "clock" and not _is_day(date) and _is_time_of(column, date):
            return f"CAST({sql_name(date)} AS TIME)"
        for part in {"year", "month", "day"} & set(names.words_of(column.name)):
            if column.kind == "number" and _part(date, part, column):
                return f"{part}({sql_name(date)})"
    return None


def _is_time_of(clock: Column, date: Column) -> bool:
    seconds = (
        pa.types.is_time(clock.dtype) and clock.dtype.unit == "s" and not getattr(date.dtype, "tz", None)
    )
    return seconds and np.array_equal(clock.numbers, date.numbers % DAY // 1, equal_nan=True)


def _part(date: Column, part: str, column: Column) -> bool:
    values = pc.call_function(part, [date.values]).to_numpy(zero_copy_only=False)
    return np.array_equal(values.astype(float), column.numbers, equal_nan=True)


def sql_name(column: Column) -> str:
    return sql.name(column.name)


def _is_day(column: Column) -> bool:
    return column.values.type == pa.date32()


def _floor(column: Column, like: Column) -> Floats:
    return column.numbers // DAY * DAY if _is_day(like) else column.numbers
