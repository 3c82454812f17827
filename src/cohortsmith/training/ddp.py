"""Data-parallel training over torch.distributed, as a Ray Train backend.

Ray's own torch backend would do, but its rendezvous listens on every interface even on one machine.
"""

import os
import tempfile
from dataclasses import dataclass
from typing import Any

import torch
import torch.distributed as distributed
from ray.train._internal.base_worker_group import BaseWorkerGroup
from ray.train._internal.utils import get_address_and_port
from ray.train.backend import Backend, BackendConfig

from cohortsmith.training.addresses import LOOPBACK, by_rank, choose_addresses


class _Backend(Backend):
    share_cuda_visible_devices = True  # NCCL needs to see a node's other GPUs.

    def on_start(self, worker_group: BaseWorkerGroup, backend_config: Any) -> None:
        url = worker_group.execute_single(0, _rendezvous, choose_addresses(worker_group)[0])
        library = "nccl" if worker_group.get_resources_per_worker().get("GPU") else "gloo"
        size = len(worker_group)
        by_rank(worker_group, _join, range(size), library, url, size)


@dataclass
class Ddp(BackendConfig):
    @property
    def backend_cls(self) -> type[Backend]:
        return _Backend

    def join(self) -> None:
        """Nothing is left to do: the backend made the process group."""

    def sum_(self, tensor: torch.Tensor) -> None:
        distributed.all_reduce(tensor)

    def leave(self) -> None:
        distributed.destroy_process_group()


def _rendezvous(host: str) -> str:
    if host != LOOPBACK:
        return f"tcp://{host}:{get_address_and_port()[1]}"
    descriptor, file = tempfile.mkstemp(prefix="rendezvous")  # Holds port numbers, and torch removes it.
    os.close(descriptor)
    return f"file://{file}"


def _join(library: str, url: str, size: int, rank: int) -> None:
    distributed.init_process_group(library, url, rank=rank, world_size=size)
