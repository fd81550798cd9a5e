"""Fills batches on the processor's other cores, so that a GPU does not wait for them."""

import itertools
import multiprocessing
from collections.abc import Callable, Iterator

import torch
from torch import Tensor
from torch.utils import data

from agentd.speech.files import usable_cores
from agentd.training.batches import Batch

AHEAD = 2  # batches that a worker may have ready
MOST_WORKERS = 15  # each holds its batches open as files of shared memory

Filler = Callable[[Batch], None]


def spare_cores() -> int:
    """Workers inherit the lessons, so they need a system that can fork."""
    return min(usable_cores() - 1, MOST_WORKERS) if "fork" in multiprocessing.get_all_start_methods() else 0


class _Workers(data.IterableDataset[tuple[int, int]]):
    """Each fills its own shared batches in turn. Sending new ones would cost more than filling them."""

    def __init__(self, filler: Callable[[int], Filler], blank: Callable[[], Batch], count: int) -> None:
        self.filler = filler
        self.slots = [[blank().map(Tensor.share_memory_) for _ in range(AHEAD + 1)] for _ in range(count)]

    def __iter__(self) -> Iterator[tuple[int, int]]:
        worker = data.get_worker_info().id
        fill = self.filler(worker)
        for index, batch in itertools.cycle(enumerate(self.slots[worker])):
            fill(batch)
            yield worker, index


def feed(filler: Callable[[int], Filler], blank: Callable[[], Batch], workers: int) -> Iterator[Batch]:
    """A batch from each worker in turn, whole until the next is asked for. `filler` takes their numbers."""
    source = _Workers(filler, blank, workers)
    options = {"num_workers": workers, "prefetch_factor": AHEAD, "multiprocessing_context": "fork"}
    for worker, index in data.DataLoader(source, batch_size=None, **options):
        yield source.slots[worker][index]


def to_gpu(batches: Iterator[Batch]) -> Iterator[Batch]:
    """Copies each batch while the GPU works on the one before, and gets no further ahead."""
    copying, working = torch.cuda.Stream(), torch.cuda.current_stream()
    for batch in batches:
        with copying:
            moved = batch.map(Tensor.cuda)
        for tensor in moved.tensors():
            tensor.record_stream(working)
        working.synchronize()
        yield moved
