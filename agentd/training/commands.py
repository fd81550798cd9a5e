"""Short home commands for Piper to speak, from Home Assistant's sentence templates."""

import random
import re
from collections.abc import Iterator
from typing import Any

import home_assistant_intents
import wordfreq
from hassil import expression, intents

MOST_WORDS = 10
# Keywords are often said alone, which the recordings of sentences do not teach.
COMMON_WORDS, LONE_WORD_SHARE = 25_000, 0.35
AREAS = [
    "kitchen", "living room", "bedroom", "bathroom", "office", "hallway", "dining room", "garage", "garden",
    "basement", "attic", "porch", "nursery", "study", "lounge", "guest room", "laundry room", "patio",
    "pantry", "workshop", "hall", "balcony", "den", "playroom", "landing",
]  # fmt: skip
DEVICES = [
    "lamp", "light", "lights", "fan", "heater", "TV", "speaker", "radio", "blinds", "curtains", "door",
    "window", "lock", "thermostat", "vacuum", "kettle", "coffee maker", "dishwasher", "oven", "plug",
    "switch", "alarm", "sprinkler", "humidifier", "air conditioner", "gate", "printer",
]  # fmt: skip
KINDS = [
    "front", "back", "side", "ceiling", "desk", "floor", "main", "left", "right", "big", "small", "reading",
    "night", "outside",
]  # fmt: skip
THINGS = [
    "milk",
    "bread",
    "eggs",
    "rice",
    "coffee",
    "pasta",
    "tea",
    "butter",
    "soap",
    "batteries",
    "onions",
    "cheese",
    "laundry",
    "jazz",
    "the news",
]
# Confusing these two does harm, so they are drawn more often.
FAVOURED = ["HassTurnOn", "HassTurnOff"] * 8


def sentences(chance: random.Random) -> Iterator[str]:
    grammar = intents.Intents.from_dict(home_assistant_intents.get_intents("en"))
    names = [*sorted(grammar.intents), *FAVOURED]
    common = [word for word in wordfreq.top_n_list("en", COMMON_WORDS) if re.fullmatch("[a-z]{3,}", word)]
    while True:
        if chance.random() < LONE_WORD_SHARE:
            yield " ".join(chance.sample(common, chance.choice([1, 1, 2]))).capitalize() + "."
            continue
        data = chance.choice(grammar.intents[chance.choice(names)].data)
        rules = {**grammar.expansion_rules, **data.expansion_rules}
        words = _say(chance.choice(data.sentences).expression, grammar, rules, chance).split()
        text = " ".join(["don't"] * (words[:1] == ["turn"] and chance.random() < 0.1) + words)
        if 0 < len(words) <= MOST_WORDS and re.fullmatch(r"[\w %']+", text):
            asks = re.match(r"(what|is|are|how|which|where|do|does|can)\b", text)
            yield text[0].upper() + text[1:] + ("?" if asks else ".")


def _say(part: Any, grammar: intents.Intents, rules: dict[str, Any], chance: random.Random) -> str:
    """One reading of a template, drawn without listing them all: there are millions."""
    if isinstance(part, expression.TextChunk):
        return part.original_text
    if isinstance(part, expression.RuleReference):
        return _say(rules[part.rule_name].expression, grammar, rules, chance)
    if isinstance(part, expression.Alternative):
        return _say(chance.choice(part.items), grammar, rules, chance)
    if isinstance(part, expression.Group):
        between = " " if isinstance(part, expression.Permutation) else ""
        return between.join(_say(item, grammar, rules, chance) for item in part.items)
    values = grammar.slot_lists.get(part.list_name)
    if isinstance(values, intents.TextSlotList):
        return _say(chance.choice(values.values).text_in, grammar, rules, chance)
    if isinstance(values, intents.RangeSlotList):
        numbers = range(values.start, values.stop + 1, values.step)
        return str(chance.choice(chance.choice([numbers, numbers[:10], [n for n in numbers if n % 5 == 0]])))
    device = f"{chance.choice(['', chance.choice(KINDS), chance.choice(AREAS)])} {chance.choice(DEVICES)}"
    named = {"area": AREAS, "floor": ["upstairs", "downstairs", "first floor"], "name": [device]}
    return chance.choice(named.get(part.list_name, THINGS))
