"""The Muon optimiser. Unlike PyTorch's, it takes matrices of one shape together, and needs no bfloat16."""

from collections import defaultdict
from typing import Any

import torch
from torch import Tensor

from agentd.training.device import fast_type

MOMENTUM = 0.9
ITERATIONS = 4
NEWTON_SCHULZ = (3.4445, -4.775, 2.0315)
# Directions weaker than this share of the whole are raised no further.
FLOOR = NEWTON_SCHULZ[0] ** -ITERATIONS
ADAM_SIZE = 0.2  # of a typical step of Adam's, in learning rates


def orthogonal(matrices: Tensor, kind: torch.dtype) -> Tensor:
    """The matrices with their singular values brought to about 1, by what is fastest in that type."""
    if matrices.shape[-2] > matrices.shape[-1]:
        return orthogonal(matrices.mT, kind).mT
    x = (matrices / matrices.norm(dim=(-2, -1), keepdim=True).clamp(min=1e-20)).to(kind)
    if kind == torch.float32:
        values, vectors = torch.linalg.eigh(x @ x.mT)
        return (vectors * (values[:, None] + FLOOR**2).rsqrt()) @ vectors.mT @ x
    a, b, c = NEWTON_SCHULZ
    for _ in range(ITERATIONS):
        gram = x @ x.mT
        x = x.baddbmm(gram.baddbmm(gram, gram, beta=b, alpha=c), x, beta=a)
    return x.float()


class Muon(torch.optim.Optimizer):
    """Each group holds one matrix, and its `lr` is a tensor."""

    def __init__(self, groups: list[dict[str, Any]]) -> None:
        super().__init__(groups, {})

    @torch.no_grad()
    def step(self) -> None:
        alike = defaultdict(list)
        for group in self.param_groups:
            (weight,) = group["params"]
            if not self.state[weight]:
                self.state[weight]["momentum_buffer"] = torch.zeros_like(weight)
            alike[weight.shape].append((weight, self.state[weight]["momentum_buffer"], group["lr"]))
        for shape, members in alike.items():
            weights, means, rates = zip(*members, strict=True)
            gradients = [weight.grad for weight in weights]
            torch._foreach_lerp_(means, gradients, 1 - MOMENTUM)
            ahead = torch.stack(gradients).lerp(torch.stack(means), MOMENTUM)
            sizes = torch.stack(rates)[:, None, None] * (ADAM_SIZE * max(shape) ** 0.5)
            moves = orthogonal(ahead, fast_type(ahead.device)) * sizes
            torch._foreach_sub_(weights, moves.contiguous().unbind())
