"""Which lessons the student hears, and how often."""

import itertools
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from agentd.errors import AgentdError
from agentd.training import batches, spelling
from agentd.training.batches import Batch
from agentd.training.lesson import LONGEST_SECONDS, Lesson
from agentd.training.network import Network
from agentd.training.spoil import Spoiler

NOISE_ALONE_SHARE = 0.04
SAMPLE_LINES = 48  # of speech, to see what each matrix's inputs are like
# A word that a thousand recordings say would become the guess for every short sound.
MOST_OF_ONE_TEXT = 100


def balance(recorded: Sequence[Lesson], synthetic: Sequence[Lesson], share: float) -> np.ndarray:
    """Each lesson's chance of being in a pass, so that at most `share` of its audio is synthetic."""
    texts = [lesson.tokens.numpy().tobytes() for lesson in recorded]
    counts = Counter(texts)
    chances = np.array([min(1, MOST_OF_ONE_TEXT / counts[text]) for text in texts])
    room = chances @ [len(lesson.audio) for lesson in recorded] * share / (1 - share)
    spoken = sum(len(lesson.audio) for lesson in synthetic)
    return np.concatenate([chances, np.full(len(synthetic), min(1, room / max(spoken, 1)))])


@dataclass
class Course:
    """The lessons, and what spoils them afresh on each pass."""

    lessons: Sequence[Lesson]
    noises: Sequence[np.ndarray]
    rooms: Sequence[np.ndarray]
    lines: int
    seed: int
    student: Network
    chances: np.ndarray | float = 1.0
    """See `balance`."""

    def __post_init__(self) -> None:
        if not any(batches.fits([lesson]) for lesson in self.lessons):
            raise AgentdError(
                f"No recording holds up to {LONGEST_SECONDS} s of speech "
                f"whose text takes up to {batches.LINE_TOKENS} tokens. Split them into sentences."
            )

    def batches(self, step: int = 0) -> Iterator[Batch]:
        random = np.random.default_rng([self.seed, step])
        spoiler = Spoiler(random, self.noises, self.rooms, spelling.openers(self.student.vocabulary))

        def spoiled() -> Iterator[Lesson]:
            while True:
                chosen = np.flatnonzero(random.random(len(self.lessons)) < self.chances)
                for index in random.permutation(chosen):
                    if random.random() < NOISE_ALONE_SHARE:
                        yield spoiler.noise_alone()
                    yield spoiler(self.lessons[index])

        head = self.student.head.weight
        return (batch.to(head.device) for batch in batches.batches(spoiled(), self.lines, len(head), random))

    def sample(self) -> list[Batch]:
        lines = min(SAMPLE_LINES, len(self.lessons))
        return list(itertools.islice(self.batches(), -(-lines // self.lines)))
