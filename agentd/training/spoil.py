"""Puts a clean lesson in another room, with another voice, microphone and background."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import soxr
import torch
from scipy import fft
from torch.nn import functional

from agentd.training import noises
from agentd.training.lesson import RATE, ROW_SAMPLES, Lesson
from agentd.training.network import END, rows_in

ROOM_SHARE, NOISE_SHARE, COLOUR_SHARE, CUT_SHARE = 0.22, 0.35, 0.4, 0.2
SQUEEZE_SHARE = 0.6
# Commands and keywords are called across a room, so short lessons get rooms and noise this much more often.
SHORT_SAMPLES, SHORT_FACTOR = 3 * RATE, 2.2
NOISE_BELOW_DB = (4, 28)
SPEEDS = (0.87, 1.15)
ROOM_SAMPLES = RATE // 2
TINY = 1e-9


@dataclass
class Spoiler:
    random: np.random.Generator
    noises: Sequence[np.ndarray]
    rooms: Sequence[np.ndarray]
    openers: torch.Tensor
    """See `spelling.openers`."""

    def __call__(self, lesson: Lesson) -> Lesson:
        lesson = self._cut(lesson) if self._chance(CUT_SHARE) else lesson
        lesson = self._retime(_squeeze(lesson) if self._chance(SQUEEZE_SHARE) else lesson)
        audio = lesson.audio.numpy()
        # Digital silence would be an easy cue that no microphone gives.
        audio = audio + self._beside(audio, self._hiss(len(audio)), self.random.uniform(45, 70))
        factor = SHORT_FACTOR if len(audio) < SHORT_SAMPLES else 1
        if self._chance(factor * ROOM_SHARE):
            audio = _filter(audio, self._room())
        if self._chance(factor * NOISE_SHARE):
            below = self.random.uniform(*NOISE_BELOW_DB)
            audio = audio + self._beside(audio, self._noise(len(audio)), below)
        if self._chance(COLOUR_SHARE):
            audio = _filter(audio, self._microphone())
        level = 32768 * 10 ** self.random.uniform(-2.5, -1)
        return lesson._replace(audio=torch.tensor(audio * level / (audio.std() + TINY)).float())

    def noise_alone(self) -> Lesson:
        """A lesson whose transcript is empty."""
        audio = self._noise(int(self.random.uniform(0.5, 3) * RATE))
        audio = soxr.resample(audio, RATE * self.random.uniform(0.75, 1.3), RATE, "QQ")
        return Lesson.plain(torch.tensor(audio), [END], [0])

    def _chance(self, share: float) -> bool:
        return bool(self.random.random() < share)

    def _one_of(self, sounds: Sequence[np.ndarray]) -> np.ndarray:
        return sounds[int(self.random.integers(len(sounds)))]

    def _cut(self, lesson: Lesson) -> Lesson:
        """Keeps a stretch between two pauses, as the gate may. Short ones stand in for lone words."""
        if len(lesson.audio) < 2 * RATE or len(lesson.tokens) < 2:
            return lesson
        rows, positions = _rows(lesson), lesson.positions[:-1].contiguous()
        quiet = _quiet(rows).unfold(0, 4, 1).all(1).nonzero()[:, 0] + 2
        pauses = quiet[(quiet > positions[0] + 4) & (quiet < positions[-1] - 8)].tolist()
        words = (self.openers[lesson.tokens] > 0).nonzero()[:, 0].tolist()
        # The first token after each pause. Punctuation stays with the word before it.
        edges = {0: 0, len(positions): len(rows)}
        for row in pauses:
            if later := [token for token in words if token and positions[token] >= row]:
                edges.setdefault(later[0], row)
        tokens = sorted(edges)
        index = int(self.random.integers(len(tokens) - 1))
        first, last = tokens[index if self._chance(0.75) else 0], tokens[index + 1]
        start, end, keep = edges[first], edges[last], [*range(first, last), -1]
        if end - start < 6:
            return lesson
        spelt, odds = lesson.tokens[keep], lesson.odds[keep]
        if first:
            spelt[0], odds[0] = self.openers[spelt[0]], 0
        return Lesson(
            lesson.audio[start * ROW_SAMPLES : end * ROW_SAMPLES],
            spelt,
            lesson.positions[keep].clamp(start, end - 1) - start,
            lesson.alternatives[keep],
            odds,
            None if lesson.memory is None else lesson.memory[start:end],
        )

    def _retime(self, lesson: Lesson) -> Lesson:
        """Changes the speed, and the silence at either end."""
        speed = self.random.uniform(*SPEEDS) if self._chance(0.8) else 1.0
        audio = soxr.resample(lesson.audio.numpy().astype(np.float32), RATE * speed, RATE, "LQ")
        before, after = (
            int(self.random.exponential(12 if self._chance(0.1) else 1) * ROW_SAMPLES) for _ in "ab"
        )
        audio = np.pad(audio[: len(audio) - self.random.integers(ROW_SAMPLES * 3 // 2)], (before, after))
        rows, shift = rows_in(len(audio)), before / ROW_SAMPLES
        positions = ((lesson.positions + 0.5) / speed + shift).long().clamp(max=rows - 1)
        memory = lesson.memory
        if memory is not None:
            origin = ((torch.arange(rows) + 0.5 - shift) * speed - 0.5).clamp(0, len(memory) - 1)
            below, above = memory[origin.floor().long()], memory[origin.ceil().long()]
            memory = below.float().lerp(above.float(), origin.frac()[:, None])
        return lesson._replace(audio=torch.tensor(audio), positions=positions, memory=memory)

    def _beside(self, speech: np.ndarray, noise: np.ndarray, below_db: float) -> np.ndarray:
        return np.asarray(noise * (speech.std() / (noise.std() + TINY) * 10 ** (-below_db / 20)), np.float32)

    def _hiss(self, samples: int) -> np.ndarray:
        return self.random.random(samples, np.float32) - 0.5

    def _noise(self, samples: int) -> np.ndarray:
        if not self.noises or self._chance(0.4):
            return (noises.hiss if self._chance(0.6) else noises.commotion)(self.random, samples)
        noise = self._one_of(self.noises)
        return np.resize(np.roll(noise, self.random.integers(len(noise))), samples).astype(np.float32)

    def _room(self) -> np.ndarray:
        """An impulse response that starts with the direct sound: a measured one, or decaying noise."""
        if self.rooms and self._chance(0.5):
            room = self._one_of(self.rooms).astype(np.float32)
            room = room[np.abs(room).argmax() :][:ROOM_SAMPLES]
            room[RATE // 400 :] *= self.random.uniform(0.3, 1)
            return room
        decay = np.exp(np.arange(ROOM_SAMPLES) * (-6.9 / RATE / self.random.uniform(0.15, 0.7)))
        room = noises.colour(self.random, self._hiss(ROOM_SAMPLES), 3) * decay
        room *= 10 ** self.random.uniform(-0.6, 0.25) / np.linalg.norm(room)
        room[0] = 1
        return np.asarray(room, np.float32)

    def _microphone(self) -> np.ndarray:
        """A short filter with a random smooth response, sometimes that of a telephone."""
        hertz = fft.rfftfreq(128, 1 / RATE)
        decibels = np.interp(hertz, [0, 250, 600, 1500, 3500, 8000], self.random.normal(0, 4.5, 6))
        if self._chance(0.2):
            decibels -= np.clip((hertz - self.random.uniform(3400, 7000)) / 10, 0, 60)
        return np.asarray(np.roll(fft.irfft(10 ** (decibels / 20)), 64), np.float32)


def _rows(lesson: Lesson) -> torch.Tensor:
    return functional.pad(lesson.audio, (0, -len(lesson.audio) % ROW_SAMPLES)).view(-1, ROW_SAMPLES)


def _quiet(rows: torch.Tensor) -> torch.Tensor:
    power = rows.float().var(1)
    return power < 0.002 * power.mean()


def _squeeze(lesson: Lesson) -> Lesson:
    """Leaves of each pause about what the gate leaves: three rows after speech and two before."""
    rows = _rows(lesson)
    kept = functional.pad(~_quiet(rows), (3, 2)).unfold(0, 6, 1).any(1)
    kept[:3] = True
    return lesson._replace(
        audio=rows[kept].flatten(),
        positions=kept.cumsum(0)[lesson.positions] - 1,
        memory=None if lesson.memory is None else lesson.memory[kept],
    )


def _filter(audio: np.ndarray, response: np.ndarray) -> np.ndarray:
    size = fft.next_fast_len(len(audio) + len(response), real=True)
    return np.asarray(fft.irfft(fft.rfft(audio, size) * fft.rfft(response, size), size)[: len(audio)])
