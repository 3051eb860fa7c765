"""Where networks run."""

from __future__ import annotations

import re
import shutil

from earmarkbench.errors import InputError


def resolve_device(device: str, is_local: bool = True) -> str:
    """The device, with "auto" resolved. Another machine's cannot be looked for."""
    if device == "auto":
        # Importing torch takes seconds, so it is asked only where NVIDIA's driver is installed.
        return (
            "cuda" if is_local and shutil.which("nvidia-smi") and count_devices("cuda") else "cpu"
        )
    if not re.fullmatch(r"cpu|mps|cuda(:\d+)?", device):
        raise InputError(f"--device takes auto, cpu, cuda, cuda:N or mps, not '{device}'.")
    kind, _, index = device.partition(":")
    if is_local and kind != "cpu" and int(index or 0) >= count_devices(kind):
        raise InputError(f"torch finds no device {device} on this machine.")
    return device


def count_devices(kind: str) -> int:
    import torch

    backend = getattr(torch, kind)
    return int(backend.device_count()) if backend.is_available() else 0


def list_devices(device: str) -> list[str]:
    """The devices that a name stands for: "cuda" is every GPU."""
    return (
        [f"cuda:{n}" for n in range(max(1, count_devices(device)))]
        if device == "cuda"
        else [device]
    )
