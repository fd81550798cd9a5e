"""The training model: in floating point, what the firmware core computes in integers."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from scipy.signal import lfilter
from torch import Tensor, nn
from torch.nn import functional

from agentd.models.network import Matrix
from agentd.training import layers
from agentd.training.layers import AHEAD, BEHIND, Linear, Transcripts
from agentd.training.lesson import ROW_SAMPLES

FRAME, HOP = 512, 192
CHUNK, LOOK_AHEAD = 28, 10  # rows of the stem, two to each row of the memory
CHUNK_ROWS = CHUNK // 2
CHUNK_FRAMES = CHUNK * 2
LEVEL_POLE, LEVEL_DECAY, LEVEL_FLOOR = 15 / 16, 0.875, 1e-10
END, START = 0, 1


class Tokens(NamedTuple):
    """The decoder's input, all [line, token]. Rows count from the start of the line."""

    previous: Tensor
    places: Tensor
    anchors: Tensor
    first: Tensor  # the utterance's first row
    heard: Tensor  # the row after the last that this token may see


def rows_in(samples: int) -> int:
    return -(-samples // ROW_SAMPLES)


def chunks_in(samples: int) -> int:
    """With a spare row, so that an utterance never reads the frames of the one packed after it."""
    return rows_in(samples) // CHUNK_ROWS + 1


def listen(audio: np.ndarray) -> tuple[Tensor, Tensor]:
    """Levelled frames [chunk, frame, FRAME] of audio in ±1, and which rows [chunk, row] exist."""
    chunks = chunks_in(len(audio))
    change = np.diff(audio, prepend=audio[:1])
    sound = lfilter([1], [1, -LEVEL_POLE], change)
    edges = np.arange(1, chunks + 1) * CHUNK_FRAMES + 2 * LOOK_AHEAD + 1
    parts = np.split(sound, edges * HOP)[:-1]
    power, count = lfilter([1], [1, -LEVEL_DECAY], [(part @ part, len(part)) for part in parts], axis=0).T
    gains = np.repeat((power / count + LEVEL_FLOOR) ** -0.5, np.diff(edges, prepend=0))

    count = chunks * CHUNK_FRAMES
    padded = torch.from_numpy(np.pad(change, (0, count * HOP + FRAME - len(change)))).float()
    frames = padded.unfold(0, FRAME, HOP)[:count] * torch.tensor(gains[:count, None]).float()
    exists = torch.arange(chunks * CHUNK) < 2 * rows_in(len(audio))
    return frames.view(chunks, CHUNK_FRAMES, FRAME), exists.view(chunks, CHUNK)


class Network(nn.Module):
    def __init__(
        self,
        stem: Sequence[Linear],
        encoder: Sequence[nn.Module],
        decoder: Sequence[nn.Module],
        embedding: Linear,
        head: Linear,
        vocabulary: Sequence[bytes],
        alignment: tuple[nn.Module, int],
        precise_stem: bool = True,
    ) -> None:
        """`alignment` is the cross-attention and its head that say where each token is spoken."""
        super().__init__()
        self.filters, self.convolution, self.entry = stem
        self.encoder, self.decoder = nn.ModuleList(encoder), nn.ModuleList(decoder)
        self.embedding, self.head = embedding, head
        self.vocabulary = list(vocabulary)
        self.alignment = alignment
        self.precise_stem = precise_stem  # only the core's integer arithmetic depends on it
        self.sketch: Matrix | None = None  # of the embedding, for the core alone; training outdates it

    def encoder_stages(self, frames: Tensor, owners: Tensor) -> Iterator[Tensor]:
        """The stream [chunk, own and look-ahead rows, width] after the stem and each sublayer.

        `owners` [chunk, row] numbers each row's utterance from 1, and is 0 where no row exists.
        """
        heard = functional.gelu(self.filters(frames)).flatten(0, 1)
        following = functional.pad(heard[2::2], (0, 0, 0, 1))
        rows = self.convolution(torch.cat([heard[0::2], heard[1::2], following], -1))
        x = self.entry(functional.gelu(rows)).float().unflatten(0, (-1, CHUNK))
        x, owners = (torch.cat([part, _next_chunk(part)], 1) for part in (x, owners))
        own = CHUNK
        yield x
        for layer in self.encoder:
            x = layer(x, owners, own) if isinstance(layer, layers.ChunkAttention) else layer(x)
            if isinstance(layer, layers.Pool):
                owners, own = owners[:, ::2], own // 2
            yield x

    def encode(self, frames: Tensor, owners: Tensor) -> Tensor:
        """The memory, [chunk, CHUNK_ROWS, width]."""
        *_, x = self.encoder_stages(frames, owners)
        return layers.norm(x[:, :CHUNK_ROWS])

    def decoder_stages(self, memory: Tensor, tokens: Tokens) -> Iterator[tuple[Tensor, Tensor | None]]:
        """The stream after the embedding and each sublayer, and the alignment scores once known."""
        window = tokens.anchors[..., None] + torch.arange(-BEHIND, AHEAD, device=memory.device)
        order = torch.arange(tokens.previous.shape[1], device=memory.device)
        back = order[:, None] - order
        text = Transcripts(
            places=tokens.places,
            causal=(back >= 0) & (back <= tokens.places[..., None]),
            memory=memory,
            window=window.clamp(0, memory.shape[1] - 1),
            visible=(window >= tokens.first[..., None]) & (window < tokens.heard[..., None]),
        )
        x, aligned = functional.embedding(tokens.previous, self.embedding.matrix()), None
        yield x, aligned
        for layer in self.decoder:
            if isinstance(layer, layers.CrossAttention):
                x, scores = layer(x, text)
                if layer is self.alignment[0]:
                    aligned = scores[:, self.alignment[1]]
            else:
                x = layer(x, text) if isinstance(layer, layers.SelfAttention) else layer(x)
            yield x, aligned

    def decode(self, memory: Tensor, tokens: Tokens) -> tuple[Tensor, Tensor]:
        """Logits [line, token, vocabulary], and alignment scores over each token's window."""
        *_, (x, aligned) = self.decoder_stages(memory, tokens)
        return self.embedding(self.head(layers.norm(x))), aligned


def _next_chunk(x: Tensor) -> Tensor:
    return torch.cat([x[1:, :LOOK_AHEAD], torch.zeros_like(x[:1, :LOOK_AHEAD])])
