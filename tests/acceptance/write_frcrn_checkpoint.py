"""Usage, in clearvoice's environment: python write_frcrn_checkpoint.py OUTPUT_PATH"""

import sys
from types import SimpleNamespace

import torch
from seeded_weights import make_seeded_tensor

from earmarkbench.core.compatibility import patch_imports

if __name__ == "__main__":
    with patch_imports("clearvoice"):
        from clearvoice.models.frcrn_se.frcrn import FRCRN_SE_16K

    stft_config = SimpleNamespace(win_len=640, win_inc=320, fft_len=640, win_type="hann")
    network = FRCRN_SE_16K(stft_config).model
    seeded_state = {
        name: make_seeded_tensor(name, tensor.shape)
        for name, tensor in network.named_parameters()
        if name.startswith("unet")
    }
    torch.save({"model": network.state_dict() | seeded_state}, sys.argv[1])
