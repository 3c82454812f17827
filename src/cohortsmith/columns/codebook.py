"""What a SAS, Stata or SPSS file says of its columns, and its synthetic table says again."""

from collections.abc import Sequence
from typing import Any

from pydantic import BaseModel


class Description(BaseModel, frozen=True):
    label: str | None = None
    format: str | None = None
    """How it is displayed, which is all that makes a number a date."""
    is_text: bool = False
    value_labels: list[tuple[int | float | str, str]] = []
    missing: list[dict[str, Any]] = []
    """SPSS's ranges of values that count as missing."""


class Codebook(BaseModel, frozen=True):
    format: str = ""
    member: str | None = None
    """With its label, the name of a SAS data set."""
    label: str | None = None
    columns: dict[str, Description] = {}
    """By name in lower case."""

    @classmethod
    def merged(cls, books: Sequence[Codebook]) -> Codebook:
        """Of a query's files. The first counts where they differ."""
        alike = [book for book in books if book.format == books[0].format]
        columns = {name: own for book in reversed(alike) for name, own in book.columns.items()}
        return books[0].model_copy(update={"columns": columns}) if books else cls()
