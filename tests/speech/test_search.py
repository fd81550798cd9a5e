"""The search and the vocabulary, on readings whose odds are known."""

import pytest

from agentd.speech.events import Utterance
from tests.speech.scripted import row_after


def test_the_likeliest_text_wins_though_its_first_word_does_not(listener):
    readings = {"the office": 0, "a bed": 0.4, "a bath": 0.4, "a room": 0.4}
    assert listener().text(readings) == "the office"


def test_a_stick_that_is_behind_follows_one_reading(listener):
    readings = {"the office light": 0, "a bath room": 0.4}
    lanes = []
    for behind in False, True:
        stick = listener()
        stick.recogniser.set_behind(behind)
        assert stick.text(readings) == "the office light"
        lanes.append(stick.recogniser.status.lanes)
    assert lanes[1] < lanes[0]


@pytest.mark.parametrize("other", ["The", "the,", "a"])
def test_readings_that_meet_again_share_a_lane(listener, other):
    rest = " kitchen light" * 6
    alone, forked = listener(), listener()
    alone.hear("the" + rest)
    forked.place = lambda path: row_after(path[-1:]) + 10 * sum(token > 96 for token in path[1:])
    alone.place = forked.place
    assert forked.text({"the" + rest: 0, other + rest: 0.5}) == "the" + rest
    assert forked.recogniser.status.lanes <= alone.recogniser.status.lanes + 8


def test_an_early_end_does_not_lose_the_rest(listener):
    said = "what time the kitchen office lights"
    assert listener().text({"what time": 0, said: 0.5}) == said


def test_a_loop_is_stopped(listener):
    stick = listener()
    stick.place = lambda path: row_after(path[:3])
    assert len(stick.text("turn the light" + " on off" * 50, seconds=2).split()) <= 8
    assert stick.recogniser.status.passes < 60


def test_words_that_are_really_repeated_stay(listener):
    said = "on off" + " on off" * 8
    assert listener().text(said) == said


def test_a_doubtful_reading_is_taken_for_noise(listener):
    assert listener().text({f"{a}{b}": 0 for a in "abcd" for b in "efgh"}) == ""


def test_words_have_times_in_order_and_their_own_confidence(listener):
    (final,) = (
        e for e in listener().hear({"turn on, lights.": 0, "turn off": 1}) if isinstance(e, Utterance)
    )
    assert [word.word for word in final.words] == ["turn", "on,", "lights."]
    times = [time for word in final.words for time in (word.start, word.end)]
    assert times == sorted(times)
    assert (final.start, final.end) == (times[0], times[-1])
    assert [word.confidence for word in final.words] == pytest.approx([1, 0.73, 1], abs=0.02)


@pytest.mark.parametrize("split", ["ecobee", "ecob|e|e", "Ecobee", "ECOBEE"])
def test_a_phrase_is_favoured_however_it_is_split_and_written_as_typed(listener, split):
    readings = {"the echo bee": 0, f"the {split}": 1.2}
    assert listener().text(readings) == "the echo bee"
    assert listener(vocabulary=["EcoBee"]).text(readings) == "the EcoBee"


def test_a_phrase_that_was_not_said_is_not_forced(listener):
    assert listener(vocabulary=["EcoBee"]).text({"the office": 0, "the ecobee": 14}) == "the office"


def test_a_triggers_words_are_favoured_only_in_a_near_tie(listener):
    stick = listener(triggers=[{"name": "a", "say": "cancel timer"}])
    assert stick.text({"what time": 0, "what timer": 0.5}) == "what timer"
    assert stick.text({"what time": 0, "what timer": 2}) == "what time"


def test_part_of_a_word_earns_nothing(listener):
    assert listener(vocabulary=["Alexa"]).text({"the office": 0, "the alexander": 1}) == "the office"


def test_abandoned_matches_do_not_push_out_the_right_reading(listener):
    names = [f"{letter}itchenette" for letter in "bcdfgh"]
    readings = {"the sun light on the office light": 0} | {f"the {name[:-1]}x": 1.2 for name in names}
    assert listener(vocabulary=names).text(readings) == "the sun light on the office light"


def test_abandoned_matches_do_not_push_out_a_reading_that_starts_behind(listener):
    starts = ["kitchen", "computer", "lights", "flower"]
    readings = {"the office light": 0} | {f"the sun {word}": 0.4 for word in ("bed", "bath", "room")}
    readings |= {f"the {start}x": 0.6 for start in starts}
    assert listener(vocabulary=[f"{start}y" for start in starts]).text(readings) == "the office light"


def test_a_long_phrase_is_not_forced_by_its_length(listener):
    stick = listener(vocabulary=["intensification"])
    assert stick.text({"the intensified": 0, "the intensification": 5}) == "the intensification"
    assert stick.text({"the intensified": 0, "the intensification": 8}) == "the intensified"


def test_an_everyday_word_keeps_its_own_case(listener):
    assert listener(vocabulary=["Sun"]).text("the sun") == "the sun"
