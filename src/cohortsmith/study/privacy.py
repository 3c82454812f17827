"""The `privacy` section."""

from pydantic import Field, PositiveInt

from cohortsmith.study.base import Section


class Privacy(Section):
    """Columns go by their names, or as `table.column`."""

    min_subjects: int = Field(5, ge=2)
    """No value or extreme held by fewer training subjects reaches the output."""
    quasi_identifiers: list[str] | None = Field(None, min_length=1)
    """What an outsider may know of a subject. By default, each baseline column not named sensitive."""
    sensitive: list[str] | None = Field(None, min_length=1)
    """What an outsider must not learn. By default, each column not named a quasi-identifier."""
    population: PositiveInt | None = None
    """How many people the subjects were drawn from. By default, the subjects are everyone."""
    epsilon: float | None = Field(None, gt=0, le=100)
    """With one, the release is differentially private. It is the budget for all the fits of a run folder."""
    delta: float = Field(1e-6, ge=1e-12, le=1e-3)
    share: float = Field(1, ge=0.01, le=1)
    """The most of the budget that one fit spends."""
