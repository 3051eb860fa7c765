"""Measure how much of each shipped model's behaviour a trivial substitute reproduces.

python benchmarks/model_analysis.py AUDIO
"""

import sys

import numpy as np
import scipy
import torch

import earmarkbench
from earmarkbench.audio import Audio
from earmarkbench.contracts import Host, Prompt, calls
from earmarkbench.datasets import find_clips
from earmarkbench.hosts import mel
from earmarkbench.hosts.compact import vocoder
from earmarkbench.hosts.compact.network import BLOCK_FRAMES, compute_block_means

MAX_SECONDS = 4
MESSAGE_COUNT = 2
STFT = scipy.signal.ShortTimeFFT.from_window("hann", 16000, 512, 384)


class IdentityHost(Host):
    """Passes the prompt's waveform through the hook, with no diffusion and no vocoder."""

    rate, state, steps = mel.RATE, "waveform", 50

    def generate(self, prompt, rng, hook=None):
        state = torch.tensor(prompt.audio.samples)[None]
        for completed_steps in range(self.steps + 1):
            state = hook(state, completed_steps)
        return Audio(state[0].numpy(), self.rate)


def compute_accuracy(method, audio: Audio, message: np.ndarray) -> float:
    return float(np.mean(calls.detect(method, audio).bits == message))


def measure_static_filter(clips: list[Audio], rng: np.random.Generator):
    """Fit one real gain per frequency to each message's watermark, by least squares."""
    method = earmarkbench.load_method("alignmark_compact")
    clips = [clip.resampled(method.rate) for clip in clips]
    spectra = [STFT.stft(clip.samples / clip.rms) for clip in clips]
    power = np.array([np.sum(abs(spectrum) ** 2, axis=1) for spectrum in spectra])
    for message in rng.integers(2, size=(MESSAGE_COUNT, method.bits)):
        watermarks = [(calls.embed(method, c, message).samples - c.samples) / c.rms for c in clips]
        pairs = zip(map(STFT.stft, watermarks), spectra, strict=True)
        cross = np.array([np.sum(watermark * x.conj(), axis=1).real for watermark, x in pairs])
        for index, (clip, watermark) in enumerate(zip(clips, watermarks, strict=True)):
            others = np.arange(len(clips)) != index
            for fit, rows in {"the same clip": [index], "the other clips": others}.items():
                gains = cross[rows].sum(axis=0) / power[rows].sum(axis=0)
                estimate = STFT.istft(gains[:, None] * spectra[index], k1=len(clip))
                label = f"alignmark_compact, static filter fitted on {fit}"
                unexplained = np.sum((watermark - estimate) ** 2) / np.sum(watermark**2)
                yield f"{label}: share of the watermark's energy", 1 - unexplained
                filtered = clip.with_samples(clip.samples + clip.rms * estimate)
                yield f"{label}: ACC", compute_accuracy(method, filtered, message)


def measure_smark_without_host(clips: list[Audio], rng: np.random.Generator):
    method = earmarkbench.load_method("smark", host="compact")
    for name, host in {"compact host": method.host, "no host": IdentityHost()}.items():
        method.host = host
        for clip in clips:
            message = rng.integers(2, size=method.bits)
            watermarked = calls.generate(method, Prompt(clip), rng, message)
            yield f"smark, {name}: ACC", compute_accuracy(method, watermarked, message)


def measure_host_passthrough(clips: list[Audio], rng: np.random.Generator):
    """Compare the compact host's output with its conditioning, a blurred mel of the prompt."""
    host, stoi = earmarkbench.load_host("compact"), earmarkbench.load_metric("stoi")
    for clip in clips:
        clip = clip.resampled(mel.RATE)
        clip = clip.fitted(len(clip) - len(clip) % (BLOCK_FRAMES * mel.HOP))
        conditioning = compute_block_means(mel.compute_log_mel(torch.tensor(clip.samples)[None]))
        utterance = host.start_utterance(Prompt(clip), rng)
        sampled = utterance.sample_mel(None)
        unexplained = (sampled - conditioning).square().mean() / sampled.var(dim=2).mean()
        yield "compact: share of the mel's variance over time in its input", 1 - unexplained.item()
        yield "compact: STOI", calls.score(stoi, utterance.vocode_mel(sampled), clip)
        vocoded = clip.with_samples(vocoder.run_griffin_lim(conditioning, rng)[0].numpy())
        yield (
            "compact: STOI of its input, vocoded with no diffusion",
            calls.score(stoi, vocoded, clip),
        )


def main() -> None:
    clips = [earmarkbench.read_audio(clip.path) for clip in find_clips(sys.argv[1:])]
    clips = [clip.fitted(min(len(clip), MAX_SECONDS * clip.rate)) for clip in clips]
    print(f"{len(clips)} clips: mean (minimum to maximum)")
    for measure in (measure_host_passthrough, measure_smark_without_host, measure_static_filter):
        results: dict[str, list[float]] = {}
        for label, value in measure(clips, np.random.default_rng(0)):
            results.setdefault(label, []).append(value)
        for label, values in results.items():
            print(f"{label}: {np.mean(values):.3f} ({min(values):.3f} to {max(values):.3f})")


if __name__ == "__main__":
    main()
