"""The axes along which a matrix's gradients vary independently.

Adam scales each weight alone, though a layer's inputs move together. Run along these axes instead, it needs
about half the steps. The method is SOAP (Vyas et al. 2024, arXiv:2409.11321).
"""

import torch
from torch import Tensor

WIDEST = 400  # A wider side keeps the axes it has: finding better ones would cost more than it saves.
MEMORY = 0.93
STEPS_A_TURN, EARLY_TURNS = 20, (2, 4, 10)


class Preconditioner:
    def __init__(self, matrix: Tensor) -> None:
        sides = {side: size for side, size in enumerate(matrix.shape) if size <= WIDEST}
        self.bases = {side: torch.eye(size, device=matrix.device) for side, size in sides.items()}
        self.covariances = {side: torch.zeros_like(basis) for side, basis in self.bases.items()}

    def follow(self, gradient: Tensor, mean: Tensor, step: int) -> None:
        """Take in a gradient. Now and then turn the axes, and with them the `mean` that lies along them."""
        if step % 2:
            return
        for side, covariance in self.covariances.items():
            rows = gradient.movedim(side, 0)
            covariance.addmm_(rows, rows.T, beta=MEMORY)
        if step % STEPS_A_TURN == 0 or step in EARLY_TURNS:
            plain = self.back(mean)
            for side, basis in self.bases.items():
                # One step of power iteration. The small multiple keeps unused directions as they are.
                covariance = self.covariances[side]
                basis.copy_(
                    torch.linalg.qr(covariance @ basis + basis * (1e-6 * covariance.trace() + 1e-12)).Q
                )
            mean.copy_(self.onto(plain))

    def onto(self, matrix: Tensor) -> Tensor:
        for side, basis in self.bases.items():
            matrix = matrix @ basis if side else basis.T @ matrix
        return matrix

    def back(self, matrix: Tensor) -> Tensor:
        for side, basis in self.bases.items():
            matrix = matrix @ basis.T if side else basis @ matrix
        return matrix
