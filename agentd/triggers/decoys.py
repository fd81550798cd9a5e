"""What people say that sounds like a command and means something else.

With only "turn on the fan" configured, "turn off the fan" is close enough to fire it. So a stick
also listens for each command's opposites, and fires only what clearly beats them.
"""

from collections.abc import Iterator

_PAIRS = (
    "on/off up/down in/out open/close open/shut lock/unlock arm/disarm mute/unmute pause/unpause "
    "start/stop enable/disable activate/deactivate increase/decrease raise/lower connect/disconnect "
    "dock/undock block/unblock next/previous brighter/dimmer warmer/cooler louder/quieter "
    "upstairs/downstairs inside/outside indoor/outdoor left/right minimum/maximum "
    "opened/closed open/closed locked/unlocked "
    "thirteen/thirty fourteen/forty fifteen/fifty sixteen/sixty seventeen/seventy eighteen/eighty "
    "nineteen/ninety 13/30 14/40 15/50 16/60 17/70 18/80 19/90"
)
_OPPOSITES: dict[str, list[str]] = {}
for _first, _second in (pair.split("/") for pair in _PAIRS.split()):
    _OPPOSITES.setdefault(_first, []).append(_second)
    _OPPOSITES.setdefault(_second, []).append(_first)

_TENS = ("twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety")
_TWO = ("two", "to")
"""After a ten, the one unit that is short enough to be missed, or written as another word."""

_STEMS = {"opened": "open", "closed": "close"}

_FAMILIES = (
    "dont not never didnt doesnt wont cant cannot shouldnt mustnt",
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen "
    "seventeen eighteen nineteen twenty thirty forty fifty sixty seventy eighty ninety hundred",
    "kitchen bedroom bathroom office hallway garage garden basement attic porch nursery study lounge "
    "living dining guest laundry patio balcony",
    "front back side",
    "first second third ground",
    "door window gate blinds curtains lights fan heater heating oven alarm",
    "red green blue white yellow orange purple pink grey",
    "seconds minutes hours days",
    "today tomorrow tonight yesterday",
)
WATCHED = {word: family for family, words in enumerate(_FAMILIES) for word in words.split()}
"""Words by family. Family 0 negates a command; in the others, one word for another makes another command."""


def plain(sentence: str) -> str:
    """The same for sentences that differ only in an ending that is hard to hear, and means nothing else."""
    return " ".join(_STEMS.get(word, word) for word in sentence.split())


def opposites(sentence: str) -> Iterator[str]:
    """The folded sentence with one word at a time turned into its opposite."""
    words = sentence.split()
    for index, word in enumerate(words):
        for other in _OPPOSITES.get(word, ()):
            yield " ".join([*words[:index], other, *words[index + 1 :]])


def longer_numbers(sentence: str) -> Iterator[str]:
    """The folded sentence with one ten at a time carried on, as "thirty" is in "thirty two"."""
    words = sentence.split()
    for index, (word, following) in enumerate(zip(words, [*words[1:], ""], strict=True), 1):
        if word in _TENS and WATCHED.get(following) != WATCHED[word]:
            yield from (" ".join([*words[:index], two, *words[index:]]) for two in _TWO)
