"""Signal processing of the compact model. All of it is invariant to the clip's gain."""

from __future__ import annotations

import torch
from torch import Tensor, nn
from torchaudio.functional import melscale_fbanks

from earmarkbench.baselines.alignmark.config import RATE
from earmarkbench.networks.spectra import compute_power, istft, stft
from earmarkbench.networks.speechtokenizer import HOP

MEL_BANDS = 128
WINDOW = 512
FFT_SIZE = 1024
ENVELOPE_FFT_SIZE = 256
POWER_FRAMES = 9
GAIN_FRAMES = 41
FLOOR = 1e-4  # relative to the clip's mean power
EPSILON = 1e-14
DB_PER_UNIT = 13  # of the log-mel
RIPPLES = range(7, 31)  # half periods over the mel scale


class LogMel(nn.Module):
    """Maps waveforms [B, 1, T] to [B, bands, ceil(T / 320)]. Replaces the detector's encoder."""

    window: Tensor
    bank: Tensor

    def __init__(self) -> None:
        super().__init__()
        bank = melscale_fbanks(FFT_SIZE // 2 + 1, 0, RATE / 2, MEL_BANDS, RATE)
        self.register_buffer("window", torch.hann_window(WINDOW), persistent=False)
        self.register_buffer("bank", bank, persistent=False)

    def forward(self, waveform: Tensor) -> Tensor:
        margin = (WINDOW - HOP) // 2
        padded = nn.functional.pad(waveform[:, 0], (margin, margin + -waveform.shape[-1] % HOP))
        spectrum = torch.fft.rfft(padded.unfold(-1, WINDOW, HOP) * self.window, FFT_SIZE)
        with torch.autocast(waveform.device.type, enabled=False):
            power = compute_power(spectrum) @ self.bank
        relative = power / (power.mean((1, 2), keepdim=True) + EPSILON)
        return (relative + FLOOR).log10().mT * 10 / DB_PER_UNIT + 1.5


def make_ripple_basis(positions: Tensor) -> Tensor:
    """Return cosines [ripples, positions] at `positions` from 0 to 1 on the mel scale."""
    return torch.cos(torch.pi * positions.new_tensor(RIPPLES)[:, None] * positions)


def compute_ripple_depths(log_mel: Tensor) -> Tensor:
    """Return the amplitude of each spectral ripple in dB, of shape [B, frames, ripples]."""
    centres = (torch.arange(MEL_BANDS, device=log_mel.device) + 0.5) / MEL_BANDS
    with torch.autocast(log_mel.device.type, enabled=False):
        return log_mel.mT @ make_ripple_basis(centres).T * (2 * DB_PER_UNIT / MEL_BANDS)


def compute_mean_ripple_depths(log_mel: Tensor) -> Tensor:
    """Return the ripple amplitudes [B, ripples] in dB, averaged over the louder frames."""
    levels = log_mel.mean(1)[..., None]
    weights = (4 * (levels - levels.mean(1, keepdim=True)) + 1).sigmoid()
    return (weights * compute_ripple_depths(log_mel)).sum(1) / weights.sum(1)


def transfer_envelope(resynthesis: Tensor, original: Tensor) -> Tensor:
    """Filter `original` so that it has the smoothed spectrogram of `resynthesis`.

    Mimi does not preserve phase, so blending in its waveform would lower PESQ by 1 or more.
    """
    spectra = stft(resynthesis, ENVELOPE_FFT_SIZE), stft(original, ENVELOPE_FFT_SIZE)
    target_power, original_power = (
        _smooth_over_time(compute_power(spectrum[:, 0]), POWER_FRAMES) for spectrum in spectra
    )
    floor = FLOOR * original_power.mean((1, 2), keepdim=True) + EPSILON
    gains = _smooth_over_time(
        ((target_power + floor) / (original_power + floor)).log() / 2, GAIN_FRAMES
    ).exp()
    return istft(spectra[1] * gains[:, None], ENVELOPE_FFT_SIZE, original.shape[-1])


def _smooth_over_time(values: Tensor, frame_count: int) -> Tensor:
    return nn.functional.avg_pool1d(
        values, frame_count, 1, frame_count // 2, count_include_pad=False
    )


def compute_mask_features(original: Tensor, resynthesis: Tensor) -> Tensor:
    """Return four gain-invariant channels from two spectra.

    They are the original's log power per bin and per frame, the log ratio of the two spectra, and
    the frequency.
    """
    power = compute_power(original[:, 0])
    mean = power.mean((1, 2), keepdim=True) + EPSILON
    original_power, resynthesis_power = (
        power / mean + FLOOR,
        compute_power(resynthesis[:, 0]) / mean + FLOOR,
    )
    frequency = (
        torch.linspace(0, 4, original_power.shape[1], device=original_power.device).sqrt()[:, None]
        - 1
    )
    channels = (
        original_power.log() / 4 + 1,
        original_power.mean(1, True).log() / 4,
        (resynthesis_power / original_power).log() / 2,
        frequency,
    )
    return torch.stack(torch.broadcast_tensors(*channels), dim=1)
