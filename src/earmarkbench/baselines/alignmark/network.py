"""AlignMark's networks. Attribute names are those of the official checkpoint."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple, Protocol

import torch
from torch import Tensor, nn
from torch.nn import functional

from earmarkbench.baselines.alignmark.config import RELEASE_CONFIG, AlignMarkConfig
from earmarkbench.baselines.alignmark.features import (
    MEL_BANDS,
    RIPPLES,
    LogMel,
    compute_mask_features,
    compute_mean_ripple_depths,
    compute_ripple_depths,
    transfer_envelope,
)
from earmarkbench.networks import speechtokenizer
from earmarkbench.networks.digits import DIGIT_BITS, DIGIT_COUNT, DIGIT_VALUES
from earmarkbench.networks.gated import make_gated_stack
from earmarkbench.networks.spectra import istft, stft
from earmarkbench.networks.tiles import run_in_tiles

BITS = DIGIT_COUNT * DIGIT_BITS
WIDTH = 256
FUSION_FFT_SIZE = 256
TILE_FRAMES = 256


@dataclass(frozen=True)
class LayerSizes:
    latent: int
    adapter: int
    fusion: int
    detector: int
    head: int
    heights: dict[int, int]
    """Maps the channel count of each pyramid scale to its height."""


FULL_SIZES = LayerSizes(
    1024, 32, 64, WIDTH, 1024, {16: 126, 32: 61, 64: 29, 128: 13, 256: 5, 512: 1}
)
COMPACT_SIZES = LayerSizes(512, 8, 8, MEL_BANDS, 512, {24: 62, 48: 29, 96: 13, 192: 5, 384: 1})


def _get_layer_sizes(config: AlignMarkConfig) -> LayerSizes:
    return COMPACT_SIZES if config.compact else FULL_SIZES


def _interleave_activations(
    layers: Iterable[nn.Module], activation: Callable[[], nn.Module]
) -> nn.Sequential:
    """Return `layers` with an activation between consecutive layers."""
    return nn.Sequential(*[part for layer in layers for part in (layer, activation())][:-1])


class Embedder(nn.Module):
    """Maps codec latents [B, features, frames] and bits [B, 16] to watermarked latents."""

    def __init__(self, config: AlignMarkConfig = RELEASE_CONFIG) -> None:
        super().__init__()
        self.config, sizes = config, _get_layer_sizes(config)
        self.proj = nn.Linear(sizes.latent, WIDTH)
        self.msg_embedding = nn.Embedding(2 * BITS, WIDTH)
        self.conv_layers = make_gated_stack(2, *[sizes.adapter] * 5, 1)
        self.out_proj = nn.Conv1d(WIDTH, sizes.latent, 1)
        if config.compact:
            self.shortcut = nn.Linear(BITS + len(RIPPLES), sizes.latent, bias=False)

    def forward(self, latent: Tensor, message: Tensor, context: Tensor | None = None) -> Tensor:
        features = self.proj(latent.mT).mT
        rows = 2 * torch.arange(BITS, device=message.device) + message
        column = self.msg_embedding(rows).sum(1)[..., None]
        image = torch.stack([features, column.expand_as(features)], dim=1)
        image = run_in_tiles(self.conv_layers, image, TILE_FRAMES, halo=len(self.conv_layers))
        output = self.out_proj(image[:, 0]).float()
        if context is not None:
            output = output + self.shortcut(torch.cat([2 * message - 1, context], dim=1))[..., None]
        return latent + output if self.config.offset else output


class Fusion(nn.Module):
    """Blends the original with the codec's watermarked resynthesis in each STFT bin."""

    def __init__(self, config: AlignMarkConfig = RELEASE_CONFIG) -> None:
        super().__init__()
        self.config, channels = config, [4, *[_get_layer_sizes(config).fusion] * 3, 2]
        layers = (nn.Conv2d(*pair, 3, padding=1) for pair in pairwise(channels))
        self.weight_net = _interleave_activations(layers, lambda: nn.LeakyReLU(0.1))

    def forward(self, original: Tensor, resynthesis: Tensor) -> Tensor:
        return self.blend_spectra(original, resynthesis)[0]

    def blend_spectra(self, original: Tensor, resynthesis: Tensor) -> tuple[Tensor, Tensor]:
        """Return the waveform and the original's weight [B, real and imaginary, bins, frames]."""
        spectra = stft(original, FUSION_FFT_SIZE), stft(resynthesis, FUSION_FFT_SIZE)
        parts = torch.cat(
            [part for spectrum in spectra for part in (spectrum.real, spectrum.imag)], dim=1
        )
        parts = parts.contiguous(memory_format=torch.channels_last)
        if not self.config.spectral_mask:
            return resynthesis, torch.zeros_like(parts[:, :2])
        image = compute_mask_features(*spectra) if self.config.compact else parts
        image = image.contiguous(memory_format=torch.channels_last)
        mask = run_in_tiles(self.weight_net, image, TILE_FRAMES, halo=4).float().sigmoid()
        real, imaginary = (mask * parts[:, :2] + (1 - mask) * parts[:, 2:]).chunk(2, dim=1)
        return istft(torch.complex(real, imaginary), FUSION_FFT_SIZE, original.shape[-1]), mask


