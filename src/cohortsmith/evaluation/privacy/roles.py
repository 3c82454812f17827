"""Which columns an outsider may know, and which they must not learn."""

from dataclasses import dataclass

from cohortsmith.columns.layout import Field, Layout
from cohortsmith.errors import StudyError, did_you_mean
from cohortsmith.study import SUBJECTS
from cohortsmith.study.privacy import Privacy


@dataclass(frozen=True)
class Roles:
    known: list[int]
    """The quasi-identifiers, as positions in `described(layout)`."""
    secret: list[int]


def described(layout: Layout) -> list[Field]:
    """Every column that says something about a subject, baseline first."""
    events = [f for table in layout.tables.values() for f in table.fields if f.role in ("label", "time")]
    return layout.baseline + layout.attributes + events


def name_of(field: Field) -> str:
    return field.name if field.table == SUBJECTS else f"{field.table}.{field.name}"


def check_privacy(settings: Privacy, layout: Layout) -> Roles:
    """Find the columns that the settings name, and fill in the defaults."""
    fields = described(layout)
    known = _find("quasi_identifiers", settings.quasi_identifiers or [], fields)
    secret = _find("sensitive", settings.sensitive or [], fields)
    everything = range(len(fields))
    baseline = [index for index in everything if fields[index].table == SUBJECTS]
    return Roles(
        known or [index for index in baseline if index not in secret] or baseline or list(everything),
        secret or [index for index in everything if index not in known] or list(everything),
    )


def assumptions(settings: Privacy) -> list[str]:
    stated = {
        "No quasi-identifiers were named, so an outsider is taken to know any baseline column "
        "that is not named sensitive.": settings.quasi_identifiers,
        "No sensitive columns were named, so every column not named a quasi-identifier is taken "
        "to be sensitive.": settings.sensitive,
        "No population size was given, so the subjects are taken to be the whole population, "
        "which overstates the risk for a sample.": settings.population,
    }
    return [sentence for sentence, setting in stated.items() if setting is None]


def _find(key: str, names: list[str], fields: list[Field]) -> list[int]:
    found: list[int] = []
    for name in names:
        matches = [i for i, field in enumerate(fields) if name in (field.name, f"{field.table}.{field.name}")]
        if not matches:
            hint = did_you_mean(name, [field.name for field in fields] + list(map(name_of, fields)))
            raise StudyError(f"privacy.{key}", f'"{name}" is not a listed column with values.{hint}')
        found += matches
    return list(dict.fromkeys(found))
