"""The report's first screen, in a few lines."""

from cohortsmith.progress import console
from cohortsmith.reporting.document import Use, Verdicts

STYLES = {"pass": "bold green", "fail": "bold red"}


def print_verdicts(verdicts: Verdicts) -> None:
    console.print(f"Can it be shared? {verdicts.sharing}", style=STYLES.get(verdicts.privacy, "bold yellow"))
    if verdicts.headline:
        console.print(f"Analyses that nobody declared: {verdicts.headline}")
    if verdicts.findings:
        console.print("\n  ".join(["Where it differs most:", *verdicts.findings]))
    lines = {
        "Good for": [use for use in verdicts.good_for if use.grade == "good"],
        "With care": [use for use in verdicts.good_for if use.grade == "fair"],
        "Not for": verdicts.not_for,
    }
    for heading, uses in lines.items():
        if uses:
            console.print(f"{heading}: {'; '.join(map(_in_a_list, uses))}.")


def _in_a_list(use: Use) -> str:
    return use.name[0].lower() + use.name[1:]
