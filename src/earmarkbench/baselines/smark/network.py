"""Smark's embedder and extractor, initialised as a matched pair that training refines.

Attribute names are checkpoint keys.
"""

from __future__ import annotations

import torch
from torch import Tensor, nn
from torch.nn.functional import pad, relu, silu

from earmarkbench.baselines.smark.layout import (
    BLOCK_FRAMES,
    ROWS,
    Layout,
    group_columns,
    pad_to_blocks,
)
from earmarkbench.baselines.smark.wavelet import dwt
from earmarkbench.hosts import mel as analysis

FEATURES = 14
EXTRACTOR_WIDTH = 32
EMBEDDER_WIDTH = 16
MAX_ALPHA = 1.5
TRIAL_ALPHA = 0.3


def compute_speech_features(mel: Tensor) -> Tensor:
    """Return gain-invariant feature maps of a log-mel: detail, temporal slopes and levels."""
    bands = group_columns(dwt(mel))
    level = bands[:, :2].mean(1, keepdim=True)
    detail = torch.cat([bands[:, :2] - level, bands[:, 2:]], dim=1)
    slopes = pad(level, (1, 1, 0, 0), mode="replicate").diff(dim=3) / 2
    max_level = level.amax((2, 3), keepdim=True)
    over_floor = level - level.amin(3, keepdim=True)
    over_mean = level - level.mean(3, keepdim=True)
    row = torch.linspace(-1, 1, ROWS, device=mel.device)[:, None].expand_as(level)
    levels = [(level - max_level) / 4 + 2, 2 * torch.tanh(over_floor / 4) - 1, over_mean / 3, row]
    features = torch.cat([2 * detail, slopes[..., :-1], slopes[..., 1:], *levels], dim=1)
    return features.contiguous(memory_format=torch.channels_last)


class ScaledLinear(nn.Linear):
    """Stores weights scaled up by sqrt(fan-in), so that Adam's updates preserve a sparse code."""

    def __init__(self, weight: Tensor) -> None:
        super().__init__(weight.shape[1], weight.shape[0], bias=False)
        self.scale = weight.shape[1] ** -0.5
        self.weight.data = weight.contiguous() / self.scale

    def forward(self, input: Tensor) -> Tensor:
        return super().forward(input * self.scale)


def _make_convolution(
    in_channels: int, out_channels: int, dilation: int = 1, scale: float = 1
) -> nn.Conv2d:
    layer = nn.Conv2d(
        in_channels, out_channels, 3, padding=dilation, dilation=dilation, bias=scale == 1
    )
    layer.weight.data *= scale
    return layer


class Extractor(nn.Module):
    """Three convolutional blocks, pooling over the repeats, and a linear layer."""

    def __init__(self, layout: Layout, code: Tensor) -> None:
        super().__init__()
        self.layout = layout
        self.blocks = nn.ModuleList(
            nn.Sequential(
                _make_convolution(in_channels, EXTRACTOR_WIDTH),
                nn.GroupNorm(1, EXTRACTOR_WIDTH),
                nn.SiLU(),
            )
            for in_channels in (FEATURES, EXTRACTOR_WIDTH, EXTRACTOR_WIDTH)
        )
        self.outlet = nn.Conv2d(EXTRACTOR_WIDTH, 3 * layout.channels, 1)
        self.outlet.weight.data *= 0.3
        self.linear = ScaledLinear(code.T * 8 / code.abs().sum(0).mean().sqrt())

    def forward(self, mel: Tensor) -> Tensor:
        """Return one logit per bit."""
        mel = pad_to_blocks(mel)
        hidden = self.blocks[0](compute_speech_features(mel))
        for block in self.blocks[1:]:
            hidden = hidden + block(hidden)
        correction, sharpness, confidence = self.outlet(hidden).chunk(3, dim=1)
        residual = self.layout.extract_coefficients(mel - _smooth_over_time(mel)) + correction / 2
        evidence = torch.tanh(residual * 3 * torch.sigmoid(sharpness)) * torch.sigmoid(
            2 * confidence
        )
        return self.linear(2 * self.layout.pool_tiles(evidence)).flatten(1)[:, : self.layout.bits]


def _smooth_over_time(mel: Tensor) -> Tensor:
    """Estimate the unwatermarked mel with a low-pass filter along time."""
    padded = pad(mel, (2, 2), mode="replicate")
    return (padded[..., 1:-3] + mel + padded[..., 3:-1]) / 4 + (
        padded[..., :-4] + padded[..., 4:]
    ) / 8


