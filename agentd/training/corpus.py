"""Turns recordings into lessons, once, and keeps them in the work folder."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np
import torch
import webrtcvad

from agentd.audio.files import read_audio
from agentd.audio.manifest import Clip
from agentd.training.lesson import LONGEST_SECONDS, RATE, Lesson
from agentd.training.teacher import Teacher

SHARD_CLIPS = 1500
BATCH_CLIPS = 64
MOST_PADDING = 0.2  # the source's group norm takes its level from the padding too
VAD_FRAME = 480
VAD_MARGIN_FRAMES = 7


def trim(audio: np.ndarray) -> np.ndarray:
    """Shortens silences roughly as the stick's gate does."""
    frames = audio[: len(audio) // VAD_FRAME * VAD_FRAME].reshape(-1, VAD_FRAME)
    if not frames.any():
        return audio[:0]
    levelled = (frames * (20_000 / np.abs(frames.astype(np.int32)).max())).astype(np.int16)
    detector = webrtcvad.Vad(2)
    speech = [detector.is_speech(frame.tobytes(), RATE) for frame in levelled]
    near = np.convolve(speech, np.ones(2 * VAD_MARGIN_FRAMES + 1))
    return frames[near[VAD_MARGIN_FRAMES:-VAD_MARGIN_FRAMES] > 0].ravel()


def shards(
    clips: Sequence[Clip], teacher: Callable[[], Teacher], work: Path, styled: bool
) -> Iterator[list[Lesson]]:
    """Lessons for the clips, from the work folder where they were made before."""
    for start in range(0, len(clips), SHARD_CLIPS):
        part = clips[start : start + SHARD_CLIPS]
        listing = repr([(clip.audio.name, clip.audio.stat().st_size, clip.text, styled) for clip in part])
        path = work / "lessons" / f"{hashlib.sha256(listing.encode()).hexdigest()[:16]}.pt"
        if not path.exists():
            trimmed = [(trim(read_audio(clip.audio)), clip.text) for clip in part]
            save_lessons(list(teach(trimmed, teacher(), styled)), path)
        yield load_lessons(path)


def save_lessons(lessons: Sequence[Lesson], path: Path) -> None:
    """Joins each field's tensors, for loading takes time by their number."""
    save([(torch.cat(field), list(map(len, field))) for field in zip(*lessons, strict=True)], path)


def load_lessons(path: Path) -> list[Lesson]:
    fields = (joined.split(lengths) for joined, lengths in torch.load(path, mmap=True))
    return list(map(Lesson._make, zip(*fields, strict=True)))


def save(state: object, path: Path) -> None:
    """Writes so that a run killed midway leaves the previous file."""
    path.parent.mkdir(parents=True, exist_ok=True)
    torch.save(state, path.with_suffix(".part"))
    path.with_suffix(".part").replace(path)


def teach(
    speech: Sequence[tuple[np.ndarray, str | None]], teacher: Teacher, styled: bool
) -> Iterator[Lesson]:
    waiting = [pair for pair in speech if RATE // 3 < len(pair[0]) < LONGEST_SECONDS * RATE]
    waiting.sort(key=lambda pair: -len(pair[0]))
    while waiting:
        shortest = len(waiting[0][0]) * (1 - MOST_PADDING)
        batch = [pair for pair in waiting[:BATCH_CLIPS] if len(pair[0]) >= shortest]
        audio, texts = zip(*batch, strict=True)
        yield from teacher.teach(audio, texts, styled)
        del waiting[: len(batch)]
