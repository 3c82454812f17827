"""The `analyses` section: models that run unchanged on the real and the synthetic tables."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Discriminator,
    Field,
    PositiveInt,
    Tag,
    ValidationInfo,
    model_validator,
)

from cohortsmith.study.base import Names, Section, resolve


def _read_sql(cohort: str, info: ValidationInfo) -> str:
    """The study holds the query's text, so that editing the file reruns the analysis."""
    if "\n" in cohort or not cohort.lower().endswith(".sql"):
        return cohort
    try:
        return Path(resolve(cohort, info)).read_text(encoding="utf-8-sig")
    except OSError as error:
        raise ValueError(f"{cohort} cannot be read: {error.strerror}.") from None
    except UnicodeError:
        raise ValueError(f"{cohort} is not UTF-8 text. Save it as UTF-8.") from None


# YAML reads a bare `yes` or `true` as a truth value, which SQL spells in lower case.
Level = Annotated[
    str, BeforeValidator(lambda level: str(level).lower() if isinstance(level, bool) else level)
]


class Common(Section):
    cohort: Annotated[str, AfterValidator(_read_sql)] = "SELECT * FROM subjects"
    """DuckDB SQL over the tables, named by their keys, or a .sql file that holds it."""
    outcome: str
    """A column of 0 and 1 or of truth values, unless `event` is given."""
    event: Level | None = None
    """The value of `outcome` that counts as the event."""
    predictors: Names = Field(min_length=1)
    categorical: Names = []
    """Predictors whose numbers stand for levels. Text always does."""
    cluster: str | None = None
    """Rows that share this column's value are not independent."""

    @model_validator(mode="after")
    def _names_predictors_once(self) -> Self:
        if len({self.outcome, *self.predictors}) <= len(self.predictors):
            raise ValueError("list each predictor once, and leave the outcome out of them.")
        for setting in ("categorical", "reference"):
            for name in getattr(self, setting, ()):
                if name not in self.predictors:
                    raise ValueError(f'`{setting}` names "{name}", which is not among the predictors.')
        return self


class Boosted(Common):
    """Boosted trees, bootstrapped: accuracy, importance and partial dependence."""

    model: Literal["boosted"] = "boosted"
    bootstraps: int = Field(500, ge=10)
    depth: int = Field(4, ge=1, le=12)
    learning_rate: float = Field(0.3, gt=0, le=1)
    max_trees: PositiveInt = 300
    """Cross-validation chooses the number of trees, up to this."""


class Regression(Common):
    reference: dict[str, Level] = {}
    """The level that a predictor's others are compared with; by default the commonest real one."""


class Logistic(Regression):
    model: Literal["logistic"] = "logistic"


class Cox(Regression):
    model: Literal["cox"] = "cox"
    duration: str
    """The time of the event, or of censoring."""
    entry: str | None = None
    """The time at which a row comes under observation, on the same scale."""
    strata: Names = []
    """Each combination of these columns has a baseline hazard of its own."""
    curves: Names = []
    """Columns whose levels each get a Kaplan-Meier curve, beside the whole cohort's."""


def _model_of(analysis: Any) -> str | None:
    return analysis.get("model") if isinstance(analysis, dict) else getattr(analysis, "model", None)


Analysis = Annotated[
    Annotated[Boosted, Tag("<boosted>")]
    | Annotated[Logistic, Tag("<logistic>")]
    | Annotated[Cox, Tag("<cox>")],
    Discriminator(
        lambda analysis: f"<{_model_of(analysis)}>",
        custom_error_type="analysis_model",
        custom_error_message="give a `model`: boosted, logistic or cox.",
    ),
]
