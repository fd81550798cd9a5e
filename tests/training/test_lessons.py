import numpy as np
import pytest

torch = pytest.importorskip("torch", reason="needs the train extra")

from agentd.training import labels, spelling  # noqa: E402
from agentd.training.lesson import ROW_SAMPLES, Lesson  # noqa: E402
from agentd.training.network import END, rows_in  # noqa: E402
from agentd.training.spoil import Spoiler  # noqa: E402

VOCABULARY = [b"", b"", b" One", b" one", b" two", b" Two", b" three", b",", b".", b" tw", b"o"]


@pytest.mark.parametrize(
    ("reference", "heard", "label"),
    [
        ("MISTER SMITH HAS TWENTY CATS", "Mr. Smith has 20 cats.", "Mr. Smith has 20 cats."),
        ("TURN OFF THE LIGHT", "Turn on the light.", "Turn off the light."),
        ("I THINK I SAW ANNA", "I think saw Hannah!", "I think I saw Anna!"),
        ("yes", "Yes, yes, yes", "Yes,"),
        ("", "Thank you.", ""),
    ],
)
def test_a_label_has_the_reference_s_words_in_the_teacher_s_style(reference, heard, label):
    assert labels.restyle(reference, heard) == label


def test_tokens_are_placed_in_order_even_where_attention_jumps_back():
    attention = torch.zeros(3, 10)
    attention[0, 4] = attention[2, 8] = 1
    attention[1, 1], attention[1, 6] = 0.7, 0.3
    assert labels.align(attention).tolist() == [4, 6, 8]


def test_text_is_spelt_with_the_fewest_tokens():
    speller = spelling.Speller(VOCABULARY)
    assert speller.spell(b" one two.") == [3, 4, 8]
    assert speller.spell(b" four") == []


def test_a_token_that_the_pack_lacks_is_spelt_in_pieces_at_its_place():
    source = [b"", b"", b"", b" two", b".", b"?"]
    lessons = [Lesson.plain(torch.zeros(9), [3, mark, 2], [5, 7, 9]) for mark in (4, 5)]
    (lesson,) = spelling.respell(lessons, source, [b"", b"", b" tw", b"o", b"."])
    assert lesson.tokens.tolist() == [2, 3, 4, END]
    assert lesson.positions.tolist() == [5, 5, 7, 9]


def test_a_spoiled_lesson_keeps_each_word_with_its_sound():
    pitches = {2: 400, 3: 400, 4: 1000, 5: 1000, 6: 2400}
    time, pause = np.arange(14 * ROW_SAMPLES) / 16000, np.zeros(8 * ROW_SAMPLES)
    tones = [8000 * np.sin(2 * np.pi * pitches[token] * time) for token in (2, 4, 6)]
    audio = torch.tensor(np.concatenate([tones[0], pause, tones[1], pause, tones[2]])).short()
    clean = Lesson.plain(audio, [2, 7, 4, 6, 8, END], [7, 20, 29, 51, 56, 57])
    spoiler = Spoiler(np.random.default_rng(0), [], [], spelling.openers(VOCABULARY))

    texts = set()
    for _ in range(300):
        lesson = spoiler(clean)
        texts.add(b"".join(VOCABULARY[token] for token in lesson.tokens))
        assert lesson.positions.max() < rows_in(len(lesson.audio))
        for token, row in zip(lesson.tokens.tolist(), lesson.positions.tolist(), strict=True):
            if token in pitches:
                sound = lesson.audio[row * ROW_SAMPLES :][:ROW_SAMPLES].numpy()
                power, hertz = np.abs(np.fft.rfft(sound)) ** 2, np.fft.rfftfreq(len(sound), 1 / 16000)
                assert power[abs(hertz / pitches[token] - 1) < 0.2].sum() > 0.02 * power.sum()
    assert texts == {b" One, two three.", b" One, two", b" One,", b" Two", b" three."}


def test_a_long_recording_where_nobody_speaks_stays_without_text():
    noise = Lesson.plain(torch.randn(48_000, generator=torch.manual_seed(0)), [END], [0])
    spoiler = Spoiler(np.random.default_rng(0), [], [], spelling.openers(VOCABULARY))
    assert all(spoiler(noise).tokens.tolist() == [END] for _ in range(30))
