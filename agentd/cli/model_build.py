"""`agentd model build` and `agentd model finetune`"""

import importlib.util
import os
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from agentd.cli.options import JsonOption, print_json, print_table
from agentd.errors import AgentdError

if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator

    from rich.progress import Progress

    from agentd.audio.manifest import Clip
    from agentd.training.run import Run

LIST = "MANIFEST|FOLDER"
LEAST_CLIPS = 10
HELD_OUT_SHARE, MOST_HELD_OUT = 0.1, 300

OutOption = Annotated[Path | None, typer.Option(metavar="FILE", help="The pack to write. Default: NAME.pack")]


def build(
    recipe: Annotated[str, typer.Argument(metavar="RECIPE", help="en-16m, en-8m, or a recipe's file.")],
    speech: Annotated[
        list[Path], typer.Option(metavar=LIST, help="Speech, with or without text. Repeatable.")
    ],
    text: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Sentences for Piper to read, one on each line.")
    ] = None,
    noise: Annotated[Path | None, typer.Option(metavar=LIST, help="Backgrounds with no speech.")] = None,
    rooms: Annotated[Path | None, typer.Option(metavar=LIST, help="Impulse responses of rooms.")] = None,
    held_out: Annotated[Path | None, typer.Option(metavar=LIST, help="Speech to follow the WER on.")] = None,
    start: Annotated[
        str | None,
        typer.Option("--from", metavar="NAME|PATH", help="Go on training this pack, in the shape it has."),
    ] = None,
    detector: Annotated[
        Path | None, typer.Option(exists=True, dir_okay=False, help="The gate's detector. Default: en-16m's.")
    ] = None,
    work: Annotated[Path, typer.Option(metavar="FOLDER", help="Downloads, lessons, checkpoints.")] = Path(
        "build/training"
    ),
    out: OutOption = None,
    as_json: JsonOption = False,
) -> None:
    """Train a pack from a recipe. The same command resumes a run that was stopped."""
    _need_training()
    from agentd.audio.manifest import read_manifest
    from agentd.models.boards import find_board
    from agentd.models.bundled import load_pack
    from agentd.models.pack import Pack
    from agentd.models.writer import write_pack
    from agentd.training import build as building
    from agentd.training import results
    from agentd.training.network import Network
    from agentd.training.recipe import load_recipe
    from agentd.training.speaking import read_sentences

    plan = load_recipe(recipe)
    if start:
        plan = plan.model_copy(update={"start": start, "shape": None})
    inputs = (recipe, plan.start, *speech, text, noise, rooms, held_out, detector)
    board, out = find_board(plan.board), _writable(out or Path(f"{plan.name}.pack"), inputs)
    noises, responses = (read_manifest(path) if path else [] for path in (noise, rooms))
    tests = _with_text(held_out) if held_out else []
    sentences = read_sentences(text) if text else []
    material = building.Material([read_manifest(path) for path in speech], noises, responses, sentences)
    gate = detector.read_bytes() if detector else load_pack("en-16m").detector

    def pack(network: Network) -> bytes:
        return write_pack(results.describe(plan, network, gate))

    def examine(network: Network) -> dict[str, float]:
        return {"wer": results.score(pack(network), tests).wer} if tests else {}

    with _progress() as progress:
        run = building.prepare(plan, material, work, examine, progress)
        if misfit := Pack(pack(run.network), plan.name).misfit(board):
            raise AgentdError(f"{recipe}: {misfit}")
        for _ in _train(run, progress):
            results.plot(run.history, out.with_suffix(".png"))
    size = out.write_bytes(pack(run.network))
    summary = {"pack": str(out), "bytes": size, **examine(run.network)}
    if as_json:
        print_json(summary)
    else:
        print_table(list(summary), [list(summary.values())])


