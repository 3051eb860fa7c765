"""The centred Hann STFT, with a hop of a quarter of the FFT size."""

from __future__ import annotations

import torch
from torch import Tensor


def stft(waveform: Tensor, fft_size: int) -> Tensor:
    """Transform waveforms [B, 1, T] to complex spectra [B, 1, bins, frames]."""
    window = torch.hann_window(fft_size, device=waveform.device)
    return torch.stft(waveform[:, 0], fft_size, fft_size // 4, window=window, return_complex=True)[
        :, None
    ]


def istft(spectrum: Tensor, fft_size: int, length: int) -> Tensor:
    """Invert `stft`, to waveforms [B, 1, `length`]."""
    window = torch.hann_window(fft_size, device=spectrum.device)
    return torch.istft(spectrum[:, 0], fft_size, fft_size // 4, window=window, length=length)[
        :, None
    ]


def compute_power(spectrum: Tensor) -> Tensor:
    return spectrum.real.square() + spectrum.imag.square()
