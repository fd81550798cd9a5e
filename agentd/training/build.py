"""Sets up a recipe's run: the lessons, and the network that it starts from."""

import functools
import hashlib
import itertools
import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
from rich.progress import Progress

from agentd.audio import read_audio
from agentd.audio.manifest import Clip
from agentd.errors import AgentdError
from agentd.models.bundled import load_pack
from agentd.models.reader import read_pack
from agentd.training import commands, corpus, packing, reshape, shrink, source, speaking, spelling
from agentd.training.course import Course, balance
from agentd.training.device import best_device
from agentd.training.lesson import Lesson
from agentd.training.network import Network
from agentd.training.recipe import SOURCE, Recipe
from agentd.training.run import Point, Run
from agentd.training.teacher import Teacher


@dataclass(frozen=True)
class Material:
    """The recordings that a run learns from, and text for Piper to read."""

    speech: Sequence[Sequence[Clip]]
    noises: Sequence[Clip] = ()
    rooms: Sequence[Clip] = ()
    sentences: Sequence[str] = ()


def prepare(
    recipe: Recipe, material: Material, work: Path, examine: Callable[[Network], Point], progress: Progress
) -> Run:
    device, shape = best_device(), recipe.shape
    start = None if recipe.start == SOURCE else load_pack(recipe.start)
    recorded, synthetic = _lessons(recipe, material, work, device, progress)
    tokenizer = source.load_tokenizer(work)
    source_tokens = spelling.source_tokens(tokenizer)
    torch.manual_seed(recipe.seed)
    if start is None:
        network = reshape.reshape(source.load_model(work), source_tokens)
    else:
        network = packing.from_pack(read_pack(start))

    # Stages and recordings may change between one go at a run and the next; its network may not.
    identity = recipe.model_dump_json(include={"start", "seed", "shape"}).encode()
    identity += b"" if start is None else start.data
    folder = work / f"{recipe.name}-{hashlib.sha256(identity).hexdigest()[:8]}"
    if shape and len(network.vocabulary) > shape.tokens:
        chosen = folder / "tokens.pt"
        if not chosen.exists():
            known = set(network.vocabulary)
            used = spelling.most_used(tokenizer, recorded + synthetic)
            ranked = [token for token in used if token in known]
            corpus.save([token.decode() for token in ranked[: shape.tokens - 2]], chosen)
        shrink.set_vocabulary(network, [b"", b"", *(token.encode() for token in torch.load(chosen))])

    recorded = spelling.respell(recorded, source_tokens, network.vocabulary)
    synthetic = spelling.respell(synthetic, source_tokens, network.vocabulary)
    course = Course(
        lessons=recorded + synthetic,
        chances=balance(recorded, synthetic, recipe.synthetic_share),
        noises=[read_audio(clip.audio) for clip in material.noises],
        rooms=[read_audio(clip.audio) for clip in material.rooms],
        lines=recipe.lines,
        seed=recipe.seed,
        student=network.to(device),
    )
    if shape:
        shrink.cut_down(network, shape, course.sample())
    return Run(network, course, recipe.stages, folder / "checkpoint.pt", examine)


def _lessons(
    recipe: Recipe, material: Material, work: Path, device: torch.device, progress: Progress
) -> tuple[list[Lesson], list[Lesson]]:
    """Those from recordings, and those from Piper."""
    teacher = functools.cache(lambda: Teacher(work, device))

    def label(clips: Sequence[Clip], styled: bool = False) -> list[Lesson]:
        shards, count = corpus.shards(clips, teacher, work, styled), -(-len(clips) // corpus.SHARD_CLIPS)
        return list(itertools.chain(*progress.track(shards, count, description="Labelling"))) if clips else []

    def speak(texts: Sequence[str]) -> list[Clip]:
        clips = speaking.speak(texts, recipe.seed, work)
        return list(progress.track(clips, len(texts), description="Speaking")) if texts else []

    recorded = [lesson for clips in material.speech for lesson in label(clips)]
    if not recorded:
        raise AgentdError("None of the recordings holds speech of between a third of a second and 17 s.")
    orders = list(itertools.islice(commands.sentences(random.Random(recipe.seed)), recipe.commands))
    return recorded, label(speak(orders)) + label(speak(material.sentences), styled=True)
