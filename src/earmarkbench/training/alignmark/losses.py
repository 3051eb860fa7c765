"""AlignMark's losses that need no network. Waveforms are [B, 1, T] at 16 kHz."""

from __future__ import annotations

from functools import cache

import torch
from torch import Tensor
from torch.nn import functional
from torchaudio.functional import melscale_fbanks
from torchmetrics.functional.audio import scale_invariant_signal_noise_ratio

from earmarkbench.baselines.alignmark.config import RATE
from earmarkbench.networks.digits import convert_to_digits
from earmarkbench.networks.spectra import compute_power, stft
from earmarkbench.networks.speechtokenizer import HOP

MEL_SCALES = {256: 32, 1024: 64}  # band count by FFT size
MEL_FLOOR = 1e-4  # relative to the original's mean power
LOUDNESS_FFT_SIZE = 512
LOUDNESS_BANDS = 16
LOUDNESS_FRAMES = 64  # half a second
VAD_RANGE_DB = 30
EPSILON = 1e-12


@cache
def _get_filter_bank(fft_size: int, bands: int, device: torch.device) -> Tensor:
    return melscale_fbanks(fft_size // 2 + 1, 0, RATE / 2, bands, RATE).T.to(device)


def _compute_mel_power(waveform: Tensor, fft_size: int, bands: int) -> Tensor:
    return _get_filter_bank(fft_size, bands, waveform.device) @ compute_power(
        stft(waveform, fft_size)[:, 0]
    )


def compute_l1_loss(watermarked: Tensor, original: Tensor) -> Tensor:
    return functional.l1_loss(watermarked, original)


def compute_mel_loss(watermarked: Tensor, original: Tensor) -> Tensor:
    """Return the mean absolute difference of log mel power, averaged over two resolutions."""
    distances = []
    for scale in MEL_SCALES.items():
        power, reference = (
            _compute_mel_power(watermarked, *scale),
            _compute_mel_power(original, *scale),
        )
        floor = MEL_FLOOR * reference.mean((1, 2), keepdim=True) + EPSILON
        distances.append(((power + floor) / (reference + floor)).log().abs().mean())
    return torch.stack(distances).mean()


def compute_si_snr_loss(watermarked: Tensor, original: Tensor) -> Tensor:
    """Return the negative SI-SNR in dB."""
    return -scale_invariant_signal_noise_ratio(watermarked, original).mean()


def compute_loudness_loss(watermarked: Tensor, original: Tensor) -> Tensor:
    """Return AudioSeal's loudness loss.

    It is the softmax-weighted mean, over bands and half seconds, of the watermark-to-signal ratio
    in dB.
    """

    def compute_cell_power(waveform: Tensor) -> Tensor:
        power = _compute_mel_power(waveform, LOUDNESS_FFT_SIZE, LOUDNESS_BANDS)
        return functional.avg_pool1d(power, LOUDNESS_FRAMES, LOUDNESS_FRAMES // 2).flatten(1)

    watermark_power, original_power = (
        compute_cell_power(watermarked - original),
        compute_cell_power(original),
    )
    floor = MEL_FLOOR * original_power.mean(1, keepdim=True) + EPSILON
    ratios = 10 * ((watermark_power + EPSILON) / (original_power + floor)).log10()
    return (ratios.softmax(1) * ratios).sum(1).mean()


def compute_cosine_loss(first: Tensor, second: Tensor) -> Tensor:
    """Return the mean cosine distance along axis 1, which for latents is per frame."""
    return 1 - functional.cosine_similarity(first, second, dim=1).mean()


def compute_voice_activity(waveform: Tensor) -> Tensor:
    """Return 1 for each detector frame within `VAD_RANGE_DB` of the loudest, and else 0."""
    power = functional.avg_pool1d(waveform[:, 0].square(), HOP)
    return (power > power.amax(1, keepdim=True) * 10 ** (-VAD_RANGE_DB / 10)).float()


def compute_vad_loss(frame_logits: Tensor, labels: Tensor) -> Tensor:
    return functional.binary_cross_entropy_with_logits(frame_logits, labels)


def compute_decoding_loss(digit_logits: Tensor, message: Tensor) -> Tensor:
    return functional.cross_entropy(digit_logits.mT, convert_to_digits(message))
