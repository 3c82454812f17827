"""Where the work runs. It never changes what a study means."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any

from upath import UPath

from cohortsmith.errors import CohortsmithError
from cohortsmith.parallel import Threads, Workers
from cohortsmith.parallel.ray_cluster import LOCAL, connected
from cohortsmith.storage.files import local_scratch
from cohortsmith.training.scaling import BACKENDS, ScalingConfig


@dataclass(frozen=True)
class Runtime:
    spark: Any = None
    """A Spark session, "session" for the one that this process was given, or a master such as "local[*]".
    None embeds Sail."""
    ray: str | None = None
    """Where tasks and training run: "auto" on a node of a Ray cluster, host:port, or "local" to start Ray.
    None uses threads."""
    trainers: int | None = None
    """Train the LSTM on this many CPU workers."""
    gpus: int | None = None
    """Train the LSTM on this many GPUs, one a worker. By default, on all that Ray has."""
    backend: str | None = None
    """How workers add up their gradients: "horovod", the default where it is installed, or "ddp"."""

    def __post_init__(self) -> None:
        if self.trainers is not None and self.gpus is not None:
            raise CohortsmithError("Give either --trainers, for CPUs, or --gpus.")
        if any(count is not None and count < 1 for count in (self.trainers, self.gpus)):
            raise CohortsmithError("Training needs at least 1 worker.")
        if self.backend and self.backend not in BACKENDS:
            raise CohortsmithError(f'There is no backend "{self.backend}". Choose {" or ".join(BACKENDS)}.')
        if self.backend and not self._address:
            raise CohortsmithError("--backend joins several workers. Add --trainers, --gpus or --ray.")
        if self.backend == "horovod" and not find_spec("horovod"):
            raise CohortsmithError("Horovod is not installed. Run `make horovod`, or use --backend ddp.")

    @property
    def _address(self) -> str | None:
        return self.ray or (LOCAL if self.trainers or self.gpus else None)

    @contextmanager
    def started(self, scratch: UPath) -> Iterator[Workers]:
        """Connect, and check what can be checked, before any long work."""
        if not self._address:
            yield Threads()
            return
        with connected(self._address, local_scratch(scratch)):
            from cohortsmith.parallel.ray_tasks import ray_tasks

            if self._address == LOCAL and (scaling := self.scaling(scratch)):
                scaling.check_fits()  # A cluster may yet grow, but this machine will not.
            with ray_tasks(scratch) as workers:
                yield workers

    def scaling(self, scratch: UPath) -> ScalingConfig | None:
        """Who trains the LSTM, once started. None for this process."""
        if not self._address:
            return None
        import ray

        gpus = 0 if self.trainers else self.gpus or int(ray.cluster_resources().get("GPU", 0))
        size = gpus or self.trainers or int(bool(self.backend))
        backend = self.backend or ("horovod" if find_spec("horovod") else "ddp")
        return ScalingConfig(size, bool(gpus), backend, scratch) if size else None


LAPTOP = Runtime()
