"""The loss, and one stage's optimisation."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from agentd.training import layers, shrink
from agentd.training.batches import Batch
from agentd.training.device import fast_type
from agentd.training.muon import muon
from agentd.training.network import END, Network
from agentd.training.recipe import Stage

ALIGNMENT_WEIGHT = 0.15
WARM_UP_STEPS = 30
# A stage's rate is a share of each tensor's size; these are the sizes that the tables grow to.
TABLE_SIZE = 5.0
EMBEDDING_SHARE, SCALE_SHARE = 0.5, 0.2


class Losses(NamedTuple):
    text: Tensor
    alignment: Tensor
    memory: Tensor
    wrong: Tensor  # the share of tokens that are not the likeliest, given the right ones before


def measure(network: Network, batch: Batch, readout: Tensor | None = None) -> Losses:
    """`readout` maps the student's memory onto the teacher's."""
    device = batch.frames.device
    with torch.autocast(device.type, torch.bfloat16, enabled=fast_type(device) == torch.bfloat16):
        memory = network.encode(batch.frames, batch.owners).view_as(batch.memory)
        logits, aligned = network.decode(memory, batch.tokens)
        guess = batch.memory if readout is None else memory @ readout
    real = batch.weights.sum(-1) > 0
    text = -(logits.log_softmax(-1, dtype=torch.float32).gather(-1, batch.targets) * batch.weights).sum()
    wrong = ((logits.detach().amax(-1) > logits.gather(-1, batch.targets[..., :1])[..., 0]) & real).sum()

    off = (torch.arange(aligned.shape[-1], device=real.device) - batch.places[..., None]).abs()
    near = (aligned.float().log_softmax(-1) - off.square()).logsumexp(-1)
    alignment = -near[real & (batch.targets[..., 0] != END)].sum()

    error, power = (
        (part.square().sum(-1) * batch.taught).sum() for part in (guess - batch.memory, batch.memory)
    )
    count = real.sum().clamp(min=1)
    return Losses(text / count, alignment / count, error / power.clamp(min=1), wrong / count)


@torch.no_grad()
def fit_readout(network: Network, sample: Iterable[Batch]) -> Tensor:
    ours, theirs = [], []
    for batch in sample:
        memory = network.encode(batch.frames, batch.owners).view_as(batch.memory)
        ours.append(memory[batch.taught > 0])
        theirs.append(batch.memory[batch.taught > 0])
    x, y = torch.cat(ours), torch.cat(theirs)
    return torch.linalg.solve(x.T @ x + torch.eye(x.shape[1], device=x.device), x.T @ y)


class Trainer:
    """Muon for the hidden matrices, and Adam for the rest."""

    def __init__(self, network: Network, stage: Stage, sample: Sequence[Batch]) -> None:
        self.network, self.stage = network, stage
        self.readout = None
        if stage.memory_weight:
            with torch.compiler.set_stance("force_eager"):
                self.readout = nn.Parameter(fit_readout(network, sample))
        network.requires_grad_(True)
        network.filters.weight.requires_grad_(False)
        for name in stage.frozen:
            for module in shrink.parts(network)[name]:
                module.requires_grad_(False)

        hidden: list[tuple[Tensor, float]] = []
        rest: list[tuple[Tensor | None, float]] = [(self.readout, _size(self.readout))]
        decoder = shrink.linears(*shrink.parts(network)["decoder"])
        for linear in shrink.linears(network):
            size = _size(linear.weight) * (stage.decoder_share if linear in decoder else 1)
            if linear is network.embedding:
                rest.append((linear.weight, size * EMBEDDING_SHARE))
            else:
                hidden.append((linear.weight, size))
            rest += [(linear.bias, size), (linear.scale, _size(linear.scale) * SCALE_SHARE)]
        for layer in network.decoder:
            if isinstance(layer, layers.CrossAttention):
                rest += [(layer.liking, TABLE_SIZE), (layer.sink, TABLE_SIZE)]
        self.optimisers = [
            muon(_groups(hidden), network.head.weight.device),
            torch.optim.Adam(_groups(rest), betas=(0.9, 0.99), fused=True),
        ]

    def step(self, batch: Batch, index: int) -> Losses:
        stage = self.stage
        rate = stage.rate + (stage.final_rate - stage.rate) * index / stage.steps
        rate *= min(1, (index + 1) / min(WARM_UP_STEPS, stage.steps / 4))
        losses = measure(self.network, batch, self.readout)
        (losses.text + ALIGNMENT_WEIGHT * losses.alignment + stage.memory_weight * losses.memory).backward()
        for optimiser in self.optimisers:
            for group in optimiser.param_groups:
                group["lr"] = rate * group["size"]
            optimiser.step()
            optimiser.zero_grad()
        return Losses(*(loss.detach() for loss in losses))

    def state(self) -> dict[str, Any]:
        moments = [optimiser.state_dict()["state"] for optimiser in self.optimisers]
        return {"learning": self._learning(), "moments": moments}

    def restore(self, state: dict[str, Any]) -> None:
        """Takes up the optimisers' moments, unless they are of other tensors."""
        if state.get("learning") == self._learning():
            for optimiser, moments in zip(self.optimisers, state["moments"], strict=True):
                optimiser.load_state_dict({**optimiser.state_dict(), "state": moments})

    def _learning(self) -> list[str]:
        names = [name for name, tensor in self.network.named_parameters() if tensor.requires_grad]
        return names if self.readout is None else [*names, "readout"]


def _size(tensor: Tensor | None) -> float:
    return 0.0 if tensor is None else float(tensor.detach().square().mean().sqrt())


def _groups(tensors: Iterable[tuple[Tensor | None, float]]) -> list[dict[str, Any]]:
    return [
        {"params": [tensor], "size": size}
        for tensor, size in tensors
        if tensor is not None and tensor.requires_grad
    ]
