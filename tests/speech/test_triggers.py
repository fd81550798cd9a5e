"""What fires, on readings whose odds are known. A number beside a text is how many nats it is behind."""

import pytest

from agentd.triggers.phrases import PhraseSettings

WAKE = {"name": "wake", "keyword": "computer"}
LIGHTS = {
    "name": "lights",
    "say": "turn {state} [the] {room} (light|lights)",
    "slots": {"state": ["on", "off"], "room": ["kitchen", "bedroom"]},
}
ON, OFF = "turn on the kitchen lights", "turn off the kitchen lights"


def keyword(text, **settings):
    return [{"name": "key", "keyword": text, **settings}]


def command(text, **settings):
    return [{"name": "command", "say": text, **settings}]


@pytest.mark.parametrize(
    "said", ["computer", "Computer!", "computer, what time", "what time, comp|uter", "the computer light on"]
)
def test_a_keyword_fires_once_wherever_it_is(listener, said):
    assert listener(triggers=[WAKE]).hits(said) == ["computer"]


@pytest.mark.parametrize("said", ["alexander", "dyslexalexa", "alex, a light", "alex"])
def test_a_keyword_is_a_whole_word(listener, said):
    assert listener(triggers=keyword("Alexa")).outcomes(said) == []


def test_a_longer_word_is_a_rival(listener):
    stick = listener(triggers=keyword("Alexa"))
    assert stick.hits({"alexander": 0, "alex|a": 2.5}) == []
    assert stick.hits({"alexander": 1, "alex|a": 0}) == ["alexa"]


def test_a_keyword_that_is_said_alone_gets_the_benefit_of_the_doubt(listener):
    def hits(before, guesses):
        readings = {before + guess: 0 for guess in guesses} | {before + "computer": 5}
        return listener(vocabulary=["computer"], triggers=[WAKE]).hits(readings)

    unsure = [f"{a}{b}mmuter" for a in "abdefg" for b in "aeiou"]
    assert hits("", unsure) == ["computer"]
    assert hits("", ["commuter"]) == hits("the light ", unsure) == []


@pytest.mark.parametrize(("typed", "said"), [("sunflower", "sun flower"), ("sun flower", "sunflower")])
def test_a_compound_keyword_fires_split_or_joined(listener, typed, said):
    assert listener(triggers=keyword(typed)).hits(f"the {said}.") == [typed]


def test_a_keyword_fires_though_the_text_spells_it_otherwise(listener):
    assert listener(triggers=keyword("Mycroft")).hits({"my craft": 0, "mycroft": 2.5}) == ["mycroft"]


@pytest.mark.parametrize(("heard", "hits"), [("commuter", ["computer"]), ("kitchen", [])])
def test_a_keyword_that_starts_a_sentence_has_to_be_like_the_word_that_was_read(listener, heard, hits):
    readings = {f"{heard} what time is the light on": 0, "computer what time is the light on": 2.6}
    assert listener(triggers=[WAKE]).hits(readings) == hits


def test_sensitivity_moves_the_threshold(listener):
    outcomes = [
        listener(triggers=keyword("computer", sensitivity=level / 20)).outcomes(
            {"commuter": 0, "computer": 4}
        )
        for level in range(21)
    ]
    assert list(dict.fromkeys(found[0][0] if found else None for found in outcomes)) == [
        None,
        "near_miss",
        "hit",
    ]


def test_of_two_close_keywords_neither_fires(listener):
    stick = listener(triggers=[{"name": name, "keyword": name} for name in ("marvin", "martin")])
    assert stick.outcomes({"marvin": 0, "martin": 0.3}) == [("unclear", "marvin")]
    assert stick.outcomes({"marvin": 0, "martin": 3}) == [("hit", "marvin")]


def test_a_trigger_rests_for_its_cooldown(listener):
    stick = listener(triggers=[WAKE | {"cooldown": 3}, LIGHTS])
    assert [bool(stick.hits("computer")) for _ in range(3)] == [True, False, True]
    assert stick.hits(ON) == [ON]


@pytest.mark.parametrize(
    ("said", "text"),
    [("Turn on the kitchen lights.", ON), ("turn off, bed room light", "turn off bedroom light")],
)
def test_a_command_is_reported_as_it_was_configured(listener, said, text):
    assert listener(triggers=[LIGHTS]).hits(said) == [text]


def test_a_command_fires_though_the_text_has_it_wrong(listener):
    assert listener(triggers=[LIGHTS]).hits({"turn on the kitten likes": 0, ON: 4}) == [ON]