class Detector(nn.Module):
    """Maps latents [B, features, frames] to frame logits [B, frames], digit logits [B, 4, 16]."""

    def __init__(self, config: AlignMarkConfig = RELEASE_CONFIG) -> None:
        super().__init__()
        self.config, sizes = config, _get_layer_sizes(config)
        self.proj = None if config.compact else nn.Linear(sizes.latent, WIDTH)
        widths = [*[sizes.detector] * 5, 1]
        temporal = (nn.Conv1d(*pair, 3, padding=1) for pair in pairwise(widths))
        self.detect_encoder = _interleave_activations(temporal, nn.GELU)
        self.output_channels = list(sizes.heights)[0 if config.pyramid else -1 :]
        pyramid = []
        for in_channels, out_channels in pairwise([1, *sizes.heights]):
            height = sizes.heights[out_channels]
            stride = (2, 1) if height > 1 else (1, 1)
            pyramid.append(nn.Conv2d(in_channels, out_channels, (5, 3), stride, padding=(0, 1)))
            if height > 1 and config.pyramid:
                self.add_module(f"d_proj_{out_channels}", nn.Linear(height, 1))
        self.message_encoder = _interleave_activations(pyramid, nn.GELU)
        self.message_head = nn.Sequential(
            nn.Linear(sum(self.output_channels), sizes.head),
            nn.GELU(),
            nn.Linear(sizes.head, DIGIT_COUNT * DIGIT_VALUES),
        )
        if config.compact:
            self.shortcut = nn.Linear(len(RIPPLES), DIGIT_COUNT * DIGIT_VALUES, bias=False)

    def forward(self, latent: Tensor) -> tuple[Tensor, Tensor]:
        features = self.proj(latent.mT).mT if self.proj else latent
        frame_logits = self.detect_encoder(features)[:, 0].float()
        per_frame = self.message_head(self._compute_pyramid_features(features).mT).float()
        if self.config.compact:
            per_frame = per_frame + self.shortcut(compute_ripple_depths(features))
        pooled = (self._compute_frame_weights(frame_logits)[..., None] * per_frame).sum(1)
        return frame_logits, pooled.unflatten(-1, (DIGIT_COUNT, DIGIT_VALUES))

    def _compute_frame_weights(self, frame_logits: Tensor) -> Tensor:
        if not self.config.temporal_mask:
            weights = torch.ones_like(frame_logits)
        elif self.config.mean_pooling:
            weights = (frame_logits / 2).sigmoid().clamp(min=0.01)
        else:
            weights = frame_logits.sigmoid()
        return weights / weights.sum(1, keepdim=True) if self.config.mean_pooling else weights

    def _compute_pyramid_features(self, features: Tensor) -> Tensor:
        """Return each scale's pre-activation, projected along height: [B, channels, frames]."""
        image, scale_features = features[:, None], []
        for layer in self.message_encoder[::2]:
            image = layer(image)
            if (channels := image.shape[1]) in self.output_channels:
                projection = getattr(self, f"d_proj_{channels}", nn.Identity())
                scale_features.append(projection(image.mT)[..., 0])
            image = functional.gelu(image)
        return torch.cat(scale_features, dim=1)


class WatermarkModel(nn.Module):
    """The trainable modules except the fusion. `encoder` belongs to the detector, not the codec."""

    def __init__(self, config: AlignMarkConfig = RELEASE_CONFIG) -> None:
        super().__init__()
        self.encoder = LogMel() if config.compact else speechtokenizer.Encoder()
        self.embedder = Embedder(config)
        self.detector = Detector(config)


class Codec(Protocol):
    def encode(self, waveform: Tensor, quantised: bool) -> Tensor: ...

    def decode(self, latent: Tensor, length: int) -> Tensor: ...


class Embedding(NamedTuple):
    latent: Tensor
    resynthesis: Tensor
    waveform: Tensor
    mask: Tensor


class AlignMarkNetwork(nn.Module):
    """All trainable modules. The frozen codec is passed in as an argument."""

    def __init__(self, config: AlignMarkConfig = RELEASE_CONFIG) -> None:
        super().__init__()
        self.config = config
        self.model, self.fusion = WatermarkModel(config), Fusion(config)

    def embed(self, codec: Codec, waveform: Tensor, latent: Tensor, message: Tensor) -> Embedding:
        # The compact adapter gets the clip's own ripples, to cancel their interference.
        context = (
            compute_mean_ripple_depths(self.model.encoder(waveform))
            if self.config.compact
            else None
        )
        latent = self.model.embedder(latent, message, context)
        resynthesis = codec.decode(latent, waveform.shape[-1]).float()
        if self.config.compact:
            resynthesis = transfer_envelope(resynthesis, waveform)
        return Embedding(latent, resynthesis, *self.fusion.blend_spectra(waveform, resynthesis))

    def compute_logits(self, waveforms: Tensor) -> tuple[Tensor, Tensor]:
        return self.model.detector(self.model.encoder(waveforms))
