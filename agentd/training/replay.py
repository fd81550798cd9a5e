"""Records a training step once as a CUDA graph: launching its small kernels one by one would idle a GPU."""

from collections.abc import Callable

import torch
from torch import Tensor

from agentd.training.batches import Batch

WARM_UP_STEPS = 3  # in which the optimisers and the kernels' libraries allocate


class Replayed:
    def __init__(self) -> None:
        self.done = 0
        self.graph, self.stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()

    def __call__(self, step: Callable[[Batch], Tensor], batch: Batch) -> Tensor:
        """Does what `step` does. That has to stay the same, keep to fixed shapes, and never wait for the GPU.

        It is not kept: in a cycle with its owner, the graph could be freed during another's recording.
        """
        self.done += 1
        if self.done <= WARM_UP_STEPS:
            torch.cuda.synchronize()
            with self.stream:
                result = step(batch)
            torch.cuda.synchronize()
            return result
        if self.done == WARM_UP_STEPS + 1:
            self.batch = batch.map(Tensor.clone)
            with torch.cuda.graph(self.graph, stream=self.stream):
                self.result = step(self.batch)
        for fixed, new in zip(self.batch.tensors(), batch.tensors(), strict=True):
            fixed.copy_(new)
        self.graph.replay()
        return self.result.clone()