@pytest.mark.parametrize(
    "readings",
    [
        {f"dont {ON}": 0, ON: 0.2},
        {f"do not {ON}": 0, ON: 0.2},
        {f"{ON} later": 0, ON: 4},
        {f"did you {ON}": 0, ON: 4},
        {"turn on the bathroom lights": 0, "turn on the bedroom lights": 4},
        {"turn on the kitchen": 0},
        {"turn on the bathroom lights": 0, "turn on the bedroom lights": 0.5},
        {"what time": 0, ON: 14},
        {"alexander sunflower": 0, ON: 4},
    ],
    ids=lambda readings: next(iter(readings)),
)
def test_another_sentence_fires_nothing(listener, readings):
    assert listener(triggers=[LIGHTS]).hits(readings) == []


def test_a_keyword_is_not_also_taken_for_part_of_a_command(listener):
    readings = {"turn on the computer": 0, ON: 4}
    assert listener(triggers=[LIGHTS]).hits(readings) == [ON]
    assert listener(triggers=[LIGHTS, WAKE]).hits(readings) == ["computer"]


def test_a_word_in_a_halting_sentence_is_no_command(listener):
    stick = listener(triggers=command("next", cooldown=0))
    stick.hear("what time is the")
    assert [stick.hits("next") for _ in range(2)] == [[], ["next"]]


def test_a_click_is_no_command_of_one_word(listener):
    stick = listener(triggers=command("next", cooldown=0))
    assert stick.hits({"": 0, "next": 1.5}) == []
    assert stick.hits({"text": 0, "next": 1.5}) == ["next"]


def test_a_click_is_no_keyword(listener):
    guesses = {f"{a}{b}": 0.5 for a in "abdefg" for b in "aeiou"} | {"computer": 3}
    assert listener(triggers=[WAKE]).hits({"": 0} | guesses) == []
    assert listener(triggers=[WAKE]).hits({"commuter": 0} | guesses) == ["computer"]


def test_inside_a_sentence_a_keyword_has_to_be_more_than_one_guess_of_many(listener):
    guesses = ["computer", "light", "kitchen", "fan", "bedroom", "time", "alex", "next"]
    assert listener(triggers=[WAKE]).hits({f"what the {guess}": 0 for guess in guesses}) == []
    assert listener(triggers=[WAKE]).hits({f"what the {guess}": 0 for guess in guesses[:2]}) == ["computer"]


def test_a_command_in_one_breath_with_its_keyword_has_slots_and_a_message(listener):
    stick = listener(triggers=[WAKE, LIGHTS | {"after": "wake", "publish": {"topic": "{room}/{state}"}}])
    _, text = stick.hits(f"computer, {ON}")
    assert stick.settings.trigger("lights").message(text, "hall").topic == "kitchen/on"


def test_a_command_is_not_also_captured(listener):
    stick = listener(triggers=[WAKE | {"capture": True}, LIGHTS])
    stick.hear("computer")
    assert stick.outcomes(ON) == [("hit", ON)]
    assert stick.outcomes("the light") == []


def test_a_negation_holds_over_a_hesitation(listener):
    stick = listener(triggers=[LIGHTS])
    stick.hear("dont")
    assert stick.hits(ON) == []
    assert stick.hits(ON) == [ON]


def test_a_negation_holds_though_it_is_too_doubtful_for_the_transcript(listener):
    stick = listener(triggers=[LIGHTS])
    guesses = ["time", "what", "sun", "bed", "bath", "office", "alex", "flower"]
    assert stick.text({"dont": 0} | dict.fromkeys(guesses, 0.3)) == ""
    assert stick.hits(ON) == []


def test_a_command_may_itself_have_a_negation(listener):
    assert listener(triggers=command("do not disturb")).hits("do not disturb") == ["do not disturb"]


@pytest.mark.parametrize("behind", [False, True])
def test_close_opposites_are_unclear(listener, behind):
    stick = listener(triggers=[LIGHTS])
    stick.recogniser.set_behind(behind)
    spellings = {ON: 0, ON.capitalize(): 0, ON.title(): 0.1, ON.replace("on", "on,"): 0.1}
    assert [outcome for outcome, _ in stick.outcomes(spellings | {OFF: 0.7})] == ["unclear"]
    assert stick.outcomes({ON: 4, OFF: 0}) == [("hit", OFF)]


def test_many_wordings_of_one_meaning_do_not_crowd_out_a_rival(listener):
    firsts = ["turn", "the", "kitchen", "bedroom", "light", "what", "time", "computer", "lights"]
    stick = listener(triggers=[*command([f"{first} on" for first in firsts]), {"name": "off", "say": "off"}])
    readings = {f"{first} on": 0 for first in firsts} | {"off": 0.4}
    assert [outcome for outcome, _ in stick.outcomes(readings)] == ["unclear"]


def test_close_wordings_of_one_meaning_fire(listener):
    assert listener(triggers=[LIGHTS]).hits({ON: 0, "turn on kitchen light": 0.1}) == [ON]


