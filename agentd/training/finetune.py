"""Adapts a pack's network to a user's own recordings. It needs no source model."""

from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import torch
from rich.progress import Progress
from tokenizers import Tokenizer, models, pre_tokenizers, trainers

from agentd.audio import AudioError, read_audio
from agentd.audio.manifest import Clip, ManifestError
from agentd.training import batches, corpus, labels, network, shrink
from agentd.training.course import Course
from agentd.training.layers import AHEAD, BEHIND
from agentd.training.lesson import LONGEST_SECONDS, RATE, Lesson
from agentd.training.network import END, START, Network, Tokens
from agentd.training.recipe import Stage
from agentd.training.run import Run
from agentd.training.spelling import Speller

LINES = 2
# The learning rate falls with the root of the steps, so that short and long runs move about as far.
ONE_STEP_RATE, MOST_RATE = 0.15, 0.03
PASSES, LEAST_STEPS, MOST_STEPS = 6, 40, 1500
ALIGNMENT_ROUNDS = 3
LEAST_USES = 5  # of a piece of a word, before it can become a token


def read_speech(clips: Iterable[Clip]) -> list[np.ndarray]:
    """Each clip's trimmed audio. Refuses with every clip that cannot be learned from."""
    speech, problems = [], []
    for clip in clips:
        try:
            audio = read_audio(clip.audio)
        except AudioError as error:
            problems.append(str(error))
            continue
        speech.append(corpus.trim(audio) if clip.text else audio[: LONGEST_SECONDS * RATE // 2])
        if clip.text is None:
            problems.append(f'{clip.audio}: has no "text". Give what is said, or "" if nobody speaks.')
        elif len(speech[-1]) > LONGEST_SECONDS * RATE:
            problems.append(f"{clip.audio}: has over {LONGEST_SECONDS} s of speech. Split it into sentences.")
        elif len(speech[-1]) < RATE // 5:
            problems.append(f"{clip.audio}: is silent or too short. Remove its line.")
    if problems:
        raise ManifestError(problems)
    return speech


def widen_vocabulary(vocabulary: Sequence[bytes], texts: Sequence[str], pieces: int) -> list[bytes]:
    """Adds the texts' unknown characters, and up to `pieces` common pieces of their words.

    They replace the last tokens that the texts do not need, which are English's rarest, so the pack
    keeps its size.
    """
    learner = Tokenizer(models.BPE())
    learner.pre_tokenizer = pre_tokenizers.Metaspace(replacement="▁")
    learner.train_from_iterator(texts, trainers.BpeTrainer(min_frequency=LEAST_USES, show_progress=False))
    learned = [piece for piece, _ in sorted(learner.get_vocab().items(), key=lambda item: item[1])]
    known, speller = set(vocabulary), Speller(vocabulary)
    unknown = [
        piece for piece in (piece.replace("▁", " ") for piece in learned) if piece.encode() not in known
    ]
    added = [piece for piece in unknown if len(piece) == 1]
    added += [piece for piece in unknown if len(piece) > 1][:pieces]

    needed = Counter(
        token for text in texts for word in text.split() for token in speller.spell(f" {word}".encode())
    )
    spare = [
        index for index, token in enumerate(vocabulary) if len(token.decode()) > 1 and index not in needed
    ]
    if len(added) > len(spare):
        raise ManifestError(
            [f"The texts need {len(added)} new tokens, and the pack has room for {len(spare)}."]
        )
    widened = list(vocabulary)
    for piece in added:
        widened[spare.pop()] = piece.encode()
    return widened


@torch.no_grad()
def place(model: Network, audio: np.ndarray, tokens: Sequence[int]) -> list[int]:
    """The row where each token is spoken: spread evenly at first, then where the network looks."""
    device = model.head.weight.device
    frames, exists = network.listen(audio.astype(np.float32) / 32768)
    rows, order = network.rows_in(len(audio)), torch.arange(len(tokens))
    memory = model.encode(frames.to(device), exists.long().to(device)).flatten(0, 1)[None]
    positions = (order + 1) * (rows - 1) // len(tokens)
    for _ in range(ALIGNMENT_ROUNDS):
        anchors = torch.cat([order[:1], positions[:-1]])
        given = torch.tensor([START, *tokens[:-1]]), order, anchors, order * 0, order * 0 + rows
        *_, (_, scores) = model.decoder_stages(memory, Tokens(*(part[None].to(device) for part in given)))
        window = (anchors[:, None] + torch.arange(-BEHIND, AHEAD)).clamp(0, rows - 1)
        assert scores is not None
        positions = labels.align(
            torch.zeros(len(tokens), rows).scatter_add(1, window, scores[0].softmax(-1).cpu())
        )
    return list(positions.tolist())


def prepare(
    model: Network,
    speech: Sequence[np.ndarray],
    texts: Sequence[str],
    pieces: int,
    steps: int | None,
    checkpoint: Path,
    progress: Progress,
) -> Run:
    vocabulary = widen_vocabulary(model.vocabulary, texts, pieces)
    if vocabulary != model.vocabulary:
        shrink.set_vocabulary(model, vocabulary)
    speller, lessons = Speller(vocabulary), []
    with shrink.fixed(model):
        for audio, text in progress.track(list(zip(speech, texts, strict=True)), description="Aligning"):
            tokens = [token for word in text.split() for token in speller.spell(f" {word}".encode())] + [END]
            lessons.append(Lesson.plain(torch.tensor(audio), tokens, place(model, audio, tokens)))

    chunks = sum(network.chunks_in(len(audio)) for audio in speech)
    steps = steps or min(max(PASSES * chunks // (LINES * batches.LINE_CHUNKS), LEAST_STEPS), MOST_STEPS)
    stage = Stage(
        steps=steps,
        rate=min(ONE_STEP_RATE / steps**0.5, MOST_RATE),
        decoder_share=0.6,
        rounded=["encoder", "decoder"],
    )
    return Run(model, Course(lessons, [], [], LINES, 0, model), [stage], checkpoint, lambda _: {})
