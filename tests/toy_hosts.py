"""A host that implements only `generate`, and passes its prompt through the hook."""

from dataclasses import dataclass

import torch

from earmarkbench.audio import Audio
from earmarkbench.contracts import Host
from earmarkbench.hosts import mel
from earmarkbench.hosts.compact import vocoder


@dataclass
class ToyHost(Host):
    state: str = "waveform"
    steps: int = 10
    rate = 22050

    @torch.inference_mode()
    def generate(self, prompt, rng, hook=None):
        samples = torch.from_numpy(prompt.audio.samples)[None]
        samples = samples[:, : samples.shape[1] // mel.HOP * mel.HOP]
        state = samples if self.state == "waveform" else mel.compute_log_mel(samples)
        for completed_steps in range(self.steps + 1):
            state = hook(state, completed_steps) if hook else state
        if self.state == "mel":
            state = vocoder.refine_waveform(samples, state)
        return Audio(state[0].numpy(), self.rate)