@pytest.mark.parametrize(
    ("wanted", "said"), [(ON, OFF), ("lock it", "unlock it"), ("dim to 15", "dim to 50")]
)
def test_an_opposite_that_is_not_configured_fires_nothing(listener, wanted, said):
    assert listener(triggers=command(wanted)).hits({said: 0, wanted: 0.2}) == []


@pytest.mark.parametrize(
    ("said", "level"), [("25%", 25), ("twenty-five percent", 25), ("2.5%", None), ("-5%", None)]
)
def test_a_number_is_heard_in_digits_or_words(listener, said, level):
    stick = listener(triggers=command("dim to {0..100:level} percent"))
    slots = [stick.settings.triggers[0].slots_of(text) for text in stick.hits(f"dim to {said}")]
    assert slots == ([{"level": level}] if level else [])


@pytest.mark.parametrize(
    ("said", "nearest"), [("32", "30"), ("thirty eight", "thirty"), ("thirty to", "thirty")]
)
def test_a_number_between_the_steps_does_not_fire_its_neighbour(listener, said, nearest):
    stick = listener(triggers=command("set the light to {0..100,5:level} percent"))
    said, nearest = (f"set the light to {number} percent" for number in (said, nearest))
    assert stick.hits({said: 0, nearest: 1}) == []
    assert stick.hits({said: 4, nearest: 0}) == [nearest]


def test_a_clear_command_does_not_make_up_for_its_keyword(listener):
    readings = {f"commuter, {ON}": 0, f"computer, {ON}": 3.5}
    assert listener(triggers=[WAKE, LIGHTS | {"after": "wake"}]).hits(readings) == []
    optional = command(f"[computer] {ON}")
    others = {"name": "other", "say": "what time", "after": "wake"}
    assert listener(triggers=[WAKE, others, *optional]).hits(readings) == [f"computer {ON}"]


def test_a_command_after_a_keyword_needs_it_just_before(listener):
    stick = listener(triggers=[WAKE, LIGHTS | {"after": "wake"}])
    assert stick.hits(ON) == []
    assert stick.hits(f"computer, {ON}") == ["computer", f"computer {ON}"]
    assert stick.hits(OFF) == []
    stick.hear("computer", pause=3)
    assert stick.hits(OFF) == [OFF]
    stick.hear("computer", pause=6)
    assert stick.hits(OFF) == []


def test_a_capture_takes_one_utterance_and_nothing_before_the_keyword(listener):
    stick = listener(triggers=[WAKE | {"capture": True}])
    assert stick.outcomes("the office. computer, what time?") == [
        ("hit", "computer"),
        ("capture", "what time?"),
    ]
    assert stick.outcomes("the light") == []
    assert stick.outcomes("computer.", pause=3) == [("hit", "computer")]
    assert stick.outcomes("what time?") == [("capture", "what time?")]
    assert stick.outcomes("the light") == []
    stick.hear("computer", pause=6)
    assert stick.outcomes("the light") == []


def test_a_capture_may_hold_another_keyword(listener):
    assistant = {"name": "assistant", "keyword": "sunflower", "capture": True}
    stick = listener(triggers=[assistant, WAKE, LIGHTS | {"after": "wake"}])
    assert stick.outcomes("sunflower, what computer time")[-1] == ("capture", "what computer time")


def test_muting_forgets_the_keyword(listener):
    stick = listener(triggers=[WAKE | {"capture": True}])
    stick.hear("computer")
    stick.recogniser.skip(160)
    stick.wait(0.5)
    assert stick.outcomes("the light") == []


def test_new_phrases_apply_at_once(listener):
    stick = listener(triggers=[WAKE])
    stick.recogniser.set_phrases(PhraseSettings(triggers=[LIGHTS]).table())
    assert stick.hits("computer") + stick.hits(ON) == [ON]


@pytest.mark.parametrize(
    ("wanted", "other", "alike"),
    [("close it", "open it", "closed it"), ("is it open", "is it closed", "is it opened")],
)
def test_another_commands_opposite_does_not_rival_the_command_that_it_sounds_like(
    listener, wanted, other, alike
):
    stick = listener(triggers=[*command(wanted), {"name": "other", "say": other}])
    assert stick.hits({wanted: 0, alike: 0.5}) == [wanted]


def test_other_spellings_of_a_command_cost_no_further_passes(listener):
    def passes(readings):
        stick = listener(triggers=command("open the blinds"))
        assert stick.hits(readings) == ["open the blinds"]
        return stick.recogniser.status.passes

    assert passes({"open the blinds": 0, "open the b|l|i|n|d|s": 2}) == passes({"open the blinds": 0})


def test_a_table_with_no_room_for_longer_numbers_still_works(listener):
    rooms = ["kitchen", *(f"{first}{second}" for first in "abcdefg" for second in "abcdefghij")]
    stick = listener(triggers=command("dim {room} to {0..100:level}", slots={"room": rooms}))
    assert stick.hits("dim kitchen to thirty") == ["dim kitchen to thirty"]
