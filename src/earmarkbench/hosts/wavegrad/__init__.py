"""WaveGrad (Chen et al., 2021), with Ivan Vovk's checkpoint and noise schedules."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from earmarkbench.audio import Audio
from earmarkbench.contracts import Prompt, StateHook
from earmarkbench.hosts.published import RATE, PublishedHost
from earmarkbench.weights.files import WeightFile

DOWNLOAD_PAGE = "https://drive.google.com/file/d/1X_AquK11C0j7U1lLxMDBdK5guabHaoXB/view"
CHECKPOINT = WeightFile("wavegrad", "pretrained_ljspeech.pt", url=DOWNLOAD_PAGE, by_hand=True)

SCHEDULES_URL = (
    "https://raw.githubusercontent.com/ivanvovk/WaveGrad/"
    "721c37c216132a2ef0a16adc38439f993998e0b7/schedules/pretrained"
)
SCHEDULES = {
    steps: WeightFile(
        "wavegrad", f"{steps}iters.pt", url=f"{SCHEDULES_URL}/{steps}iters.pt", sha256=sha256
    )
    for steps, sha256 in {
        6: "7d7650949fcc075450422916423f591790cee2fbce0d5cde753f8beab53cca08",
        7: "0008f79809261af010440ab58a42009e8ae4ccdcf1bf3c69dcb3c116e927d509",
        12: "35741725691fb9b54ce774ba083651f4eebebd557bf2505787482f770c19b64b",
        25: "83c75452810a97683d5d6328f74d254530ae5b805178a1c2e88de1e5f770a732",
        50: "7d7ffa9da207ea84fe115c95176adbe56403420d2a80aa1da04f1055f7eb3d11",
        100: "8ed696e5e595f731b3c0591aae0ea211af306edbadd42e35fc8a207c1fd2f08f",
        1000: "00d487ac34a3d3eb485ff4c65b42e25c781c080d141242df1c5d50823ce65b60",
    }.items()
}


@dataclass
class WaveGrad(PublishedHost):
    """WaveGrad, a diffusion vocoder, with Ivan Vovk's checkpoint.

    Args:
        steps: Number of reverse diffusion steps: 6, 7, 12, 25, 50, 100 or 1000.
    """

    steps: int = 50

    state = "waveform"
    licence = "BSD-3-Clause; weights unstated"
    packages = ("torch", "torchaudio")

    def __post_init__(self) -> None:
        self.validate_steps(SCHEDULES)
        self.weights = (CHECKPOINT, SCHEDULES[self.steps])

    def load(self) -> None:
        from torchaudio.transforms import MelSpectrogram

        from earmarkbench.hosts.wavegrad.sampler import WaveGradSampler

        self.sampler = WaveGradSampler(CHECKPOINT, SCHEDULES[self.steps], self.device)
        self.mel_transform = MelSpectrogram(
            RATE, 1024, hop_length=self.sampler.hop, f_min=80, f_max=8000, n_mels=80
        )

    def generate(
        self, prompt: Prompt, rng: np.random.Generator, hook: StateHook | None = None
    ) -> Audio:
        import torch

        audio, hop = self.require_prompt_audio(prompt), self.sampler.hop
        waveform = torch.tensor(audio.fitted((len(audio) // hop + 1) * hop).samples[None])
        # As in training, digital silence maps to 0 and not to a large negative value.
        mel = self.mel_transform(waveform)[..., :-1].log10().nan_to_num(neginf=0)
        return Audio(self.sampler.sample_waveform(mel.to(self.device), rng, hook), RATE)
