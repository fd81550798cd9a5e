"""`model build` and `model finetune`, as a user runs them."""

import itertools
import json
import random

import numpy as np
import pytest
import soundfile

from agentd.audio import SAMPLE_RATE, read_audio
from agentd.audio.clips import CLIPS
from agentd.errors import AgentdError
from agentd.models.bundled import load_pack
from tests.support import run_agentd

RECIPE = """
name = "mine"
description = "One step from the source model"
board = "devkitc-n16r8"
lines = 1
shape = { tokens = 2048, drop = [1] }
stages = [{ steps = 1, rate = 0.0001, memory_weight = 1 }]
"""


def manifest(path, lines):
    path.write_text("".join(json.dumps({"audio": str(audio), "text": text}) + "\n" for audio, text in lines))
    return path


def succeed(*arguments):
    result = run_agentd(*arguments, "--json")
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


@pytest.mark.timeout(600)
def test_a_recipe_turns_the_source_model_into_a_pack(tmp_path):
    speech = manifest(tmp_path / "speech.jsonl", [(clip.audio, None) for clip in CLIPS.values()])
    held = manifest(tmp_path / "held.jsonl", [(clip.audio, clip.text) for clip in CLIPS.values()])
    (tmp_path / "mine.toml").write_text(RECIPE)
    out = tmp_path / "mine.pack"
    options = ("--speech", speech, "--held-out", held, "--work", tmp_path / "work", "--out", out)

    summary = succeed("model", "build", tmp_path / "mine.toml", *options)

    pack = load_pack(out)
    assert (pack.name, pack.size) == ("mine", summary["bytes"])
    assert {b" kitchen", b" garden"} <= set(pack.tokens)
    assert "Moonshine" in pack.credit
    assert pack.detector == load_pack("en-16m").detector
    assert out.with_suffix(".png").read_bytes().startswith(b"\x89PNG")
    assert summary["wer"] == pytest.approx(succeed("model", "eval", held, "--model", out)["wer"], abs=0.01)


@pytest.mark.timeout(600)
def test_fine_tuning_teaches_a_word_with_a_new_character(tmp_path):
    spoken, lines = read_audio(CLIPS["lights-off"].audio), []
    for take in range(10):
        soundfile.write(path := tmp_path / f"{take}.wav", np.pad(spoken, (take * 300, 0)), SAMPLE_RATE)
        lines.append((path, "Turn off the küche lights."))
    out, takes = tmp_path / "tuned.pack", manifest(tmp_path / "takes.jsonl", lines)

    report = succeed("model", "finetune", takes, "--from", "en-8m", "--steps", 12, "--out", out)

    assert (report["learned"], report["held_out"]) == (9, 1)
    assert report["after"]["cer"] < report["before"]["cer"]
    assert "küche" in succeed("transcribe", CLIPS["lights-off"].audio, "--model", out)["text"]
    assert load_pack(out).name == "en-8m-tuned"


def test_fine_tuning_lists_every_recording_that_it_cannot_use(tmp_path):
    speech = read_audio(CLIPS["meeting"].audio)
    soundfile.write(tmp_path / "long.wav", np.tile(speech, 8), SAMPLE_RATE)
    soundfile.write(tmp_path / "silent.wav", speech * 0, SAMPLE_RATE)
    (tmp_path / "notes.wav").write_text("not audio")
    lines = [("long.wav", "a"), ("silent.wav", "a"), ("notes.wav", "a"), (CLIPS["meeting"].audio, None)]

    result = run_agentd("model", "finetune", manifest(tmp_path / "bad.jsonl", lines), cwd=tmp_path)

    assert result.returncode == 1
    for problem in "long.wav: has over 17 s", "silent.wav: is silent", "notes.wav: ", 'flac: has no "text"':
        assert problem in result.stderr
    assert not list(tmp_path.glob("*.pack"))


def test_a_build_neither_overwrites_an_input_nor_measures_on_recordings_without_text(tmp_path):
    speech = manifest(tmp_path / "speech.jsonl", [(CLIPS["meeting"].audio, None)])
    for option, message in ("--out", "is one of the inputs"), ("--held-out", "needs recordings with text"):
        result = run_agentd("model", "build", "en-8m", "--speech", speech, option, speech.name, cwd=tmp_path)
        assert result.returncode == 1
        assert message in result.stderr


def test_sentences_are_read_as_saved_and_a_paragraph_is_refused(tmp_path):
    from agentd.training.speaking import read_sentences

    path = tmp_path / "sentences.txt"
    path.write_text("Open the  café.\n\n* * *\n Close it. \n", encoding="utf-8-sig", newline="\r\n")
    assert read_sentences(path) == ["Open the café.", "Close it."]
    path.write_text("Fine.\n" + "word " * 41)
    with pytest.raises(AgentdError, match=r"sentences\.txt:2: has over 40 words"):
        read_sentences(path)


def test_commands_to_learn_from_are_varied_and_seeded():
    from agentd.training.commands import sentences

    first, again = (list(itertools.islice(sentences(random.Random(1)), 200)) for _ in range(2))
    assert first == again
    assert len(set(first)) > 170
    assert all(any(word in text.split() for text in first) for word in ("on", "off"))
