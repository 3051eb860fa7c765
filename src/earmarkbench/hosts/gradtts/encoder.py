"""Grad-TTS's text encoder and duration predictor, for one text at a time.

Attribute names are those of the official checkpoint.
"""

from __future__ import annotations

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from earmarkbench.attacks.neural.layers import make_same_length_conv

SYMBOL_COUNT, WIDTH, HEADS, LAYERS = 149, 192, 2, 6
MAX_RELATIVE_DISTANCE = 4  # in symbols, for the relative position embeddings


class ChannelNorm(nn.Module):
    def __init__(self, width: int = WIDTH) -> None:
        super().__init__()
        self.gamma, self.beta = nn.Parameter(torch.ones(width)), nn.Parameter(torch.zeros(width))

    def forward(self, x: Tensor) -> Tensor:
        return functional.layer_norm(x.mT, self.gamma.shape, self.gamma, self.beta, eps=1e-4).mT


class Prenet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.conv_layers = nn.ModuleList(make_same_length_conv(WIDTH, WIDTH, 5) for _ in range(3))
        self.norm_layers = nn.ModuleList(ChannelNorm() for _ in range(3))
        self.proj = nn.Conv1d(WIDTH, WIDTH, 1)

    def forward(self, x: Tensor) -> Tensor:
        hidden = x
        for conv, norm in zip(self.conv_layers, self.norm_layers, strict=True):
            hidden = norm(conv(hidden)).relu()
        return x + self.proj(hidden)


class RelativeAttention(nn.Module):
    """Self-attention with a learnt key and value for each short distance (Shaw et al., 2018)."""

    def __init__(self) -> None:
        super().__init__()
        self.conv_q, self.conv_k, self.conv_v, self.conv_o = (
            nn.Conv1d(WIDTH, WIDTH, 1) for _ in range(4)
        )
        self.emb_rel_k, self.emb_rel_v = (
            nn.Parameter(torch.zeros(1, 2 * MAX_RELATIVE_DISTANCE + 1, WIDTH // HEADS))
            for _ in range(2)
        )

    def forward(self, x: Tensor) -> Tensor:
        query, key, value = (
            conv(x).unflatten(0, (HEADS, -1)).mT for conv in (self.conv_q, self.conv_k, self.conv_v)
        )
        length = x.shape[-1]
        offsets = torch.arange(-MAX_RELATIVE_DISTANCE, MAX_RELATIVE_DISTANCE + 1, device=x.device)
        neighbours = torch.arange(length, device=x.device)[:, None] + offsets
        in_range = (neighbours >= 0) & (neighbours < length)
        neighbours = neighbours.clamp(0, length - 1).expand(HEADS, -1, -1)

        scores = (query @ key.mT).scatter_add(2, neighbours, query @ self.emb_rel_k.mT * in_range)
        attention = (scores / math.sqrt(WIDTH // HEADS)).softmax(dim=2)
        context = attention @ value + (attention.gather(2, neighbours) * in_range) @ self.emb_rel_v
        return self.conv_o(context.mT.flatten(0, 1))


class FeedForward(nn.Module):
    def __init__(self, hidden: int = 768) -> None:
        super().__init__()
        self.conv_1 = make_same_length_conv(WIDTH, hidden, 3)
        self.conv_2 = make_same_length_conv(hidden, WIDTH, 3)

    def forward(self, x: Tensor) -> Tensor:
        return self.conv_2(self.conv_1(x).relu())


class Transformer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.attn_layers, self.norm_layers_1, self.ffn_layers, self.norm_layers_2 = (
            nn.ModuleList(layer_class() for _ in range(LAYERS))
            for layer_class in (RelativeAttention, ChannelNorm, FeedForward, ChannelNorm)
        )

    def forward(self, x: Tensor) -> Tensor:
        for layer in range(LAYERS):
            x = self.norm_layers_1[layer](x + self.attn_layers[layer](x))
            x = self.norm_layers_2[layer](x + self.ffn_layers[layer](x))
        return x


class DurationPredictor(nn.Module):
    def __init__(self, hidden: int = 256) -> None:
        super().__init__()
        self.conv_1, self.norm_1 = make_same_length_conv(WIDTH, hidden, 3), ChannelNorm(hidden)
        self.conv_2, self.norm_2 = make_same_length_conv(hidden, hidden, 3), ChannelNorm(hidden)
        self.proj = nn.Conv1d(hidden, 1, 1)

    def forward(self, x: Tensor) -> Tensor:
        x = self.norm_1(self.conv_1(x).relu())
        return self.proj(self.norm_2(self.conv_2(x).relu()))[0].exp()


class TextEncoder(nn.Module):
    """Maps symbol IDs [n] to the prior mean [80, frames] of the diffusion."""

    def __init__(self) -> None:
        super().__init__()
        self.emb = nn.Embedding(SYMBOL_COUNT, WIDTH)
        self.prenet = Prenet()
        self.encoder = Transformer()
        self.proj_m = nn.Conv1d(WIDTH, 80, 1)
        self.proj_w = DurationPredictor()

    def forward(self, symbols: Tensor, length_scale: float) -> Tensor:
        x = self.encoder(self.prenet(self.emb(symbols).T * math.sqrt(WIDTH)))
        durations = self.proj_w(x).ceil() * length_scale
        frames = torch.arange(max(int(durations.sum()), 1), device=x.device)
        return self.proj_m(x)[:, torch.searchsorted(durations.cumsum(0), frames, right=True)]
