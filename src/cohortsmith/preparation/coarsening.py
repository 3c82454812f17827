"""How much of each column the safety rules take away."""

from collections import Counter

from cohortsmith.columns.encodings import Encodings
from cohortsmith.columns.labels import table_of
from cohortsmith.preparation.fitting import LABEL, Fitter


def coarsened_shares(fitter: Fitter, encodings: Encodings) -> dict[str, dict[str, float]]:
    """By table and column: the share of training values that are rolled up, replaced, trimmed or left out."""
    shares: dict[str, dict[str, float]] = {}
    for name, table in fitter.layout.tables.items():
        shares[name] = {}
        for field in table.fields:
            rows: Counter[bool] = Counter()
            if field.role in ("number", "date"):
                for tally in fitter.tallies[field.slot].values():
                    trimmed = round(tally.share_trimmed * tally.rows.sum())
                    rows.update({True: trimmed, False: int(tally.rows.sum()) - trimmed})
            elif field.role in ("category", "code", "follows"):
                follower = encodings.followers.get(field.slot)
                kept = (
                    {value for _, value in follower.pairs}
                    if follower
                    else set(fitter.vocabularies[field.slot].values)
                )
                for holding in fitter.held(field.slot):
                    rows[holding.value not in kept] += holding.rows * (holding.value is not None)
            if rows.total():
                shares[name][field.name] = rows[True] / rows.total()
        labels: Counter[bool] = Counter()
        for holding in fitter.held(LABEL):
            labels[holding.value not in encodings.labels.names] += holding.rows * (
                table_of(holding.value or "") == name
            )
        if labels[True]:
            column = table.playing("label")
            shares[name][column.name if column else "(events)"] = labels[True] / labels.total()
    return shares
