"""Differentiable attacks. Each takes one clip [1, 1, T] and its frame labels [1, frames]."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torchaudio.functional import phase_vocoder

from earmarkbench.audio import Audio
from earmarkbench.baselines.alignmark.config import RATE
from earmarkbench.baselines.alignmark.network import Codec
from earmarkbench.contracts import calls
from earmarkbench.errors import InputError
from earmarkbench.networks.spectra import compute_power, istft, stft
from earmarkbench.networks.speechtokenizer import HOP
from earmarkbench.registry.loading import load_attack
from earmarkbench.training.alignmark.losses import EPSILON

FFT_SIZE = 512
MAX_EDIT_FRACTION = 0.4
SHUFFLE_SEGMENT_COUNT = 4


class TrainingExample(NamedTuple):
    watermarked: Tensor
    original: Tensor
    labels: Tensor


TrainingAttack = Callable[[TrainingExample, np.random.Generator], TrainingExample]


def _replace_segment_with(
    replacement: Tensor, example: TrainingExample, rng: np.random.Generator
) -> TrainingExample:
    frame_count = example.labels.shape[-1]
    length = rng.integers(1, round(MAX_EDIT_FRACTION * frame_count), endpoint=True)
    start = rng.integers(frame_count - length, endpoint=True)
    is_unchanged = torch.ones_like(example.labels)
    is_unchanged[:, start : start + length] = 0
    watermarked = torch.where(
        is_unchanged.repeat_interleave(HOP, 1).bool(), example.watermarked, replacement
    )
    return example._replace(watermarked=watermarked, labels=example.labels * is_unchanged)


def replace_segment(example: TrainingExample, rng: np.random.Generator) -> TrainingExample:
    return _replace_segment_with(example.original, example, rng)


def mask_segment(example: TrainingExample, rng: np.random.Generator) -> TrainingExample:
    return _replace_segment_with(torch.zeros_like(example.original), example, rng)


def shuffle_segments(example: TrainingExample, rng: np.random.Generator) -> TrainingExample:
    segments = np.array_split(np.arange(example.labels.shape[-1]), SHUFFLE_SEGMENT_COUNT)
    order = np.concatenate(
        [segments[index] for index in rng.permutation(SHUFFLE_SEGMENT_COUNT)]
    ).tolist()
    watermarked = example.watermarked.unflatten(-1, (-1, HOP))[:, :, order].flatten(-2)
    return example._replace(watermarked=watermarked, labels=example.labels[:, order])


def shift_pitch(example: TrainingExample, rng: np.random.Generator) -> TrainingExample:
    """Shift by up to a semitone: time-stretch with a phase vocoder, then resample."""
    length = example.watermarked.shape[-1]
    stretched_length = round(length * 2 ** (rng.uniform(-1, 1) / 12) / 128) * 128
    spectrum = stft(example.watermarked, FFT_SIZE)
    advance = torch.linspace(0, math.pi * FFT_SIZE / 4, spectrum.shape[2], device=spectrum.device)
    stretched = phase_vocoder(spectrum.detach(), length / stretched_length, advance[:, None])
    # The gradient of the phase is unbounded, so only the magnitudes are differentiated.
    magnitudes = functional.interpolate(
        _compute_floored_power(spectrum).sqrt()[:, 0], stretched.shape[-1], mode="linear"
    )
    stretched_waveform = istft(magnitudes[:, None] * stretched.sgn(), FFT_SIZE, stretched_length)
    shifted = torch.fft.irfft(torch.fft.rfft(stretched_waveform), length) * (
        length / stretched_length
    )
    return example._replace(watermarked=shifted)


def _compute_floored_power(spectrum: Tensor) -> Tensor:
    return compute_power(spectrum) + EPSILON


def add_surrogate_gradient(
    transform_waveform: Callable[[Tensor, np.random.Generator], Tensor],
) -> TrainingAttack:
    """Wrap a non-differentiable transform, with the gradient of a filter of equal magnitudes.

    The output is the transform's own. A straight-through gradient would be noise wherever the
    transform changes the phase.
    """

    def apply_attack(example: TrainingExample, rng: np.random.Generator) -> TrainingExample:
        with torch.no_grad():
            output = transform_waveform(example.watermarked.detach(), rng)
        output_spectrum, power = (
            stft(output, FFT_SIZE),
            _compute_floored_power(stft(example.watermarked, FFT_SIZE)),
        )
        input_power_ratio = (power.detach() / _compute_floored_power(output_spectrum)).clamp(max=1)
        change = output_spectrum * (input_power_ratio * (power.log() - power.detach().log()) / 2)
        return example._replace(watermarked=output + istft(change, FFT_SIZE, output.shape[-1]))

    return apply_attack


def make_plugin_attack(spec: str, device: str) -> TrainingAttack:
    plugin = load_attack(spec, device)
    if plugin.changes_timeline or plugin.group == "protocol":
        raise InputError(
            f"--attack must preserve the timeline and not be a protocol attack, got {spec}."
        )

    def transform_waveform(waveform: Tensor, rng: np.random.Generator) -> Tensor:
        attacked, _ = calls.apply_attack(plugin, Audio(waveform.cpu().numpy().ravel(), RATE), rng)
        return torch.tensor(attacked.samples).to(waveform).view_as(waveform)

    return add_surrogate_gradient(transform_waveform)


def make_codec_attack(codec: Codec, make_autocast: Callable[[], torch.autocast]) -> TrainingAttack:
    def transform_waveform(waveform: Tensor, rng: np.random.Generator) -> Tensor:
        with make_autocast():
            return codec.decode(codec.encode(waveform, True), waveform.shape[-1]).float()

    return add_surrogate_gradient(transform_waveform)


DIFFERENTIABLE_ATTACKS: dict[str, TrainingAttack] = {
    "none": lambda example, rng: example,
    "replace": replace_segment,
    "mask": mask_segment,
    "shuffle": shuffle_segments,
    "pitch_shift": shift_pitch,
}
