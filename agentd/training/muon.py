"""The Muon optimiser for processors with no bfloat16, in which PyTorch's own does its arithmetic."""

from typing import Any

import torch
from torch import Tensor

from agentd.training.device import fast_type

MOMENTUM = 0.9
ITERATIONS = 4
# Directions weaker than this share of the whole are raised no further, as by four Newton-Schulz iterations.
FLOOR = 1 / 140


def muon(groups: list[dict[str, Any]], device: torch.device) -> torch.optim.Optimizer:
    if fast_type(device) != torch.bfloat16:
        return FloatMuon(groups, {"lr": 0.0})
    return torch.optim.Muon(
        groups, weight_decay=0, momentum=MOMENTUM, ns_steps=ITERATIONS, adjust_lr_fn="match_rms_adamw"
    )


def orthogonal(matrix: Tensor) -> Tensor:
    """The matrix with its singular values brought to about 1."""
    if len(matrix) > matrix.shape[1]:
        return orthogonal(matrix.T).T
    matrix = matrix / matrix.norm().clamp(min=1e-20)
    values, vectors = torch.linalg.eigh(matrix @ matrix.T)
    return (vectors * (values + FLOOR**2).rsqrt()) @ vectors.T @ matrix


class FloatMuon(torch.optim.Optimizer):
    @torch.no_grad()
    def step(self) -> None:
        for group in self.param_groups:
            for weight in group["params"]:
                if weight.grad is not None:
                    mean = self.state[weight].setdefault("momentum_buffer", torch.zeros_like(weight))
                    mean.lerp_(weight.grad, 1 - MOMENTUM)
                    size = group["lr"] * 0.2 * max(weight.shape) ** 0.5
                    weight.sub_(orthogonal(weight.grad.lerp(mean, MOMENTUM)), alpha=size)
