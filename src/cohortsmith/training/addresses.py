"""Which of its addresses a training worker listens on."""

import os
from collections.abc import Callable, Iterable
from typing import Any

import psutil
import ray
from ray.train._internal.base_worker_group import BaseWorkerGroup

LOOPBACK = "127.0.0.1"


def choose_addresses(workers: BaseWorkerGroup) -> list[str]:
    """Each worker's address, by rank: loopback when they share a machine, and otherwise their node's."""
    addresses = workers.execute(ray.util.get_node_ip_address)
    if len(set(addresses)) == 1:
        addresses = [LOOPBACK] * len(addresses)
    by_rank(workers, _use, addresses)
    return addresses


def by_rank(workers: BaseWorkerGroup, task: Callable[..., None], items: Iterable[Any], *shared: Any) -> None:
    """Run a task on all workers at once, each with its own item."""
    started: list[Any] = [
        workers.execute_single_async(at, task, *shared, item) for at, item in enumerate(items)
    ]
    ray.get(started)


def _use(address: str) -> None:
    """Gloo and NCCL want an interface's name. Left alone, they guess it from the host name."""
    for interface, entries in psutil.net_if_addrs().items():
        if any(entry.address == address for entry in entries):
            for variable in ("GLOO_SOCKET_IFNAME", "HOROVOD_GLOO_IFACE", "NCCL_SOCKET_IFNAME"):
                if address == LOOPBACK or variable not in os.environ:
                    os.environ[variable] = interface
