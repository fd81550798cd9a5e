"""Chooses a pack's tokens, and spells text and the teacher's lessons with them."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence

import torch
import wordfreq
from tokenizers import Tokenizer

from agentd.training.lesson import Lesson
from agentd.training.network import END
from agentd.training.teacher import END as SOURCE_END

COMMON_WORDS = 60_000
CAPITALISED_SHARE = 0.15
CHARACTERS = [bytes([code]) for code in range(32, 127)]


def source_tokens(tokenizer: Tokenizer) -> list[bytes]:
    """The text of each of the source's tokens; empty for its marks and its raw bytes."""
    pieces = (tokenizer.id_to_token(index) or "" for index in range(tokenizer.get_vocab_size()))
    return [b"" if re.fullmatch("<.+>", piece) else piece.replace("▁", " ").encode() for piece in pieces]


def most_used(tokenizer: Tokenizer, lessons: Iterable[Lesson]) -> list[bytes]:
    """The source's tokens by their use in English and in the lessons, single characters first."""
    use: dict[int, float] = defaultdict(float)
    for word in wordfreq.top_n_list("en", COMMON_WORDS, ascii_only=True):
        for form, share in ((word, 1), (word.capitalize(), CAPITALISED_SHARE)):
            for token in tokenizer.encode(form, add_special_tokens=False).ids:
                use[token] += share * wordfreq.word_frequency(word, "en")
    spoken = torch.cat([lesson.tokens for lesson in lessons]).tolist()
    for token in spoken:
        use[token] += 0.5 / len(spoken)
    text = source_tokens(tokenizer)
    ranked = (text[token] for token in sorted(use, key=lambda token: -use[token]))
    return [token for token in dict.fromkeys([*CHARACTERS, *ranked]) if token]


def openers(vocabulary: Sequence[bytes]) -> torch.Tensor:
    """What each token becomes at the start of a transcript, and 0 for those that start no word."""
    index = {token: number for number, token in enumerate(vocabulary)}
    return torch.tensor(
        [
            index.get(b" " + token[1:].capitalize(), number) if token.startswith(b" ") else 0
            for number, token in enumerate(vocabulary)
        ]
    )


class Speller:
    def __init__(self, vocabulary: Sequence[bytes]) -> None:
        self.index = {token: index for index, token in enumerate(vocabulary) if token}

    def spell(self, text: bytes) -> list[int]:
        """The fewest tokens that make `text`, longer ones first; none if it cannot be made."""
        rest: dict[int, list[int]] = {len(text): []}
        for start in reversed(range(len(text))):
            ends = [end for end in rest if text[start:end] in self.index]
            if ends:
                end = min(ends, key=lambda end: len(rest[end]))
                rest[start] = [self.index[text[start:end]], *rest[end]]
        return rest.get(0, [])


def respell(lessons: Iterable[Lesson], source: Sequence[bytes], vocabulary: Sequence[bytes]) -> list[Lesson]:
    """The lessons in a smaller vocabulary. A token's odds go to the first of its pieces."""
    speller = Speller(vocabulary)
    pieces = [speller.spell(token) for token in source]
    pieces[SOURCE_END] = [END]
    counts = torch.tensor([len(each) for each in pieces])
    firsts = torch.tensor([each[0] if each else END for each in pieces])
    respelt = []
    for lesson in lessons:
        repeats = counts[lesson.tokens]
        if not repeats.all():
            continue
        origin = torch.repeat_interleave(repeats)
        leads = origin.diff(prepend=torch.tensor([-1])) > 0
        alternatives = lesson.alternatives[origin].long()
        respelt.append(
            lesson._replace(
                tokens=torch.tensor([piece for token in lesson.tokens.tolist() for piece in pieces[token]]),
                positions=lesson.positions[origin],
                alternatives=firsts[alternatives],
                odds=lesson.odds[origin] * leads[:, None] * (counts[alternatives] > 0),
            )
        )
    return respelt
