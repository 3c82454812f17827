"""Settings of the generator. One set of defaults serves all data."""

from typing import Any, Literal

from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from cohortsmith.study.base import Section

# The model of Mosquera et al. 2023, BMC Med Res Methodol 23:67.
PUBLISHED = {
    "hidden": 648,
    "embedding": 29,
    "dropout": 0,
    "weight_decay": 0,
    "learning_rate": 8.98e-6,
    "optimizer": "adam",
    "cooling": False,
    "batch_subjects": 256,
    "epochs": 50,
    "max_events": 1000,
    "window": 2000,
    "direct_terms": False,
}


class ModelSettings(Section):
    """A setting left out is chosen from the size of the data."""

    preset: Literal["published"] | None = None
    """A published model's settings. Any other key overrides its own."""
    hidden: PositiveInt | None = None
    """The LSTM's width."""
    layers: PositiveInt = 1
    embedding: PositiveInt = 32
    """The width of each attribute's embedding."""
    dropout: float | None = Field(None, ge=0, lt=1)
    weight_decay: float | None = Field(None, ge=0)
    optimizer: Literal["soap", "adam"] = "soap"
    """SOAP is Adam along the axes in which each layer's gradients vary. It needs fewer steps."""
    learning_rate: PositiveFloat | None = None
    batch_events: PositiveInt | None = None
    """Events in a training step, over all workers."""
    batch_subjects: PositiveInt | None = None
    """The same, as a number of histories of average length."""
    cooling: bool = True
    """Whether the learning rate falls to zero, rather than staying as it is."""
    epochs: PositiveFloat | None = None
    """The most passes over the training subjects."""
    max_steps: PositiveInt | None = None
    """The most training steps."""
    validation: float = Field(0.1, gt=0, lt=1)
    """The share of training subjects that decides when to stop."""
    column_order: list[str] = []
    """Baseline columns that the trees draw first, in this order."""
    max_events: PositiveInt | None = None
    """Leave subjects with more events out of training."""
    window: PositiveInt = 32
    """The steps that the LSTM reads before it starts afresh. It is always told what the subject has had."""
    direct_terms: bool = True
    """Whether pairs, such as a diagnosis and a drug, get weights of their own beside the LSTM."""

    @model_validator(mode="before")
    @classmethod
    def _with_preset(cls, settings: Any) -> Any:
        published = isinstance(settings, dict) and settings.get("preset") == "published"
        return PUBLISHED | settings if published else settings
