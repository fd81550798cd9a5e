"""Packs lessons into batches of one fixed shape, which a CPU's matrix kernels need to be fast."""

from collections.abc import Iterable, Iterator, Sequence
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
MISHEARD_SHARE = 0.06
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

    def to(self, device: torch.device) -> "Batch":
        frames, owners, tokens, *rest = self
        moved = Tokens(*(part.to(device) for part in tokens))
        return Batch(frames.to(device), owners.to(device), moved, *(part.to(device) for part in rest))


def batches(
    lessons: Iterable[Lesson], lines: int, width: int, random: np.random.Generator
) -> Iterator[Batch]:
    waiting: list[list[Lesson]] = []
    for line in _lines(lessons):
        waiting.append(line)
        if len(waiting) == lines:
            yield _batch(waiting, width, random)
            waiting = []
    if waiting:
        yield _batch(waiting + [[]] * (lines - len(waiting)), width, random)


def fits(line: Sequence[Lesson]) -> bool:
    chunks = sum(network.chunks_in(len(lesson.audio)) for lesson in line)
    return chunks <= LINE_CHUNKS and sum(len(lesson.tokens) for lesson in line) <= LINE_TOKENS


def _lines(lessons: Iterable[Lesson]) -> Iterator[list[Lesson]]:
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


def _batch(lines: Sequence[Sequence[Lesson]], width: int, random: np.random.Generator) -> Batch:
    count, rows = len(lines), LINE_CHUNKS * CHUNK_ROWS
    frames = torch.zeros(count, LINE_CHUNKS, CHUNK_FRAMES, FRAME)
    owners = torch.zeros(count, LINE_CHUNKS, CHUNK, dtype=torch.long)
    tokens = Tokens(*(torch.zeros(count, LINE_TOKENS, dtype=torch.long) for _ in Tokens._fields))
    targets = torch.zeros(count, LINE_TOKENS, 1 + ALTERNATIVES, dtype=torch.long)
    weights, places = torch.zeros(targets.shape), torch.zeros_like(tokens.places)
    memory, taught = torch.zeros(count, rows, width), torch.zeros(count, rows)
    owner = 0
    for line, lessons in enumerate(lines):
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
    return Batch(frames.flatten(0, 1), owners.flatten(0, 1), tokens, targets, weights, places, memory, taught)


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
