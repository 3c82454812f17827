"""Run one function on a group of workers under Ray Train. Import it only once connected to Ray."""

import os
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar

import ray
import torch
from pyarrow.fs import FSSpecHandler, PyFileSystem
from ray import train
from ray.train.torch import get_device
from ray.train.v2._internal.callbacks.placement_group_callback import PlacementGroupCleanerCallback
from ray.train.v2.api.config import FailureConfig, LoggingConfig, RunConfig
from ray.train.v2.api.data_parallel_trainer import DataParallelTrainer
from ray.train.v2.api.exceptions import TrainingFailedError
from upath import UPath

from cohortsmith.errors import CohortsmithError
from cohortsmith.storage.files import remove
from cohortsmith.training.ddp import Ddp
from cohortsmith.training.process_group import ProcessGroup, SingleProcess
from cohortsmith.training.scaling import ScalingConfig

if TYPE_CHECKING:
    from cohortsmith.training.horovod import Horovod

Result = TypeVar("Result")

RESTARTS = 5
MINUTES_TO_START = 20  # Long enough for an autoscaler to bring up GPU nodes.


def run_group[Result](
    work: Callable[[ProcessGroup], Result], scaling: ScalingConfig, checkpoint: UPath | None = None
) -> Result:
    """Rank 0's result, which may hold no tensors. If a worker is lost, all restart from `checkpoint`."""
    os.environ["RAY_TRAIN_ENABLE_PREEMPTION_WATCHER"] = "0"  # A reclaimed node is just a lost worker.
    backend, folder = _backend(scaling.backend), scaling.scratch / f"ray-train-{uuid.uuid4().hex}"
    trainer = _Trainer(
        lambda: _on_worker(work, backend, checkpoint),
        backend_config=backend,
        scaling_config=train.ScalingConfig(
            num_workers=scaling.size,
            use_gpu=scaling.on_gpus,
            resources_per_worker={"CPU": _cores_each(scaling)},
        ),
        run_config=RunConfig(  # type: ignore[arg-type]
            name=folder.name,
            storage_path=folder.parent.path,
            storage_filesystem=PyFileSystem(FSSpecHandler(folder.fs)),
            failure_config=FailureConfig(RESTARTS, controller_failure_limit=MINUTES_TO_START),
            logging_config=LoggingConfig("WARNING"),
        ),
    )
    try:
        return trainer.fit().return_value  # type: ignore[attr-defined]
    except TrainingFailedError as error:
        raise CohortsmithError(f"Training on Ray failed. Run again to resume. Ray says: {error}") from error
    finally:
        remove(folder)


@dataclass(frozen=True, kw_only=True)
class _Member(SingleProcess):
    """Checkpoints are those of a run on one machine, so either can go on from the other's."""

    backend: Ddp | Horovod

    def sum_(self, tensor: torch.Tensor) -> None:
        self.backend.sum_(tensor)

    def save_checkpoint(self, checkpoint: bytes) -> None:
        if self.rank == 0:
            super().save_checkpoint(checkpoint)


class _Trainer(DataParallelTrainer):
    def _create_default_callbacks(self) -> list[Any]:
        # The cleaner polls the API server that we leave out. Ray frees the workers anyway when we disconnect.
        callbacks = super()._create_default_callbacks()
        return [callback for callback in callbacks if not isinstance(callback, PlacementGroupCleanerCallback)]


def _backend(name: str) -> Ddp | Horovod:
    if name == "ddp":
        return Ddp()
    from cohortsmith.training.horovod import Horovod

    return Horovod()


def _cores_each(scaling: ScalingConfig) -> int:
    """The most cores that every worker can have on the nodes there are. A GPU needs only one to feed it."""
    nodes = [int(node["Resources"].get("CPU", 0)) for node in ray.nodes() if node["Alive"]]
    choices = () if scaling.on_gpus else range(max(nodes), 1, -1)
    return next((each for each in choices if sum(node // each for node in nodes) >= scaling.size), 1)


def _on_worker[Result](
    work: Callable[[ProcessGroup], Result], backend: Ddp | Horovod, checkpoint: UPath | None
) -> Result:
    context, device = train.get_context(), get_device()
    if device.type == "cuda":
        torch.cuda.set_device(device)
    backend.join()
    result = work(
        _Member(checkpoint, device, context.get_world_rank(), context.get_world_size(), backend=backend)
    )
    backend.leave()
    return result
