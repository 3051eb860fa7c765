"""Codec2. Run as a module, it transcodes 16-bit samples from standard input to standard output."""

from __future__ import annotations

import subprocess
import sys
from dataclasses import dataclass

import numpy as np

from earmarkbench.attacks.options import require_bitrate
from earmarkbench.attacks.signals import convert_to_pcm16
from earmarkbench.audio import Audio
from earmarkbench.contracts import Attack, Params, Strength
from earmarkbench.errors import PluginError

DELAY_SAMPLES_BY_BITRATE = {0.7: 240, 1.2: 152, 1.3: 152, 1.4: 152, 1.6: 152, 2.4: 152, 3.2: 152}
MAX_FRAME_SAMPLES = 320


@dataclass
class Codec2(Attack):
    """Codec2, the vocoder for digital radio, at 8 kHz.

    Its delay is removed to within a few milliseconds, but the waveform is resynthesised. Audio
    beyond full scale is clipped.

    Args:
        bitrate: In kbit/s: 0.7, 1.2, 1.3, 1.4, 1.6, 2.4 or 3.2.
    """

    bitrate: float = 3.2

    group = "codec"
    packages = ("pycodec2>=4",)
    rate = 8000
    strength = Strength("bitrate", 3.2, 0.7)

    def __post_init__(self) -> None:
        require_bitrate("bitrate", self.bitrate, DELAY_SAMPLES_BY_BITRATE)

    def apply(self, audio: Audio, params: Params, rng: np.random.Generator) -> Audio:
        delay = DELAY_SAMPLES_BY_BITRATE[self.bitrate]
        frame_count = (len(audio) + delay) // MAX_FRAME_SAMPLES + 1
        # The decoder draws phases from a global generator that only a new process resets.
        process = subprocess.run(
            [sys.executable, "-P", "-m", __name__, str(round(self.bitrate * 1000))],
            input=convert_to_pcm16(audio.fitted(frame_count * MAX_FRAME_SAMPLES).samples).tobytes(),
            capture_output=True,
        )
        if process.returncode:
            stderr_tail = process.stderr.decode(errors="replace")[-300:]
            raise PluginError(f"Codec2 exited with status {process.returncode}: {stderr_tail}")
        return audio.with_samples(np.frombuffer(process.stdout, np.int16)[delay:] / 2**15)


def _transcode_standard_input(mode: int) -> None:
    import pycodec2

    encoder, decoder = pycodec2.Codec2(mode), pycodec2.Codec2(mode)
    samples = np.frombuffer(sys.stdin.buffer.read(), np.int16).copy()
    for frame in samples.reshape(-1, encoder.samples_per_frame()):
        sys.stdout.buffer.write(decoder.decode(encoder.encode(frame)).tobytes())


if __name__ == "__main__":
    _transcode_standard_input(int(sys.argv[1]))
