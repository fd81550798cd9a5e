"""Has Piper read sentences aloud, so that the decoder meets more words than the recordings hold."""

import functools
import hashlib
import random
from collections.abc import Iterable, Iterator
from pathlib import Path

import soundfile
import soxr

from agentd.audio.manifest import Clip
from agentd.errors import AgentdError
from agentd.training.lesson import RATE
from agentd.training.voices import Voice

READERS = ("ljspeech", "john")
PITCHES = (0.8, 1.2)  # resampling makes more voices out of a few
SPEEDS = (0.8, 1.2)
VARIATIONS = (0.8, 1.4)
MOST_WORDS = 40


def read_sentences(path: Path) -> list[str]:
    try:
        lines = [" ".join(line.split()) for line in path.read_text(encoding="utf-8-sig").splitlines()]
    except OSError as error:
        raise AgentdError(f"{path}: {error.strerror}.") from error
    except UnicodeError as error:
        raise AgentdError(f"{path}: is not UTF-8. Save it as that.") from error
    for number, line in enumerate(lines, 1):
        if line.count(" ") >= MOST_WORDS:
            raise AgentdError(f"{path}:{number}: has over {MOST_WORDS} words. Put one sentence on each line.")
    return [line for line in lines if any(map(str.isalnum, line))]


def speak(texts: Iterable[str], seed: int, work: Path) -> Iterator[Clip]:
    """Speaks those that the work folder does not hold yet."""
    folder, voice = work / "spoken", functools.cache(Voice)
    folder.mkdir(parents=True, exist_ok=True)
    for index, text in enumerate(texts):
        path = folder / f"{hashlib.sha256(f'{seed} {index} {text}'.encode()).hexdigest()[:16]}.flac"
        if not path.exists():
            chance = random.Random(path.name)
            pitch, speed, variation = (chance.uniform(*span) for span in (PITCHES, SPEEDS, VARIATIONS))
            audio = voice(chance.choice(READERS)).speak(text, speed=speed / pitch, variation=variation)
            part = path.with_suffix(".part")
            soundfile.write(part, soxr.resample(audio, RATE * pitch, RATE), RATE, format="FLAC")
            part.replace(path)
        yield Clip(path, text)
