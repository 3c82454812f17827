"""Code systems, told by a column's name and the shape of its values."""

from typing import Any

import pyarrow.compute as pc

from cohortsmith.columns import names
from cohortsmith.drafting.profiles import Column

SHAPES = {
    "atc": r"^[A-V]\d\d[A-Z]([A-Z](\d\d)?)?$",
    "icd10": r"^[A-Z]\d[0-9A-Z]\.?[0-9A-Z]{0,4}$",
    "icd9": r"^(\d{3}|V\d\d|E\d{3})\.?\d{0,2}$",
}
USUAL = 0.85


def code_settings(column: Column, beside: list[Column], table: str) -> dict[str, Any] | None:
    if column.kind not in ("text", "number"):
        return None
    if names.DRUG_PRODUCT(column.name) and column.share_like(r"^\d{11}$") > USUAL:
        return {"type": "code", "prefixes": [9, 5]}  # An NDC's product, then its maker.
    if column.share_like(SHAPES["atc"]) > USUAL:
        return {"type": "code", "system": "atc"}
    named = names.DIAGNOSIS(column.name)
    if named and names.PROCEDURE(f"{table} {column.name}") and column.share_like(r"^\d\d\.?\d\d?$") > USUAL:
        return {"type": "code", "prefixes": [2]}
    if not named and (
        column.kind != "text" or column.distinct < 20 or not names.CODED(column.name) or names.ID(column.name)
    ):
        return None
    for version in beside if named else []:
        if version.distinct == 2 and names.VERSION(version.name) and (systems := _systems(column, version)):
            return {"type": "code", "system": systems, "by": version.name}
    for system in ("icd9", "icd10") if named else ("icd10",):
        if column.share_like(SHAPES[system]) > USUAL:
            return {"type": "code", "system": system}
    return None


def _systems(column: Column, version: Column) -> dict[str, str] | None:
    """The system of the codes beside each of another column's values, if it differs between them."""
    systems = {}
    for value in sorted(version.text.drop_null().unique().to_pylist()):
        codes = column.text.filter(pc.equal(version.text, value)).drop_null().unique()
        for system in ("icd10", "icd9"):
            if pc.match_substring_regex(codes, SHAPES[system]).true_count > USUAL * len(codes):
                systems[value] = system
    return systems if len(set(systems.values())) == 2 else None
