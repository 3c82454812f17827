"""How a fit divides its budget."""

from cohortsmith.columns.layout import Layout

# Weights, under the words that the data card uses. The last three count only with histories.
PURPOSES: dict[str, dict[str, float]] = {
    "Which values and ranges occur": {"baseline keys": 4, "more baseline keys": 6},
    "How common each is": {"people": 0.5, "baseline shares": 6},
    "Relations within a subject": {"precedence": 0.5, "selection": 2.5, "marginals": 24},
    "Which events, codes and ranges occur": {"event keys": 4, "more event keys": 5, "ancestor keys": 2},
    "Times and endings": {"event shares": 5, "closing": 2, "endings": 1, "times": 1.5, "gaps": 1.5},
    "Relations among events": {
        "tokens": 3, "chain": 3, "again": 2, "when": 5, "plan": 6, "ever": 5, "now": 3, "succession": 3,
        "attributes": 3,
    },
}  # fmt: skip


def split(rho: float, layout: Layout) -> dict[str, float]:
    """By measurement. What a study has no use for goes to the rest."""
    weights = {
        name: weight
        for own in list(PURPOSES.values())[: 6 if layout.clock else 3]
        for name, weight in own.items()
    }
    roles = {field.role for field in layout.attributes}
    unused = {"ancestor keys": "code" not in roles, "attributes": not roles}
    weights = {name: weight for name, weight in weights.items() if not unused.get(name)}
    return {name: (1 - 1e-9) * rho * weight / sum(weights.values()) for name, weight in weights.items()}


def by_purpose(spent: dict[str, float], rho: float) -> dict[str, float]:
    """Shares of the budget. A measurement's name may go on after a colon."""
    shares = {
        purpose: sum(own for name, own in spent.items() if name.partition(":")[0] in names) / rho
        for purpose, names in PURPOSES.items()
    }
    return {purpose: share for purpose, share in shares.items() if share}
