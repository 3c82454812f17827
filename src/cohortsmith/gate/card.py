"""The data card: what was kept, coarsened and lost.

It leaves the building, so it quotes no seed, path, formula, real value or real count.
"""

import math
from collections.abc import Iterable, Sequence
from importlib.metadata import version

from cohortsmith.columns.layout import Field, Layout, TableLayout
from cohortsmith.gate.attempts import Attempt
from cohortsmith.gate.markdown import render
from cohortsmith.reporting.document import Guarantee, Report, Use
from cohortsmith.storage.lookups import LookupTable

ROLES = {
    "id": "subject id",
    "key": "row key",
    "parent": "key of the parent row",
    "order": "order",
    "time": "event time",
    "label": "event type",
    "follows": "fixed by another column",
    "derive": "computed from synthetic columns",
    "blank": "always empty",
}


def data_card(
    report: Report,
    layout: Layout,
    lookups: Iterable[LookupTable],
    rows: dict[str, int],
    attempts: Sequence[Attempt],
    *,
    supplied_baselines: bool,
) -> str:
    making, privacy = report.making, report.evaluation.privacy
    least = making.min_subjects / privacy.training_subjects
    shares = {(each.table, each.column): _rounded(each.share, least) for each in making.coarsened}
    unusable = dict.fromkeys(layout.tables, 0.0)
    for each in making.set_aside:
        unusable[each.table] += each.share * (each.side == "real")
    return render(
        "card.md",
        attempts=attempts,
        privacy=privacy,
        own=report.provenance.own_tables,
        version=report.provenance.versions.get("cohortsmith", ""),
        min_subjects=making.min_subjects,
        holders="people" if layout.person else "subjects",
        supplied_baselines=supplied_baselines,
        good_for=[use for use in report.verdicts.good_for if use.grade == "good"],
        with_care=[use for use in report.verdicts.good_for if use.grade == "fair"],
        not_for=dict.fromkeys(map(_without_values, report.verdicts.not_for)),
        tables=[
            {
                "name": name,
                "rows": f"{rows[name]:,}",
                "unusable": _rounded(unusable[name], least),
                "columns": [
                    (f.name, _part(f), shares.get((name, f.name), "")) for f in table.fields if not f.form_of
                ]
                + [(column, "public lookup", "") for column in _public(table, lookups, report)],
            }
            for name, table in layout.tables.items()
        ],
    )


def private_card(
    guarantee: Guarantee, layout: Layout, lookups: Sequence[LookupTable], rows: dict[str, int]
) -> str:
    """It is given nothing that was computed on real rows."""
    tables = [
        {
            "name": name,
            "rows": f"{rows[name]:,}",
            "columns": [(field.name, _part(field)) for field in table.fields if not field.form_of]
            + [(column, "public lookup") for lookup in lookups for column in lookup.adds_to(table)],
        }
        for name, table in layout.tables.items()
    ]
    return render("private_card.md", version=version("cohortsmith"), guarantee=guarantee, tables=tables)


def _part(field: Field) -> str:
    return ROLES.get(field.role, field.role)


def _public(table: TableLayout, lookups: Iterable[LookupTable], report: Report) -> list[str]:
    return [name for lookup in lookups for name in lookup.adds_to(table) if report.provenance.own_tables]


def _rounded(share: float, least: float) -> str:
    """One wording for all that a few subjects could make up, none included."""
    floor = math.ceil(100 * least)
    return f"under {floor}%" if 100 * share < floor else f"{share:.0%}"


def _without_values(use: Use) -> str:
    """The report names poor attributes with their real groups, such as a lab test."""
    return "The codes and values of some events" if use.section == "attributes" else use.name
