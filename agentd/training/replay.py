"""Records a training step once as a CUDA graph: launching its small kernels one by one would idle a GPU."""

from collections.abc import Callable

import torch
from torch import Tensor

from agentd.training.batches import Batch

WARM_UP_STEPS = 3  # in which the optimisers and the kernels' libraries allocate


class Replayed:
    """Does what `step` does. That has to keep to tensors of fixed shapes, and never wait for the GPU."""

    def __init__(self, step: Callable[[Batch], Tensor]) -> None:
        self.step, self.done = step, 0
        self.graph, self.stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()

    def __call__(self, batch: Batch) -> Tensor:
        self.done += 1
        if self.done <= WARM_UP_STEPS:
            torch.cuda.synchronize()
            with self.stream:
                result = self.step(batch)
            torch.cuda.synchronize()
            return result
        if self.done == WARM_UP_STEPS + 1:
            self.batch = batch.map(Tensor.clone)
            with torch.cuda.graph(self.graph, stream=self.stream):
                self.result = self.step(self.batch)
        for fixed, new in zip(self.batch.tensors(), batch.tensors(), strict=True):
            fixed.copy_(new)
        self.graph.replay()
        return self.result.clone()
