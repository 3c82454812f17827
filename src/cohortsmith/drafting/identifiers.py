"""Columns that a draft leaves out."""

import numpy as np
import pyarrow.compute as pc

from cohortsmith.columns import names
from cohortsmith.columns.arrays import Ints
from cohortsmith.drafting.profiles import Column
from cohortsmith.drafting.relations import shared_rows

PATTERNS = {
    "e-mail addresses": r"\S@\S+\.\w",
    "phone or personal numbers": r"^\+?\(?\d{1,4}\)?[-. ]\d{2,4}[-. ]\d{3,4}([-. ]\d+)?$",
    "generated ids": r"^[0-9a-fA-F-]{32,}$",
    "postcodes": r"^([A-Z]\d[A-Z] ?\d[A-Z]\d|[A-Z]{1,2}\d[A-Z\d]? \d[A-Z]{2})$",
    "street addresses": r"(?i)^\d+\w? .+ (st|street|ave|avenue|rd|road|dr|drive|lane|ln|way|blvd)\b",
}
ENTITIES = (
    "named like a provider's id or name",
    "named like a site's or payer's id",
)  # Reasons to leave one out.


def by_name(column: Column, beside: list[Column]) -> str | None:
    """Why the name alone rules a column out."""
    if column.kind == "nested":
        return "it holds lists, records or bytes"
    if column.kind == "date" or column.name.lower().endswith("concept_id"):
        return None
    if names.PLACE(column.name) and any(
        names.IDENTIFIERS["an address or contact"](each.name) for each in beside
    ):
        return "it is part of an address"
    return next((f"named like {what}" for what, hint in names.IDENTIFIERS.items() if hint(column.name)), None)


def by_values(column: Column, subjects: Ints, ids: Column | None) -> str | None:
    """Why the values look like identifiers or free text."""
    named_id = (column.is_key or names.ID(column.name)) and (column.kind == "text" or column.is_whole)
    if ids and column.distinct > 20 and (column.kind == "text" or column.is_whole):
        own = len(ids.keys) == len(column.keys) and pc.equal(ids.keys, column.keys).true_count
        among = pc.is_in(column.keys.drop_null().unique(), ids.keys).true_count
        if own > 0.9 * column.present or (named_id and among > 0.9 * column.distinct > 0.05 * ids.distinct):
            return "it holds subjects' ids"
    if (
        column.is_whole
        and column.is_unique
        and column.distinct > 50
        and np.ptp(column.numbers) < 1.2 * column.distinct
    ):
        return "it numbers the rows"
    if column.kind == "text":
        for what, pattern in PATTERNS.items():
            if column.share_like(pattern) > 0.5:
                return f"it holds {what}"
    if names.PERSON_ID(column.name) and column.distinct > 20:
        return "named like a person's id"
    if names.COORDINATE(column.name) and shared_rows(column, subjects) < 0.5:
        return "it says where a subject lives"
    if names.CODE(column.name):
        return None
    long_digits = column.is_whole and column.share_like(r"^\d{8,}$") > 0.9
    if not (named_id or long_digits or column.kind == "text") or column.distinct <= 20:
        return None
    if shared_rows(column, subjects) >= (0.3 if column.kind == "text" and not named_id else 0.5):
        return None
    is_prose = column.kind == "text" and column.share_like(r"(\S+ ){4}") > 0.5
    return f"looks like {'free text' if is_prose else 'an identifier'} (values are seldom shared)"