def finetune(
    recordings: Annotated[Path, typer.Argument(metavar=LIST, help="Your recordings, with their text.")],
    start: Annotated[str, typer.Option("--from", metavar="NAME|PATH", help="The pack to adapt.")] = "en-16m",
    name: Annotated[str | None, typer.Option(help="The new pack's name. Default: FROM-tuned")] = None,
    held_out: Annotated[
        Path | None, typer.Option(metavar=LIST, help="Measure on these, not on a tenth of your recordings.")
    ] = None,
    tokens: Annotated[int, typer.Option(min=0, help="Pieces of words to add, for another language.")] = 0,
    steps: Annotated[
        int | None, typer.Option(min=1, help="Default: six passes, at most 1,500 steps.")
    ] = None,
    out: OutOption = None,
    as_json: JsonOption = False,
) -> None:
    """Adapt a pack to your room, accent or words, and measure it before and after."""
    _need_training()
    import torch

    from agentd.audio.manifest import read_manifest, spread
    from agentd.models.bundled import load_pack
    from agentd.models.reader import read_pack
    from agentd.training import finetune as tuning
    from agentd.training import labels, packing, results
    from agentd.training.device import best_device

    torch.manual_seed(0)
    clips, pack = read_manifest(recordings), load_pack(start)
    model, name = read_pack(pack), name or f"{pack.name}-tuned"
    out = _writable(out or Path(f"{name}.pack"), (recordings, start, held_out))
    network = packing.from_pack(model).to(best_device())
    results.adapted(model, network, name)  # a name that no pack can have is refused now, not at the end
    with _progress() as progress, tempfile.TemporaryDirectory() as folder:
        speech = dict(
            zip(clips, tuning.read_speech(progress.track(clips, description="Reading")), strict=True)
        )
        if len(speech) < LEAST_CLIPS:
            raise AgentdError(
                f"{recordings}: has {len(speech)} recordings, and fine-tuning needs {LEAST_CLIPS}."
            )
        share = min(round(len(speech) * HELD_OUT_SHARE), MOST_HELD_OUT)
        tests = _with_text(held_out) if held_out else spread(list(speech), share)
        unseen = {clip.audio.resolve() for clip in tests}
        clips = [clip for clip in speech if clip.audio.resolve() not in unseen]
        if not clips:
            raise AgentdError(f"{held_out}: needs recordings other than those to learn from.")

        task = progress.add_task("Listening", total=len(clips) + 2 * len(tests))

        def advance(done: float) -> None:
            progress.advance(task, done)

        before = results.score(pack.data, tests, advance)
        heard = results.hear(pack.data, clips, advance)
        texts = [labels.restyle(clip.text or "", guess) for clip, guess in zip(clips, heard, strict=True)]
        audio = [speech[clip] for clip in clips]
        run = tuning.prepare(network, audio, texts, tokens, steps, Path(folder, "checkpoint.pt"), progress)
        list(_train(run, progress))
        tuned = results.adapted(model, network, name)
        out.write_bytes(tuned)
        after = results.score(tuned, tests, advance)

    rates = {
        when: {"wer": round(rate.wer, 2), "cer": round(rate.cer, 2)}
        for when, rate in (("before", before), ("after", after))
    }
    if as_json:
        print_json({"pack": str(out), "learned": len(clips), "held_out": len(tests), **rates})
    else:
        headings = (f"On {len(tests)} held-out clips", "WER, %", "CER, %")
        print_table(headings, ((when, *rate.values()) for when, rate in rates.items()))
        print(f"Wrote {out}. To use it: agentd model add {out}, then agentd model rollout {name}")


def _need_training() -> None:
    if not all(map(importlib.util.find_spec, ("torch", "transformers"))):
        raise AgentdError("Training needs the `train` extra. In agentd's folder: pip install '.[train]'")


def _with_text(path: Path) -> "list[Clip]":
    from agentd.audio.manifest import read_manifest

    if clips := [clip for clip in read_manifest(path) if clip.text is not None]:
        return clips
    raise AgentdError(f"{path}: needs recordings with text, to measure on.")


def _writable(path: Path, inputs: "Iterable[Path | str | None]") -> Path:
    """Refuses now what would fail only after the training."""
    if path.is_dir() or not (path.parent.is_dir() and os.access(path.parent, os.W_OK)):
        raise AgentdError(f"{path}: cannot be written. Give --out a file in a folder that exists.")
    if any(given and Path(given).resolve() == path.resolve() for given in inputs):
        raise AgentdError(f"{path}: is one of the inputs, and would be overwritten. Give --out another file.")
    return path


def _progress() -> "Progress":
    from rich.console import Console
    from rich.progress import Progress

    return Progress(console=Console(stderr=True))


def _train(run: "Run", progress: "Progress") -> "Iterator[None]":
    """Runs under a progress bar, and pauses whenever the history has grown."""
    task = progress.add_task("Training", total=sum(stage.steps for stage in run.stages))
    points = 0
    for step, loss in run.steps():
        progress.update(task, completed=step, description=f"Training, loss {loss:.2f}")
        if len(run.history) > points:
            points = len(run.history)
            yield
