"""What the source model makes of each clean recording: the student's targets."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from transformers.models.moonshine.modeling_moonshine import MoonshineEncoderModelOutput

from agentd.training import source
from agentd.training.device import fast_type
from agentd.training.labels import align, restyle
from agentd.training.lesson import ALTERNATIVES, RATE, ROW_SAMPLES, Lesson

START, END = 1, 2
# Cross-attention heads, by layer, that follow the speech token by token.
ALIGNED_HEADS = {3: [0, 1, 2, 5, 6], 4: [0, 3, 6]}
MOST_TOKENS_A_SECOND = 6.5
# The encoder is fastest on batches that stay in the cache, and the decoder on large ones.
ENCODER_SAMPLES = 40 * RATE
# Model-labelled text is kept only above this mean log-probability.
LEAST_CONFIDENCE = -0.6


class Teacher:
    def __init__(self, cache: Path, device: torch.device) -> None:
        self.tokenizer = source.load_tokenizer(cache)
        self.model = source.load_model(cache).to(device, fast_type(device))
        self.device = device

    @torch.inference_mode()
    def teach(self, clips: Sequence[np.ndarray], texts: Sequence[str | None], styled: bool) -> list[Lesson]:
        """Lessons from clips of about one length, less those that it cannot label well.

        `styled` texts have their capitals, punctuation and numerals already.
        """
        # Rounding the length up keeps the shapes few, which the CPU's matrix kernels need.
        samples = -(-(max(map(len, clips)) + 2 * ROW_SAMPLES) // (RATE // 2)) * (RATE // 2)
        audio = np.stack([np.pad(clip, (0, samples - len(clip))) for clip in clips])
        sound = (torch.from_numpy(audio).to(self.device) / 32768).to(self.model.dtype)
        # Fused attention is the faster in float32, and several times slower in bfloat16 on a CPU.
        self.model.set_attn_implementation("sdpa" if sound.dtype == torch.float32 else "eager")
        parts = (self.model.model.encoder(part) for part in sound.split(ENCODER_SAMPLES // samples))
        encoded = MoonshineEncoderModelOutput(torch.cat([part.last_hidden_state for part in parts]))
        heard = texts if styled else self._hear(encoded, samples)
        spelt = [self._spell(guess, text, styled) for guess, text in zip(heard, texts, strict=True)]

        longest = -(-max(map(len, spelt)) // 8) * 8
        inputs = torch.tensor([[START, *ids] + [END] * (longest - len(ids)) for ids in spelt])
        self.model.set_attn_implementation("eager")  # only this one gives its weights
        forced = self.model(
            encoder_outputs=encoded,
            decoder_input_ids=inputs.to(self.device),
            output_attentions=True,
            use_cache=False,
        )
        heads = [forced.cross_attentions[layer][:, picks] for layer, picks in ALIGNED_HEADS.items()]
        attention = functional.avg_pool1d(torch.cat(heads, 1).float().mean(1), 2).cpu()
        memory = functional.avg_pool1d(encoded.last_hidden_state.float().mT, 2).mT.half().contiguous().cpu()
        targets = functional.pad(inputs[:, 1:], (0, 1), value=END)
        sureness, odds, alternatives = _doubts(forced.logits, targets.to(self.device))

        lessons = []
        for index, (clip, ids) in enumerate(zip(clips, spelt, strict=True)):
            rows, text = -(-len(clip) // ROW_SAMPLES), (index, slice(len(ids) + 1))
            if ids and (texts[index] is not None or sureness[text].log().mean() >= LEAST_CONFIDENCE):
                lessons.append(
                    Lesson(
                        audio=torch.tensor(clip),
                        tokens=targets[text],
                        positions=align(attention[text][:, :rows]),
                        alternatives=alternatives[text],
                        odds=odds[text],
                        memory=memory[index, :rows],
                    )
                )
        return lessons

    def _hear(self, encoded: MoonshineEncoderModelOutput, samples: int) -> list[str]:
        """Each clip's text; none where the source runs on without an end."""
        limit = int(samples / RATE * MOST_TOKENS_A_SECOND) + 2
        prompt = torch.full((len(encoded.last_hidden_state), 1), START, device=self.device)
        heard = self.model.generate(
            encoder_outputs=encoded, decoder_input_ids=prompt, max_length=limit, pad_token_id=0
        )
        return [self.tokenizer.decode(ids) if END in ids else "" for ids in heard.tolist()]

    def _spell(self, heard: str | None, reference: str | None, styled: bool) -> list[int]:
        text = heard if styled or reference is None else restyle(reference, heard or "")
        return list(self.tokenizer.encode(text, add_special_tokens=False).ids) if text else []


def _doubts(logits: Tensor, targets: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The probability of each target, and the odds and tokens of a lesson's alternatives."""
    odds = logits.softmax(-1, dtype=torch.float32)
    sureness, best = odds.gather(-1, targets[..., None]), odds.topk(ALTERNATIVES)
    # The teacher's doubts are worth learning only where it nearly agrees with the label.
    trust = 0.7 * (sureness / 0.3).clamp(max=1)
    return sureness[..., 0].cpu(), (best.values * trust).half().cpu(), best.indices.int().cpu()
