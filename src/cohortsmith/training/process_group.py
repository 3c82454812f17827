"""The workers that train one network together, as the training loop sees them."""

from dataclasses import dataclass, field
from typing import Protocol

import torch
from torch import Tensor
from upath import UPath

from cohortsmith.storage.files import write_whole


class ProcessGroup(Protocol):
    @property
    def rank(self) -> int: ...

    @property
    def size(self) -> int: ...

    @property
    def device(self) -> torch.device: ...

    def sum_(self, tensor: Tensor) -> None:
        """Replace a tensor with its sum over all workers."""

    def load_checkpoint(self) -> bytes | None: ...

    def save_checkpoint(self, checkpoint: bytes) -> None:
        """Every worker calls this at the same step, with the same bytes."""


def best_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


@dataclass(frozen=True)
class SingleProcess:
    """A group of one, in this process."""

    checkpoint: UPath | None = None
    device: torch.device = field(default_factory=best_device)
    rank: int = 0
    size: int = 1

    def sum_(self, tensor: Tensor) -> None:
        pass

    def load_checkpoint(self) -> bytes | None:
        return self.checkpoint.read_bytes() if self.checkpoint and self.checkpoint.exists() else None

    def save_checkpoint(self, checkpoint: bytes) -> None:
        if self.checkpoint:
            write_whole(self.checkpoint, checkpoint)
