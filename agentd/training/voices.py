"""Synthetic speech from Piper's voices that were trained on public-domain recordings."""

import json
from pathlib import Path

import numpy as np

from agentd.audio.samples import Converter, Samples

_REPOSITORY = "rhasspy/piper-voices"
VOICES = {
    "ljspeech": "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx",
    "john": "en/en_US/john/medium/en_US-john-medium.onnx",
    "cori": "en/en_GB/cori/high/en_GB-cori-high.onnx",
}


class Voice:
    """One of VOICES, downloaded from Hugging Face on first use."""

    def __init__(self, name: str, threads: int = 1) -> None:
        import onnxruntime
        from huggingface_hub import hf_hub_download
        from piper_tts import PiperConfig, PiperVoice

        settings = Path(hf_hub_download(_REPOSITORY, VOICES[name] + ".json")).read_text(encoding="utf-8")
        options = onnxruntime.SessionOptions()  # PiperVoice.load would take every core
        options.intra_op_num_threads = options.inter_op_num_threads = threads
        session = onnxruntime.InferenceSession(
            hf_hub_download(_REPOSITORY, VOICES[name]), options, providers=["CPUExecutionProvider"]
        )
        self._voice = PiperVoice(session=session, config=PiperConfig.from_dict(json.loads(settings)))

    def speak(self, text: str, *, speed: float = 1.0, variation: float = 1.0) -> Samples:
        """Says the text. With a variation of 0 it is said the same way each time."""
        from piper_tts import SynthesisConfig

        usual = self._voice.config
        style = SynthesisConfig(
            length_scale=usual.length_scale / speed,
            noise_scale=usual.noise_scale * variation,
            noise_w_scale=usual.noise_w_scale * variation,
            volume=0.5,
        )
        converter = Converter(usual.sample_rate)
        sentences = [
            converter.convert(sentence.audio_float_array[:, None])
            for sentence in self._voice.synthesize(text, style)
        ]
        return np.concatenate([*sentences, converter.finish()])
