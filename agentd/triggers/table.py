"""Compiles vocabulary and triggers into the table that a stick keeps. See protocol/phrases.md."""

import contextlib
import itertools
import struct
from collections.abc import Callable, Iterator, Sequence

from agentd.triggers import decoys, limits
from agentd.triggers.graph import Graph
from agentd.triggers.settings import TriggerSettings, name_key
from agentd.triggers.templates import check_count
from agentd.triggers.text import fold

_MAGIC = b"AGPH"
_VERSION = 1
_KEYWORD, _CAPTURE = 1, 2
_DECOY = 0xFFFF
"""The meaning of a sentence that competes with the commands and fires nothing."""
_TRIGGERS_WORD = " "
"""In place of the typed form: the phrase is not in the vocabulary, and is favoured less."""
_SHORTEST_BIASED_WORD = 5
"""The model knows shorter words well, and favouring them would only add errors."""

_Variations = Sequence[Callable[[str], Iterator[str]]]


class _Sentences:
    """Sentences and their meanings, of which no sentence may have two."""

    def __init__(self, other: "_Sentences | None" = None) -> None:
        self.meanings: dict[str, int] = dict(other.meanings) if other else {}
        self._owners: dict[str, str] = dict(other._owners) if other else {}

    def add(self, name: str, sentences: dict[str, int], prefix: str = "") -> None:
        check_count(len(self.meanings) + len(sentences))
        for text, meaning in sentences.items():
            sentence = prefix + text
            if len(sentence.encode()) > limits.MAX_SENTENCE_BYTES:
                raise ValueError(f"{name!r}: a sentence has at most {limits.MAX_SENTENCE_BYTES} letters")
            owner = self._owners.setdefault(sentence, name)
            if self.meanings.setdefault(sentence, meaning) != meaning:
                raise ValueError(f"triggers {owner!r} and {name!r} both fire on {sentence!r}; reword one")

    def with_decoys(self, variations: _Variations) -> dict[str, int]:
        """These sentences, and those that sound like them and that no trigger has."""
        taken = set(map(decoys.plain, self.meanings))
        alike = (
            other
            for vary in variations
            for sentence in self.meanings
            for other in vary(sentence)
            if decoys.plain(other) not in taken
        )
        fitting = (other for other in alike if len(other.encode()) <= limits.MAX_SENTENCE_BYTES)
        return dict.fromkeys(itertools.islice(fitting, limits.MAX_SENTENCES), _DECOY) | self.meanings


def _number_meanings(triggers: Sequence[TriggerSettings]) -> list[dict[str, int]]:
    """Each trigger gets a run of numbers, one for each set of slot values."""
    numbered, first = [], 0
    for trigger in triggers:
        meanings = dict.fromkeys(trigger.sentences.values())
        number = {meaning: first + index for index, meaning in enumerate(meanings)}
        numbered.append({text: number[meaning] for text, meaning in trigger.sentences.items()})
        first += len(meanings)
        check_count(first)
    return numbered


def _bias_phrases(vocabulary: Sequence[str], triggers: Sequence[TriggerSettings]) -> list[bytes]:
    phrases = {fold(phrase): phrase for phrase in reversed(vocabulary)}
    room = limits.MAX_BIAS_BYTES - sum(len(folded.encode()) + 2 for folded in phrases)
    if room < 0:
        raise ValueError(f"the vocabulary has more than {limits.MAX_BIAS_BYTES:,} letters; shorten it")
    words = [text for trigger in triggers if trigger.keyword for text in trigger.sentences]
    words += [
        word for trigger in triggers if trigger.say for text in trigger.sentences for word in text.split()
    ]
    for word in dict.fromkeys(words):
        size = len(word.encode())
        fits = size + 2 <= room and size <= limits.MAX_PHRASE_BYTES and len(phrases) < limits.MAX_BIAS_PHRASES
        if fits and size >= _SHORTEST_BIASED_WORD and word not in phrases:
            phrases[word] = _TRIGGERS_WORD
            room -= size + 2
    # The stick needs the typed form only where it differs.
    return [
        f"{folded}\0{typed if typed != folded else ''}\0".encode()
        for folded, typed in sorted(phrases.items())
    ]


def _compile(
    vocabulary: Sequence[str], triggers: Sequence[TriggerSettings], variations: _Variations
) -> bytes:
    numbered = list(zip(triggers, _number_meanings(triggers), strict=True))
    wakes = {name_key(trigger.name): trigger for trigger in triggers if trigger.keyword}
    keywords, commands = _Sentences(), _Sentences()
    for trigger, sentences in numbered:
        if trigger.after is None:
            (keywords if trigger.keyword else commands).add(trigger.name, sentences)
        elif wake := wakes.get(name_key(trigger.after)):
            for keyword in wake.sentences:
                commands.add(trigger.name, sentences, prefix=keyword + " ")
        else:
            raise ValueError(f"trigger {trigger.name!r}: `after` must name a keyword trigger on its sticks")

    graph = Graph()
    watched = decoys.WATCHED if commands.meanings else {}
    roots = graph.add(keywords.meanings), graph.add(commands.with_decoys(variations)), graph.add(watched)
    records = []
    for trigger, sentences in numbered:
        followers = [pair for pair in numbered if name_key(pair[0].after or "") == name_key(trigger.name)]
        woken = _Sentences(commands if followers else None)
        for follower, its_sentences in followers:
            woken.add(follower.name, its_sentences)
        root = graph.add(woken.with_decoys(variations))
        flags = _KEYWORD * bool(trigger.keyword) + _CAPTURE * trigger.capture
        settings = flags, round(trigger.sensitivity * 100), round(trigger.cooldown * 10)
        record = struct.pack("<BBHHH", *settings, len(set(sentences.values())), root)
        records.append(record + trigger.name.encode() + b"\0")

    phrases, code = _bias_phrases(vocabulary, triggers), graph.to_bytes()
    header = struct.pack("<4s7H", _MAGIC, _VERSION, len(records), len(phrases), len(code), *roots)
    table = b"".join([header, *records, *phrases, code])
    if len(table) > limits.MAX_TABLE_BYTES:
        raise OverflowError
    return table


def compile_table(vocabulary: Sequence[str], triggers: Sequence[TriggerSettings]) -> bytes:
    """The same settings always give the same bytes. Raises ValueError with a message for people."""
    # Longer numbers take much room and matter least: the stick also refuses a number that it read otherwise.
    for variations in ([decoys.opposites, decoys.longer_numbers], [decoys.opposites]):
        with contextlib.suppress(OverflowError):
            return _compile(vocabulary, triggers, variations)
    raise ValueError(
        f"vocabulary and triggers take more than the {limits.MAX_TABLE_BYTES:,} bytes that a stick "
        "keeps for them; remove some, or give triggers their own `sticks`"
    )
