"""The start of a text file: its separator, its header, and whether it has one."""

import csv
import re
from collections import Counter
from contextlib import suppress

from cohortsmith.sources.inference import NO_VALUE

SEPARATORS = ",;\t|"
_A_VALUE = re.compile(r"(?!(19|20)\d\d$)-?\d[\d.,:/ -]*")

Rows = dict[int, list[str]]
"""The rows that are not blank, by the number of their last line."""


def likeliest_separator(lines: list[str], usual: str) -> str:
    return max(usual + SEPARATORS, key=lambda mark: _fit(rows_in(lines, mark)))


def is_table(lines: list[str]) -> bool:
    """Whether lines are a table's rather than prose: most are equally wide, or single words."""
    several_columns, alike, _ = _fit(rows_in(lines, likeliest_separator(lines, "")))
    alike = alike if several_columns else sum(len(line.split()) == 1 for line in lines)
    return alike >= max(2, 0.8 * len(lines))


def rows_in(lines: list[str], separator: str) -> Rows:
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    rows = {}
    with suppress(csv.Error):  # An open quote, which the full reader reports.
        for row in reader:
            if "".join(row).strip() or lines[reader.line_num - 1].startswith('""'):
                rows[reader.line_num] = [cell.strip() for cell in row]
    return rows


def header_line(rows: Rows) -> int:
    """The first line as wide as the table and mostly filled: a title is neither."""
    width = _width(rows)
    for line, cells in rows.items():
        filled = sum(map(bool, cells)) + (not cells[0] and bool(cells[-1]))  # An index has no name.
        if filled > width / 2 and len(cells) >= width - (width > 3):
            return line
    return min(rows)


def holds_values(cells: list[str], below: list[list[str]]) -> bool:
    """Whether a line is a record. Taken for a header, it would be released as the column names."""
    if sum(bool(_A_VALUE.fullmatch(cell)) for cell in cells) >= len(cells) / 4:
        return True
    records = [row for row in below if row != cells and len(row) >= len(cells)]
    return sum(_vote(cell, [row[place] for row in records]) for place, cell in enumerate(cells)) > 0


def shape(cell: str) -> str:
    """Runs of letters as a, and of digits as 9."""
    return re.sub(r"[^\W\d]+", "a", re.sub(r"\d+", "9", cell.strip()))


def _vote(cell: str, column: list[str]) -> int:
    """1 if a cell is like the values below it, -1 if it is plainly not, and 0 if text might be either."""
    values = [value for value in column if _says_something(value)]
    if not (values and _says_something(cell)):
        return 0
    if cell in values:
        return 1
    shapes = list(map(shape, values))
    if sum("9" in each for each in shapes) < 0.9 * len(shapes):
        return 0
    as_long = min(map(len, values)) - 1 <= len(cell) <= max(map(len, values)) + 1
    return 1 if "9" in shape(cell) and shape(cell) in shapes and as_long else -1


def _says_something(cell: str) -> bool:
    return cell.lower() not in NO_VALUE and any(map(str.isalnum, cell))


def _width(rows: Rows) -> int:
    widths = Counter(map(len, rows.values()))
    return max(widths, key=lambda width: (widths[width], width), default=0)


def _fit(rows: Rows) -> tuple[bool, int, int]:
    """How much like a table a separator makes the lines."""
    width = _width(rows)
    if width < 2:
        return False, 0, 0
    return True, sum(len(row) == width for row in rows.values()), width
