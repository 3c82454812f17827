"""The Ray workers that are asked to train the LSTM."""

from dataclasses import dataclass

from upath import UPath

from cohortsmith.errors import CohortsmithError

BACKENDS = ("horovod", "ddp")


@dataclass(frozen=True)
class ScalingConfig:
    size: int
    on_gpus: bool
    backend: str
    scratch: UPath

    @property
    def resource(self) -> str:
        return "GPU" if self.on_gpus else "CPU"

    def check_fits(self) -> None:
        import ray

        if (present := int(ray.cluster_resources().get(self.resource, 0))) < self.size:
            raise CohortsmithError(
                f"Training on {self.size} {self.resource}s was asked for, and Ray has {present}."
            )
