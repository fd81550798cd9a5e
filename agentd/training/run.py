"""Runs stages of training on a network, with checkpoints to resume from."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import torch
from torch import nn

from agentd.training import corpus, shrink, trainer
from agentd.training.course import Course
from agentd.training.network import Network
from agentd.training.recipe import Stage

CHECKPOINT_STEPS = 100
# Compiling takes minutes, which a short run would not win back.
COMPILE_FROM_STEPS = 800

Point = dict[str, float]


@dataclass
class Run:
    network: Network
    course: Course
    stages: Sequence[Stage]
    checkpoint: Path
    examine: Callable[[Network], Point]
    """Figures on held-out speech, for the history."""
    history: list[Point] = field(default_factory=list)

    def steps(self) -> Iterator[tuple[int, float]]:
        """Trains, giving the number of steps done and the latest loss."""
        saved = torch.load(self.checkpoint, "cpu") if self.checkpoint.exists() else None
        step = 0
        if saved:
            step, self.history = saved["step"], saved["history"]
            _restore(self.network, saved["network"])
        ends = list(itertools.accumulate(stage.steps for stage in self.stages))
        if ends[-1] - step >= COMPILE_FROM_STEPS:
            for layer in [*self.network.encoder, *self.network.decoder]:
                layer.compile(dynamic=False)

        for stage, end in zip(self.stages, ends, strict=True):
            if step > end:
                continue
            start, sample = end - stage.steps, self.course.sample()
            shrink.round_weights(self.network, stage.rounded, sample)
            if step == end:
                continue
            learner = trainer.Trainer(self.network, stage, sample)
            if saved and step > start:
                learner.restore(saved)
            recent = []
            for batch in itertools.islice(self.course.batches(step), end - step):
                recent.append(torch.stack(learner.step(batch, step - start)))
                step += 1
                loss = float(recent[-1][0])
                if step % CHECKPOINT_STEPS == 0 or step == end:
                    means = zip(trainer.Losses._fields, torch.stack(recent).mean(0).tolist(), strict=True)
                    self.history.append({"step": step, **dict(means), **self.examine(self.network)})
                    self._save(step, learner)
                    recent = []
                yield step, loss
        shrink.draw_sketch(self.network, self.course.sample())

    def _save(self, step: int, learner: trainer.Trainer) -> None:
        state = {"step": step, "history": self.history, "network": self.network.state_dict()}
        corpus.save(state | learner.state(), self.checkpoint)


def _restore(network: Network, state: dict[str, torch.Tensor]) -> None:
    for name, scale in state.items():
        if name.endswith(".scale"):
            network.get_submodule(name.removesuffix(".scale")).scale = nn.Parameter(
                scale.to(network.head.weight.device)
            )
    network.load_state_dict(state)
