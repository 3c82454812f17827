"""Data-parallel training over Horovod, as a Ray Train backend. Ray Train 2 has none of its own."""

import os
import threading
from dataclasses import dataclass
from typing import Any

import horovod.torch as hvd
import ray
import torch
from horovod.runner.common.util.hosts import HostInfo, SlotInfo, get_host_assignments
from horovod.runner.http.http_server import RendezvousHandler, RendezvousHTTPServer
from ray.train._internal.base_worker_group import BaseWorkerGroup
from ray.train.backend import Backend, BackendConfig

from cohortsmith.training.addresses import by_rank, choose_addresses

PLACES = ("hostname", "rank", "size", "local_rank", "local_size", "cross_rank", "cross_size")


class _Backend(Backend):
    share_cuda_visible_devices = True  # NCCL needs to see a node's other GPUs.

    def on_start(self, worker_group: BaseWorkerGroup, backend_config: Any) -> None:
        host = choose_addresses(worker_group)[0]
        nodes = worker_group.execute(_node)  # Ray Train gives each node consecutive ranks.
        slots = get_host_assignments([HostInfo(node, nodes.count(node)) for node in dict.fromkeys(nodes)], 1)
        port = worker_group.execute_single(0, _serve_rendezvous, host, slots)
        by_rank(worker_group, _place, slots, host, port)


@dataclass
class Horovod(BackendConfig):
    @property
    def backend_cls(self) -> type[Backend]:
        return _Backend

    def join(self) -> None:
        hvd.init()

    def sum_(self, tensor: torch.Tensor) -> None:
        # A name that recurs lets Horovod reuse its plan, rather than negotiate a new one at each step.
        hvd.allreduce_(tensor, name=f"{tensor.dtype}.{tensor.numel()}", op=hvd.Sum)

    def leave(self) -> None:
        hvd.shutdown()


def _node() -> str:
    return ray.get_runtime_context().get_node_id()


def _serve_rendezvous(host: str, slots: list[SlotInfo]) -> int:
    """Horovod's own `RendezvousServer` listens on every interface."""
    server = RendezvousHTTPServer((host, 0), RendezvousHandler, verbose=0)
    server.init(slots)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return server.server_port


def _place(host: str, port: int, slot: SlotInfo) -> None:
    os.environ.update({f"HOROVOD_{name.upper()}": str(getattr(slot, name)) for name in PLACES})
    os.environ.update(
        HOROVOD_CONTROLLER="gloo",
        HOROVOD_CPU_OPERATIONS="gloo",
        HOROVOD_GLOO_RENDEZVOUS_ADDR=host,
        HOROVOD_GLOO_RENDEZVOUS_PORT=str(port),
        HOROVOD_GLOO_TIMEOUT_SECONDS="300",
    )
