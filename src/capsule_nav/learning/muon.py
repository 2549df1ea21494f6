"""Muon (Jordan et al., 2024): momentum, orthogonalised. It trains a small network in far fewer steps than Adam.

torch's own takes only matrices, and works in bfloat16, which most CPUs are slow at.
"""

from collections.abc import Iterable

import torch
from torch import Tensor

MOMENTUM = 0.9
_QUINTIC = (3.4445, -4.7750, 2.0315)  # five rounds of it take every singular value to about 1


def orthogonalized(matrix: Tensor) -> Tensor:
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalized(matrix.T).T
    matrix, (a, b, c) = matrix / (matrix.norm() + 1e-12), _QUINTIC
    for _ in range(5):
        gram = matrix @ matrix.T
        matrix = a * matrix + (b * gram + c * gram @ gram) @ matrix
    return matrix


class Muon(torch.optim.Optimizer):
    def __init__(self, weights: Iterable[Tensor], lr: float, weight_decay: float) -> None:
        super().__init__(weights, {"lr": lr, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        (group,) = self.param_groups
        for weight in group["params"]:
            average = self.state[weight].setdefault("average", torch.zeros_like(weight))
            ahead = weight.grad.lerp(average.lerp_(weight.grad, 1 - MOMENTUM), MOMENTUM)
            weight.mul_(1 - group["lr"] * group["weight_decay"])
            weight.sub_(orthogonalized(ahead.flatten(1)).reshape(weight.shape), alpha=group["lr"])
