"""Mimi as a watermark's codec: converts 16 kHz audio to and from the decoder's input latent."""

from __future__ import annotations

from collections.abc import Iterable
from fractions import Fraction
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torchaudio.transforms import Resample

from earmarkbench.networks.elu import Elu
from earmarkbench.networks.tiles import run_in_tiles

RATE = 16000
MIMI_RATE = 24000
LATENT_HOP = 960
CODE_HOP = 2 * LATENT_HOP
TILE_FRAMES = 500
CONTEXT_FRAMES = 50
DECODER_HALO_FRAMES = 8


class CausalConv(nn.Module):
    """A Mimi convolution on channels-last input [B, T, channels], which is faster on a CPU."""

    weight: Tensor
    bias: Tensor

    def __init__(self, layer: nn.Conv1d | nn.ConvTranspose1d) -> None:
        super().__init__()
        assert layer.bias is not None
        weight, bias, (stride,) = layer.weight.data, layer.bias.data, layer.stride
        self.out_channels, self.stride = len(bias), stride
        if layer.transposed:  # polyphase form: one group of output channels per phase
            weight = weight.unflatten(2, (2, stride)).flip(2).permute(3, 1, 0, 2).flatten(0, 1)
            bias, self.stride = bias.repeat(stride), 1
        weight = weight[:, :, None].contiguous(memory_format=torch.channels_last)
        self.register_buffer("weight", weight)
        self.register_buffer("bias", bias)

    def forward(self, x: Tensor) -> Tensor:
        padding = self.weight.shape[-1] - self.stride
        image = x[:, None].permute(0, 3, 1, 2)
        output = functional.conv2d(image, self.weight, self.bias, (1, self.stride), (0, padding))
        steps = output.permute(0, 2, 3, 1)[:, 0, : x.shape[1] // self.stride]
        return steps.reshape(len(x), -1, self.out_channels)


class Residual(nn.Sequential):
    def forward(self, input: Tensor) -> Tensor:
        return input + super().forward(input)


def _convert_layers(layers: Iterable[Any]) -> list[nn.Module]:
    def convert_layer(layer: Any) -> nn.Module:
        if hasattr(layer, "block"):
            return Residual(*_convert_layers(layer.block))
        return CausalConv(layer.conv) if hasattr(layer, "conv") else Elu()

    return [convert_layer(layer) for layer in layers]


class MimiCodec(nn.Module):
    """Built from transformers' `MimiModel`. Latents are [B, 512, frames], at 25 Hz."""

    def __init__(self, mimi: Any) -> None:
        super().__init__()
        encoder, decoder = mimi.encoder, mimi.decoder
        self.encoder = nn.Sequential(*_convert_layers(encoder.encoder_seanet.layers))
        self.encoder_transformer, self.downsample = encoder.encoder_transformer, encoder.downsample
        self.quantizer = mimi.quantizer
        self.upsample, self.decoder_transformer = decoder.upsample, decoder.decoder_transformer
        self.decoder = nn.Sequential(*_convert_layers(decoder.decoder_seanet.layers))
        self.to_mimi_rate = Resample(RATE, MIMI_RATE, lowpass_filter_width=16)
        self.from_mimi_rate = Resample(MIMI_RATE, RATE, lowpass_filter_width=16)

    def encode(self, waveform: Tensor, quantised: bool) -> Tensor:
        """Encode `waveform` [B, 1, T], through 8 codebooks if `quantised` is set."""

        def encode_tile(samples: Tensor) -> Tensor:
            codes = self.downsample(
                self.encoder_transformer(self.encoder(samples.mT)).last_hidden_state.mT
            )
            with torch.autocast(codes.device.type, enabled=False):
                codes = self._apply_bottleneck(codes.float(), quantised)
            return self.decoder_transformer(self.upsample(codes).mT).last_hidden_state.mT.float()

        with torch.autocast(waveform.device.type, enabled=False):
            samples = self.to_mimi_rate(waveform)
        samples = functional.pad(samples, (0, -samples.shape[-1] % CODE_HOP))
        # Tiling bounds the memory of attention.
        size, context = TILE_FRAMES * LATENT_HOP, CONTEXT_FRAMES * LATENT_HOP
        return run_in_tiles(encode_tile, samples, size, context, Fraction(1, LATENT_HOP))

    def _apply_bottleneck(self, latent: Tensor, quantised: bool) -> Tensor:
        if quantised:
            return self.quantizer.decode(self.quantizer.encode(latent, 8).transpose(0, 1))
        # The semantic branch has one codebook and no residual, so it has no unquantised form.
        semantic = self.quantizer.semantic_residual_vector_quantizer
        acoustic = self.quantizer.acoustic_residual_vector_quantizer
        semantic_latent = semantic.decode(semantic.encode(latent).transpose(0, 1))
        return semantic_latent + acoustic.output_proj(acoustic.input_proj(latent))

    def decode(self, latent: Tensor, length: int) -> Tensor:
        """Decode `latent` to waveforms [B, 1, `length`]."""

        def decode_tile(frames: Tensor) -> Tensor:
            return self.decoder(frames.mT.contiguous()).mT

        samples = run_in_tiles(decode_tile, latent, TILE_FRAMES, DECODER_HALO_FRAMES, LATENT_HOP)
        with torch.autocast(latent.device.type, enabled=False):
            return self.from_mimi_rate(samples.float())[..., :length]
