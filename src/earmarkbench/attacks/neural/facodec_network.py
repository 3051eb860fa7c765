"""FACodec (Ju et al., 2024), for reconstruction only.

Attribute names and layer indices match the official checkpoint keys.
"""

from __future__ import annotations

from torch import Tensor, nn
from torch.nn import functional

from earmarkbench.attacks.neural.layers import (
    AntiAliasedSnake,
    make_buffer_module,
    make_same_length_conv,
    remove_weight_norm,
)
from earmarkbench.weights.checkpoints import load_state_strictly, read_checkpoint
from earmarkbench.weights.files import WeightFile

LATENT_CHANNELS = 256
STRIDES = (2, 4, 5, 5)
DILATIONS = (1, 3, 9)
TRAINING_HEAD_PREFIXES = (
    "f0_predictor.",
    "phone_predictor.",
    "res_f0_predictor.",
    "res_phone_predictor.",
    "x_timbre_predictor.",
)


class Block(nn.Module):
    def __init__(self, *layers: nn.Module) -> None:
        super().__init__()
        self.block = nn.Sequential(*layers)

    def forward(self, x: Tensor) -> Tensor:
        return self.block(x)


class ResidualUnit(Block):
    def __init__(self, width: int, dilation: int) -> None:
        dilated, pointwise = (
            make_same_length_conv(width, width, 7, dilation),
            nn.Conv1d(width, width, 1),
        )
        super().__init__(AntiAliasedSnake(width), dilated, AntiAliasedSnake(width), pointwise)

    def forward(self, x: Tensor) -> Tensor:
        return x + self.block(x)


class Encoder(Block):
    def __init__(self) -> None:
        width = 32
        super().__init__(make_same_length_conv(1, width, 7))
        for stride in STRIDES:
            units = [ResidualUnit(width, dilation) for dilation in DILATIONS]
            downsample = nn.Conv1d(width, 2 * width, 2 * stride, stride, padding=(stride + 1) // 2)
            self.block.append(Block(*units, AntiAliasedSnake(width), downsample))
            width *= 2
        self.block.extend(
            [AntiAliasedSnake(width), make_same_length_conv(width, LATENT_CHANNELS, 3)]
        )


class Codebook(nn.Module):
    """Selects the nearest of 1024 codes by cosine similarity in an 8-dimensional projection."""

    def __init__(self) -> None:
        super().__init__()
        self.in_proj = nn.Linear(LATENT_CHANNELS, 8)
        self.out_proj = nn.Linear(8, LATENT_CHANNELS)
        self._codebook = nn.Embedding(1024, 8)

    def forward(self, frames: Tensor) -> Tensor:
        directions = functional.normalize(self._codebook.weight)
        codes = (self.in_proj(frames) @ directions.T).argmax(-1)
        return self.out_proj(self._codebook(codes))


class ResidualQuantizer(nn.Module):
    def __init__(self, codebook_count: int) -> None:
        super().__init__()
        self.layers = nn.ModuleList(Codebook() for _ in range(codebook_count))

    def forward(self, frames: Tensor) -> Tensor:
        quantized = frames.new_zeros(frames.shape)
        for codebook in self.layers:
            quantized += codebook(frames - quantized)
        return quantized


class TimbreLayer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.ln_1, self.ln_2 = nn.LayerNorm(LATENT_CHANNELS), nn.LayerNorm(LATENT_CHANNELS)
        self.self_attn = nn.MultiheadAttention(LATENT_CHANNELS, 4, batch_first=True)
        self.ffn = nn.ModuleDict(
            {
                "ffn_1": make_same_length_conv(LATENT_CHANNELS, 1024, 5),
                "ffn_2": nn.Linear(1024, LATENT_CHANNELS),
            }
        )

    def forward(self, frames: Tensor) -> Tensor:
        normed = self.ln_1(frames)
        frames = frames + self.self_attn(normed, normed, normed, need_weights=False)[0]
        hidden = self.ffn["ffn_1"](self.ln_2(frames).mT).relu().mT
        return frames + self.ffn["ffn_2"](hidden)


class TimbreEncoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.position_emb = make_buffer_module(pe=(5000, 1, LATENT_CHANNELS))
        self.layers = nn.Sequential(*(TimbreLayer() for _ in range(4)))
        self.last_ln = nn.LayerNorm(LATENT_CHANNELS)

    def forward(self, frames: Tensor) -> Tensor:
        # Upstream indexes the encoding by batch row, so all frames of a single clip get entry 0.
        frames = frames + self.get_buffer("position_emb.pe")[0]
        return self.last_ln(self.layers(frames)).mean(1, keepdim=True)


class Decoder(nn.Module):
    """Quantises prosody, content and acoustic detail, then decodes with the latent's timbre."""

    def __init__(self) -> None:
        super().__init__()
        self.quantizer = nn.ModuleList(
            ResidualQuantizer(codebook_count) for codebook_count in (1, 2, 3)
        )
        self.timbre_encoder = TimbreEncoder()
        self.timbre_linear = nn.Linear(LATENT_CHANNELS, 2 * LATENT_CHANNELS)
        width = 1024
        self.model = nn.Sequential(make_same_length_conv(LATENT_CHANNELS, width, 7))
        for stride in reversed(STRIDES):
            upsample = nn.ConvTranspose1d(
                width, width // 2, 2 * stride, stride, (stride + 1) // 2, output_padding=stride % 2
            )
            units = [ResidualUnit(width // 2, dilation) for dilation in DILATIONS]
            self.model.append(Block(AntiAliasedSnake(width), upsample, *units))
            width //= 2
        self.model.extend([AntiAliasedSnake(width), make_same_length_conv(width, 1, 7), nn.Tanh()])

    def forward(self, latent: Tensor) -> Tensor:
        frames = latent.mT
        prosody, content, detail = self.quantizer
        quantized = prosody(frames) + content(frames)
        quantized += detail(frames - quantized)
        scale, shift = self.timbre_linear(self.timbre_encoder(frames)).chunk(2, -1)
        return self.model((functional.layer_norm(quantized, (LATENT_CHANNELS,)) * scale + shift).mT)


def load_facodec(*checkpoints: WeightFile) -> nn.Module:
    """Load the encoder and decoder `checkpoints`. The codec preserves the shape [B, 1, 200 n]."""
    codec = nn.Sequential(Encoder(), Decoder())
    for network, checkpoint in zip(codec, checkpoints, strict=True):
        state = read_checkpoint(checkpoint)
        used = {key: state[key] for key in state if not key.startswith(TRAINING_HEAD_PREFIXES)}
        load_state_strictly(network, remove_weight_norm(used), checkpoint.path())
    return codec.eval()
