"""ELU computed with exp. torch uses expm1, which on a CPU is slower than a codec's convolutions."""

from __future__ import annotations

import torch
from torch import Tensor, nn


class Elu(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        if not x.is_cpu or x.requires_grad:
            return nn.functional.elu(x)
        negative_branch = x.clamp(max=0).exp_().sub_(1)
        return torch.maximum(x, negative_branch, out=negative_branch)


def replace_elus[Network: nn.Module](network: Network) -> Network:
    """Replace each `nn.ELU` with alpha 1 in `network` by `Elu`, in place, and return `network`."""
    for parent in list(network.modules()):
        for name, child in parent.named_children():
            if type(child) is nn.ELU and child.alpha == 1:
                setattr(parent, name, Elu())
    return network
