"""The log-mel of Grad-TTS and HiFi-GAN: 80 Slaney bands up to 8 kHz, from audio at 22,050 Hz."""

from __future__ import annotations

from functools import cache

import torch
from torch import Tensor
from torchaudio.functional import melscale_fbanks

RATE = 22050
WINDOW = 1024
HOP = 256
BANDS = 80
MAX_FREQUENCY_HZ = 8000
PADDING = (WINDOW - HOP) // 2
FLOOR = 1e-5


@cache
def get_filter_bank(device: torch.device) -> Tensor:
    """Return the mel filter bank [bins, bands] on `device`."""
    with torch.inference_mode(False):
        bank = melscale_fbanks(
            WINDOW // 2 + 1, 0, MAX_FREQUENCY_HZ, BANDS, RATE, "slaney", "slaney"
        )
        return bank.to(device)


def compute_stft(samples: Tensor) -> Tensor:
    """Map [batch, samples] to complex [batch, samples // HOP, bins]; samples must be > PADDING."""
    padded = torch.nn.functional.pad(samples, (PADDING, PADDING), mode="reflect")
    window = torch.hann_window(WINDOW, device=samples.device)
    return torch.fft.rfft(padded.unfold(-1, WINDOW, HOP) * window)


def compute_band_magnitudes(frames: Tensor) -> Tensor:
    """Map the output of `compute_stft` to mel magnitudes [batch, frames, bands]."""
    magnitude = torch.sqrt(frames.real.square() + frames.imag.square() + 1e-9)
    return magnitude @ get_filter_bank(frames.device)


def compute_log_mel(samples: Tensor) -> Tensor:
    """Map waveforms [batch, samples] to natural-log mels [batch, bands, samples // HOP]."""
    return compute_band_magnitudes(compute_stft(samples)).clamp(min=FLOOR).log().transpose(1, 2)


def apply_band_gains(frames: Tensor, gains: Tensor) -> Tensor:
    """Scale an STFT by linear `gains` [batch, frames, bands], and return the waveforms.

    Bins above `MAX_FREQUENCY_HZ` are set to zero.
    """
    bank = get_filter_bank(frames.device)
    bin_gains = gains @ (bank / bank.sum(1, keepdim=True).clamp(min=1e-12)).T
    scaled = torch.view_as_complex(torch.view_as_real(frames) * bin_gains[..., None])
    window = torch.hann_window(WINDOW, device=frames.device)
    overlap = _overlap_add(window.square().expand(1, frames.shape[1], -1))
    return _overlap_add(torch.fft.irfft(scaled) * window) / overlap


def _overlap_add(frames: Tensor) -> Tensor:
    hops = frames.split(HOP, dim=2)
    total = torch.nn.functional.pad(hops[0], (0, 0, 0, len(hops) - 1))
    for index, hop in enumerate(hops[1:], 1):
        total[:, index : index + frames.shape[1]] += hop
    return total.flatten(1)[:, PADDING:-PADDING]
