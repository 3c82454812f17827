"""AdamW over one flat gradient, so that a step is one all-reduce. With `preconditioned`, it is SOAP."""

from collections.abc import Iterable, Mapping

import torch
from torch import Tensor, nn

from cohortsmith.training.preconditioner import Preconditioner

BETAS = 0.9, 0.98
LARGEST_NORM = 1.0


class Optimizer:
    def __init__(
        self,
        network: nn.Module,
        weight_decay: float,
        ridges: Mapping[Tensor, float],
        *,
        preconditioned: bool = False,
    ) -> None:
        self.parameters = list(network.parameters())
        size = sum(parameter.numel() for parameter in self.parameters)
        # Summed gradients, then their events and loss. A head that no event used adds zeros.
        self.totals = torch.zeros(size + 2, device=self.parameters[0].device)
        self.gradient = self.totals[:size]
        self.gradients = self._views(self.gradient)
        self.mean, self.square = torch.zeros_like(self.gradient), torch.zeros_like(self.gradient)
        self.average = self.weights()
        """A running average of the weights, which is steadier than the latest."""
        self.update = torch.zeros_like(self.gradient)
        self.ridge, self.decay = torch.zeros_like(self.gradient), torch.zeros_like(self.gradient)
        for own, ridge, decay in zip(
            self.parameters, self._views(self.ridge), self._views(self.decay), strict=True
        ):
            (ridge if own in ridges else decay).add_(ridges.get(own, weight_decay))
        matrices = _matrices(network) if preconditioned else set()
        parts = zip(self.parameters, *map(self._views, (self.gradient, self.mean, self.update)), strict=True)
        self.preconditioned = [
            (Preconditioner(own), gradient, mean, update)
            for own, gradient, mean, update in parts
            if own in matrices
        ]
        """For each matrix, with its gradient, mean and update. The moments lie along its axes."""

    @property
    def state(self) -> list[Tensor]:
        """What a checkpoint must hold besides the weights."""
        state = [self.mean, self.square, self.average]
        for preconditioner, *_ in self.preconditioned:
            state += [*preconditioner.bases.values(), *preconditioner.covariances.values()]
        return state

    def accumulate(self, gradients: Iterable[Tensor | None], loss: Tensor, events: int) -> None:
        for total, gradient in zip(self.gradients, gradients, strict=True):
            if gradient is not None:
                total += gradient
        self.totals[-2] += events
        self.totals[-1] += loss

    @torch.no_grad()
    def step(self, step: int, rate: float, averaging: float) -> None:
        gradient = self.gradient.div_(self.totals[-2].clamp(min=1))
        gradient.mul_((LARGEST_NORM / gradient.norm()).clamp(max=1))
        weights = self.weights()
        gradient.addcmul_(self.ridge, weights)
        for preconditioner, own, mean, _ in self.preconditioned:
            preconditioner.follow(own, mean, step)
            own.copy_(preconditioner.onto(own))
        self.mean.lerp_(gradient, 1 - BETAS[0])
        self.square.mul_(BETAS[1]).addcmul_(gradient, gradient, value=1 - BETAS[1])
        unbiasing = (1 - BETAS[1] ** (step + 1)) ** 0.5
        torch.div(self.mean, torch.sqrt(self.square, out=self.update).add_(1e-6 * unbiasing), out=self.update)
        # Just after a turn, the squares still describe the old axes, and would let a step run away.
        self.update.mul_(unbiasing / (1 - BETAS[0] ** (step + 1))).clamp_(-1, 1)
        for preconditioner, _, _, update in self.preconditioned:
            update.copy_(preconditioner.back(update))
        weights.sub_(self.update.addcmul_(self.decay, weights), alpha=rate)
        self.load(weights)
        self.average.lerp_(weights, averaging)
        self.totals.zero_()

    def weights(self) -> Tensor:
        return torch.cat([parameter.detach().flatten() for parameter in self.parameters])

    @torch.no_grad()
    def load(self, weights: Tensor) -> None:
        for parameter, view in zip(self.parameters, self._views(weights), strict=True):
            parameter.copy_(view)

    def _views(self, flat: Tensor) -> list[Tensor]:
        parts = flat.split([parameter.numel() for parameter in self.parameters])
        return [part.view_as(parameter) for part, parameter in zip(parts, self.parameters, strict=True)]


def _matrices(network: nn.Module) -> set[Tensor]:
    """Those that multiply a layer's input."""
    layers = (module for module in network.modules() if isinstance(module, nn.Linear | nn.LSTM))
    return {weights for layer in layers for weights in layer.parameters() if weights.dim() == 2}
