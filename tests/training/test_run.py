import copy
import itertools

import numpy as np
import pytest

from agentd.audio import read_audio
from agentd.audio.clips import CLIPS
from agentd.errors import AgentdError
from agentd.models.compiler import make_sketch
from tests.models.tiny import tiny_model

torch = pytest.importorskip("torch", reason="needs the train extra")

from agentd.training import batches, muon, packing, shrink  # noqa: E402
from agentd.training.course import Course, balance  # noqa: E402
from agentd.training.lesson import Lesson  # noqa: E402
from agentd.training.network import END, rows_in  # noqa: E402
from agentd.training.recipe import RECIPES, Shape, Stage, load_recipe  # noqa: E402
from agentd.training.run import Run  # noqa: E402
from agentd.training.spelling import Speller  # noqa: E402


@pytest.fixture
def course():
    torch.manual_seed(0)
    student = packing.from_pack(tiny_model(width=64, heads=8))
    lessons = []
    for clip in list(CLIPS.values())[:4]:
        audio = torch.tensor(read_audio(clip.audio))
        tokens = [*Speller(student.vocabulary).spell(clip.text.encode()), END]
        lessons.append(
            Lesson.plain(audio, tokens, np.linspace(0, rows_in(len(audio)) - 1, len(tokens), dtype=int))
        )
    return Course(lessons, [], [], lines=1, seed=0, student=student)


def run(course, folder, *steps):
    stages = [Stage(steps=count, rate=0.02) for count in steps]
    return Run(course.student, course, stages, folder / "checkpoint.pt", lambda _: {})


def logits(network, batch):
    with torch.no_grad():
        memory = network.encode(batch.frames, batch.owners).view_as(batch.memory)
        return network.decode(memory, batch.tokens)[0]


def test_a_lesson_does_not_hear_the_one_packed_after_it(course):
    first, *others = course.lessons[:3]
    both = [next(batches.batches([first, other], 1, 64, np.random.default_rng(0))) for other in others]
    one, two = (logits(course.student, batch)[0] for batch in both)
    count = len(first.tokens)
    assert torch.allclose(one[:count], two[:count], atol=1e-4)
    assert not torch.allclose(one[count:], two[count:], atol=1e-2)


def test_synthetic_speech_and_a_text_that_many_recordings_say_are_heard_less():
    def lessons(tokens):
        return [Lesson.plain(torch.zeros(10), [token, END], [0, 0]) for token in tokens]

    recorded, synthetic = lessons([2] * 400 + list(range(3, 203))), lessons(range(1000))
    chances = balance(recorded, synthetic, share=0.25)
    assert [part.sum() for part in np.split(chances, [400, 600])] == pytest.approx([100, 200, 100])


def test_a_stopped_run_learns_and_ends_on_the_same_weights(course, tmp_path):
    stopped, resumed = copy.deepcopy(course), copy.deepcopy(course)
    whole = run(course, tmp_path / "whole", 6, 6)
    list(whole.steps())
    assert whole.history[1]["text"] < 0.9 * whole.history[0]["text"]

    list(itertools.islice(run(stopped, tmp_path, 6, 6).steps(), 8))
    assert [step for step, _ in run(resumed, tmp_path, 6, 6).steps()] == list(range(7, 13))
    torch.testing.assert_close(resumed.student.state_dict(), course.student.state_dict())


def test_a_stage_may_freeze_a_part_when_its_run_resumes(course, tmp_path):
    list(run(course, tmp_path, 2).steps())
    before = copy.deepcopy(course.student)
    stages = [Stage(steps=4, rate=0.02, frozen=["encoder"])]
    resumed = Run(course.student, course, stages, tmp_path / "checkpoint.pt", lambda _: {})
    assert [step for step, _ in resumed.steps()] == [3, 4]
    assert torch.equal(course.student.entry.weight, before.entry.weight)
    assert not torch.equal(course.student.head.weight, before.head.weight)


def test_rounding_with_feedback_errs_less_than_plain_rounding(course):
    network, sample = course.student, course.sample()
    for linear in shrink.linears(network.decoder):
        linear.set_bits(8)
        linear.set_bits(3)
    wanted = logits(network, sample[0])
    plain = packing.from_pack(_with(network))
    shrink.round_weights(network, ["decoder"], sample)
    errors = [(logits(rounded, sample[0]) - wanted).square().mean() for rounded in (network, plain)]
    assert errors[0] < 0.8 * errors[1]


def _with(network):
    model = tiny_model()
    model.network = packing.to_pack(network)
    return model


@torch.no_grad()
def test_a_drawn_sketch_follows_the_logits_better_than_the_signs(course):
    network, sample = copy.deepcopy(course.student), course.sample()
    shrink.draw_sketch(network, sample)
    moment = shrink.moments(network, [network.embedding], sample)[network.embedding][:-1, :-1].numpy()
    packed = packing.to_pack(network)
    rows = packed.embedding.weights() - packed.embedding.weights().mean(axis=0)
    drawn, signs = (sketch.weights() - rows for sketch in (packed.sketch, make_sketch(packed.embedding)))
    assert (drawn @ moment * drawn).sum() < 0.8 * (signs @ moment * signs).sum()


def test_narrowing_removes_the_units_that_others_stand_in_for(course):
    network, sample = course.student, course.sample()
    mlp = network.decoder[2]
    for linear in mlp.up, mlp.gate:
        for tensor in linear.weight, linear.bias, linear.scale:
            tensor.data[-32:] = tensor.data[:32]
    wanted = logits(network, sample[0])
    shrink.cut_down(network, Shape(tokens=256, sublayer_widths={2: 96}), sample)
    assert mlp.up.weight.shape == (96, 64)
    assert (logits(network, sample[0]) - wanted).square().mean() < 0.01 * wanted.var()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"drop": [7]}, "0 to 2"),
        ({"drop": [1]}, "needs sublayer 1"),
        ({"sublayer_widths": {0: 32}}, "an MLP"),
    ],
)
def test_an_impossible_shape_is_refused(course, changes, message):
    with pytest.raises(AgentdError, match=message):
        shrink.cut_down(course.student, Shape(tokens=256, **changes), course.sample())


@pytest.mark.parametrize("shape", [(32, 96), (96, 32)])
def test_muon_steps_alike_in_every_direction(shape):
    gradient = torch.randn(shape, generator=torch.manual_seed(0)) * torch.linspace(0.2, 3, shape[1])
    left, _, right = torch.linalg.svd(gradient, full_matrices=False)
    torch.testing.assert_close(muon.orthogonal(gradient), left @ right, atol=0.05, rtol=0)


def test_recipes_load_as_saved_and_a_fault_names_its_key(tmp_path):
    path, text = tmp_path / "mine.toml", (RECIPES / "en-8m.toml").read_text()
    path.write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert load_recipe(str(path)) == load_recipe("en-8m")
    assert load_recipe("en-8m").start == load_recipe("en-16m").name
    path.write_text(text.replace("encoder_bits = 3", "encoder_bits = 5"))
    with pytest.raises(AgentdError, match=r"mine\.toml: shape\.encoder_bits"):
        load_recipe(str(path))
