"""The configuration of one training run."""

import tomllib
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, PositiveInt, ValidationError

from agentd.errors import AgentdError

RECIPES = Path(__file__).parent / "recipes"
SOURCE = "source"

Bits = Literal[2, 3, 4, 8]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class Shape(Section):
    """How the starting network is cut down. Sublayers are numbered from 0 in its decoder."""

    tokens: int = Field(ge=256, multiple_of=16)
    drop: list[int] = []
    encoder_bits: Bits = 4
    decoder_bits: Bits = 4
    embedding_bits: Literal[3, 4, 8] = 4
    stem_bits: Literal[4, 8] = 8
    sublayer_bits: dict[int, Bits] = {}
    sublayer_widths: dict[int, PositiveInt] = {}
    left_chunks: list[PositiveInt] = []
    precise_stem: bool = True


class Stage(Section):
    """A stretch of training whose learning rate rises briefly, then falls in a line."""

    steps: int = Field(ge=0)
    rate: float = Field(gt=0)
    final_rate: float = Field(default=0, ge=0)
    decoder_share: float = Field(default=1, gt=0)
    rounded: list[Literal["encoder", "decoder"]] = []
    frozen: list[Literal["encoder", "embedding"]] = []
    memory_weight: float = Field(default=0, ge=0)


class Recipe(Section):
    name: str
    description: str
    board: str
    start: str = SOURCE
    seed: int = 0
    lines: int = Field(default=4, ge=1)
    commands: int = Field(default=0, ge=0)
    synthetic_share: float = Field(default=0.3, ge=0, lt=1)
    shape: Shape | None = None
    stages: list[Stage] = Field(min_length=1)


def load_recipe(name_or_path: str) -> Recipe:
    bundled = {path.stem: path for path in RECIPES.glob("*.toml")}
    path = bundled.get(name_or_path, Path(name_or_path))
    try:
        return Recipe.model_validate(tomllib.loads(path.read_text(encoding="utf-8-sig")))
    except OSError as error:
        names = ", ".join(sorted(bundled))
        raise AgentdError(f"{path}: {error.strerror}. Name a recipe's file, or one of {names}.") from error
    except ValidationError as error:
        faults = (f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}" for fault in error.errors())
        raise AgentdError(f"{path}: {'; '.join(faults)}") from error
    except ValueError as error:
        raise AgentdError(f"{path}: not TOML in UTF-8: {error}") from error
