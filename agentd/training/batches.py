"""Packs lessons into batches of one fixed shape, which a CPU's matrix kernels need to be fast."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from agentd.training import network
from agentd.training.layers import AHEAD, BEHIND
from agentd.training.lesson import ALTERNATIVES, Lesson
from agentd.training.network import CHUNK, CHUNK_FRAMES, CHUNK_ROWS, FRAME, START, Tokens

LINE_CHUNKS, LINE_TOKENS = 28, 96
WAITING = 24  # lessons to choose from when filling a line
MISHEARD_SHARE = 0.08
LEAST_MARGIN, MOST_MARGIN = 10, 24  # rows heard beyond a token while the speech goes on


class Batch(NamedTuple):
    frames: Tensor
    owners: Tensor
    tokens: Tokens
    targets: Tensor  # [line, token, 1 + ALTERNATIVES]
    weights: Tensor  # of each target; all zero for padding
    places: Tensor  # [line, token]: where in its window the token is spoken
    memory: Tensor  # [line, row, width]: the teacher's
    taught: Tensor  # [line, row]: where there is one

    def tensors(self) -> list[Tensor]:
        frames, owners, tokens, *rest = self
        return [frames, owners, *tokens, *rest]

    def map(self, change: Callable[[Tensor], Tensor]) -> "Batch":
        frames, owners, tokens, *rest = self
        return Batch(change(frames), change(owners), Tokens(*map(change, tokens)), *map(change, rest))


def blank(count: int, width: int, kind: torch.dtype) -> Batch:
    """Room for `count` lines, with the audio and the memory in that type."""
    chunks, rows, text = count * LINE_CHUNKS, LINE_CHUNKS * CHUNK_ROWS, (count, LINE_TOKENS)
    return Batch(
        frames=torch.empty(chunks, CHUNK_FRAMES, FRAME, dtype=kind),
        owners=torch.empty(chunks, CHUNK, dtype=torch.long),
        tokens=Tokens(*(torch.empty(text, dtype=torch.long) for _ in Tokens._fields)),
        targets=torch.empty(*text, 1 + ALTERNATIVES, dtype=torch.long),
        weights=torch.empty(*text, 1 + ALTERNATIVES),
        places=torch.empty(text, dtype=torch.long),
        memory=torch.empty(count, rows, width, dtype=kind),
        taught=torch.empty(count, rows),
    )


def fits(line: Sequence[Lesson]) -> bool:
    chunks = sum(network.chunks_in(len(lesson.audio)) for lesson in line)
    return chunks <= LINE_CHUNKS and sum(len(lesson.tokens) for lesson in line) <= LINE_TOKENS


def lines(lessons: Iterable[Lesson]) -> Iterator[list[Lesson]]:
    """Each line takes the lesson that has waited longest, then the longest ones that still fit."""
    waiting: list[Lesson] = []

    def fill() -> list[Lesson]:
        line, taken = [waiting[0]], {0}
        for index in sorted(range(1, len(waiting)), key=lambda index: -len(waiting[index].audio)):
            if fits([*line, waiting[index]]):
                line.append(waiting[index])
                taken.add(index)
        waiting[:] = [lesson for index, lesson in enumerate(waiting) if index not in taken]
        return line

    for lesson in lessons:
        if fits([lesson]):
            waiting.append(lesson)
        if len(waiting) >= WAITING:
            yield fill()
    while waiting:
        yield fill()


def fill(batch: Batch, lines: Iterator[Sequence[Lesson]], random: np.random.Generator) -> None:
    """Overwrites the batch with as many of the lines as it holds."""
    for tensor in batch.tensors():
        tensor.zero_()
    frames, owners, tokens, targets, weights, places, memory, taught = batch
    frames, owners = (part.unflatten(0, (-1, LINE_CHUNKS)) for part in (frames, owners))
    owner = 0
    for line, lessons in enumerate(itertools.islice(lines, len(memory))):
        chunk = token = 0
        for lesson in lessons:
            owner += 1
            heard, exists = network.listen(lesson.audio.numpy().astype(np.float32) / 32768)
            first, length = chunk * CHUNK_ROWS, network.rows_in(len(lesson.audio))
            sound = line, slice(chunk, chunk + len(heard))
            text = line, slice(token, token + len(lesson.tokens))
            frames[sound], owners[sound] = heard, exists * owner

            anchors = _anchors(lesson.positions, length, random)
            tokens.previous[text] = torch.cat([torch.tensor([START]), _misheard(lesson, random)[:-1]])
            tokens.places[text] = torch.arange(len(lesson.tokens))
            tokens.anchors[text], tokens.first[text] = first + anchors, first
            tokens.heard[text] = first + _heard(lesson.positions, length, random)
            places[text] = lesson.positions - anchors + BEHIND
            targets[text] = torch.cat([lesson.tokens[:, None], lesson.alternatives], 1)
            weights[text] = torch.cat([1 - lesson.odds.sum(1, keepdim=True), lesson.odds], 1)
            if lesson.memory is not None:
                memory[line, first : first + length] = lesson.memory
                taught[line, first : first + length] = 1
            chunk, token = chunk + len(heard), token + len(lesson.tokens)


def _misheard(lesson: Lesson, random: np.random.Generator) -> Tensor:
    """The tokens with a few likely mistakes, so that the decoder listens rather than recites."""
    count = len(lesson.tokens)
    others = lesson.alternatives[range(count), random.integers(ALTERNATIVES, size=count)]
    return torch.where(torch.tensor(random.random(count) < MISHEARD_SHARE), others, lesson.tokens)


def _anchors(positions: Tensor, rows: int, random: np.random.Generator) -> Tensor:
    """Where the previous token was, with the errors that the stick's own search makes."""
    count = len(positions)
    stale = random.choice([1, 2, 3], count, p=[0.88, 0.09, 0.03])
    before = torch.tensor(np.arange(count) - stale)
    error = random.normal(0, 1, count) * random.choice([0.3, 1.5, 6], count, p=[0.6, 0.35, 0.05])
    anchors = torch.where(before < 0, 0, positions[before.clamp(min=0)] + torch.tensor(error).round().long())
    return anchors.clamp(positions - AHEAD + 4, positions + BEHIND - 4).clamp(0, rows - 1)


def _heard(positions: Tensor, rows: int, random: np.random.Generator) -> Tensor:
    """The rows that have arrived when each token is decoded."""
    margin = rows if random.random() < 0.2 else int(random.integers(LEAST_MARGIN, MOST_MARGIN))
    heard = (((positions + margin) // CHUNK_ROWS + 1) * CHUNK_ROWS).clamp(max=rows)
    heard[-1] = rows
    return heard