class Embedder(nn.Module):
    """Two encoding layers, dilated convolutions, and a predictor of the intensity alpha."""

    def __init__(self, layout: Layout, code: Tensor) -> None:
        super().__init__()
        self.layout = layout
        identity = torch.eye(layout.tile_bits)
        self.first = ScaledLinear(torch.cat([identity, -identity]))
        self.second = ScaledLinear(torch.cat([code, -code], dim=1))
        self.urgency = nn.Parameter(torch.tensor([0.0, 0.3]))
        self.enhancer = nn.Sequential(
            _make_convolution(FEATURES + layout.channels, EMBEDDER_WIDTH),
            nn.SiLU(),
            _make_convolution(EMBEDDER_WIDTH, EMBEDDER_WIDTH, dilation=2),
            nn.SiLU(),
            _make_convolution(EMBEDDER_WIDTH, layout.channels, scale=0.1),
        )
        self.intensity_inlet = _make_convolution(FEATURES, EMBEDDER_WIDTH)
        self.intensity_outlet = _make_convolution(EMBEDDER_WIDTH, layout.channels, scale=0.3)

    def encode(self, signs: Tensor, block_count: int) -> Tensor:
        """Return the pattern of a message, given as one signed amplitude per bit."""
        return self.layout.repeat_tiles(
            self.second(relu(self.first(self.layout.split_into_tiles(signs)))), block_count
        )

    def forward(self, mel: Tensor, signs: Tensor, margins: Tensor) -> Tensor:
        """Return alpha * (2 * Emb(m) - 1). Bits with low `margins` get a larger amplitude."""
        features = compute_speech_features(mel)
        strengths = 2 * torch.sigmoid(4 * (self.urgency[0] - self.urgency[1] * margins))
        pattern = self.encode(signs * strengths, features.shape[3])
        enhanced = pattern + self.enhancer(torch.cat([features, pattern], dim=1))
        intensity = self.intensity_outlet(silu(self.intensity_inlet(features)))
        return MAX_ALPHA * torch.sigmoid(2 * intensity) * (2 * torch.sigmoid(enhanced) - 1)


class SmarkNetwork(nn.Module):
    def __init__(self, bits: int, band: str) -> None:
        super().__init__()
        self.layout = Layout(bits, band)
        code = self.layout.make_initial_code()
        self.embedder = Embedder(self.layout, code)
        self.extractor = Extractor(self.layout, code)

    def embed_in_state(
        self, state: Tensor, message: Tensor, strength: float = 1
    ) -> tuple[Tensor, Tensor]:
        """Embed `message` in a sampler's state.

        Args:
            state: A log-mel [batch, 80, frames], or a waveform [batch, samples], which is filtered
                so that its log-mel changes as a mel state would.
            message: Zeros and ones, of shape [batch, bits].
            strength: Linear scale of the change in the log-mel.

        Returns:
            The watermarked state, and the change in its log-mel.
        """
        if state.ndim == 3:
            change = self._compute_mel_change(state, message) * strength
            return state + change, change
        frames = analysis.compute_stft(pad_to_frames(state))
        change = (
            self._compute_mel_change(analysis.compute_log_mel(pad_to_frames(state)), message)
            * strength
        )
        watermark = analysis.apply_band_gains(frames, torch.expm1(change).transpose(1, 2))
        return state + watermark[:, : state.shape[1]], change

    def _compute_mel_change(self, mel: Tensor, message: Tensor) -> Tensor:
        frames, mel = mel.shape[2], pad_to_blocks(mel)
        signs = 2 * message.to(mel) - 1
        with torch.no_grad():
            # A trial extraction measures the speech's interference with each bit.
            trial = TRIAL_ALPHA * self.embedder.encode(signs, mel.shape[2] // BLOCK_FRAMES)
            margins = signs * self.extractor(mel + self.layout.convert_to_mel_change(trial))
            margins = margins - margins.mean(1, keepdim=True)
            margins = margins / (margins.square().mean(1, keepdim=True) + 1e-6).sqrt()
        return self.layout.convert_to_mel_change(self.embedder(mel, signs, margins))[..., :frames]

    def compute_bit_logits(self, samples: Tensor) -> Tensor:
        """Map waveforms [batch, samples] to logits [batch, bits]."""
        return self.extractor(analysis.compute_log_mel(pad_to_frames(samples)))


def pad_to_frames(samples: Tensor) -> Tensor:
    length = samples.shape[1]
    return pad(samples, (0, max(analysis.WINDOW - length, -length % analysis.HOP)))
