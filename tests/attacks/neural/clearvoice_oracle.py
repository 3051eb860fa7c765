"""Writes seeded checkpoints, and denoises DIRECTORY/input.npy with ClearerVoice's functions.

Usage, in clearvoice's environment: python clearvoice_oracle.py DIRECTORY SITE_PACKAGES

SITE_PACKAGES supplies the libraries that ClearerVoice's file handling needs and FRCRN does not.
"""

import sys
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import MagicMock

import numpy as np
import torch
from seeded_weights import make_seeded_tensor

from earmarkbench.core.compatibility import patch_imports


def main(directory):
    import yaml

    # Imported by ClearerVoice's modules, for other models and for reading files.
    unused_modules = ("torchaudio", "pydub", "librosa.util", "librosa.filters")
    sys.modules |= {name: MagicMock() for name in unused_modules}
    with patch_imports("clearvoice"):
        import clearvoice
        from clearvoice.dataloader.dataloader import audio_norm
        from clearvoice.models.frcrn_se.frcrn import FRCRN_SE_16K
        from clearvoice.utils.decode import decode_one_audio_frcrn_se_16k

    config_path = Path(clearvoice.__file__).parent / "config" / "inference" / "FRCRN_SE_16K.yaml"
    config = SimpleNamespace(**yaml.safe_load(config_path.read_text()))
    model = FRCRN_SE_16K(config).model.eval().requires_grad_(False)
    for name, tensor in model.named_parameters():
        if name.startswith("unet"):
            tensor.copy_(make_seeded_tensor(name, tensor.shape))
    torch.save({"model": model.state_dict()}, directory / "complete.pt")
    torch.save({"model": dict(list(model.state_dict().items())[:-1])}, directory / "partial.pt")

    samples = np.load(directory / "input.npy")
    scaled, inverse_gain = audio_norm(samples)
    output = decode_one_audio_frcrn_se_16k(model, "cpu", scaled[None], config)
    np.save(directory / "output.npy", output[: len(samples)] * inverse_gain)


if __name__ == "__main__":
    sys.path.append(sys.argv[2])
    main(Path(sys.argv[1]))
