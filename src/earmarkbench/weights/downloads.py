"""Downloading weight files, and explaining why one is unavailable.

The HTTP clients are imported on demand, so that listing plugins stays fast.
"""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from earmarkbench.errors import UnavailableError
from earmarkbench.weights.pins import WeightPin

if TYPE_CHECKING:
    from earmarkbench.weights.transfer import RemoteFile


def probe_weight_file(pin: WeightPin) -> RemoteFile:
    """Return the file's size and checksum from one request, or raise `UnavailableError`."""
    from earmarkbench.weights import hub, transfer

    _require_downloadable(pin)
    return hub.probe_hub_file(pin)[0] if pin.repo else transfer.probe_url(pin.source, pin.checksum)


def get_download_error(pin: WeightPin) -> str | None:
    """Return the reason why the file cannot be downloaded, or `None` if it can."""
    try:
        probe_weight_file(pin)
    except UnavailableError as error:
        return str(error)
    return None


def download_weight_file(pin: WeightPin) -> Path:
    """Download and verify the file, and return its path in the cache."""
    from earmarkbench.weights import hub, transfer

    label = f"{pin.folder}/{pin.base_name}"
    try:
        _require_downloadable(pin)
        if pin.repo:
            path = hub.download_hub_file(pin, label)
        else:
            path = pin.cache_path
            transfer.download_file(transfer.probe_url(pin.source, pin.checksum), path, label, path)
    except (UnavailableError, OSError) as error:
        raise UnavailableError(
            f"{pin.base_name} cannot be downloaded ({error}). {format_manual_instructions([pin])}"
        ) from error
    return path


def format_manual_instructions(pins: Sequence[WeightPin]) -> str:
    """Return text that gives the source and the destination path of each file."""
    steps = "".join(f"\n    {pin.source}\n      -> {pin.manual_path}" for pin in pins)
    if any(pin.by_hand for pin in pins):
        return f"Download the files manually:{steps}"
    return f"Repeat the command with network access, or download the files manually:{steps}"


def _require_downloadable(pin: WeightPin) -> None:
    from huggingface_hub import constants

    if pin.by_hand:
        raise UnavailableError("the source is a web page, not a direct link")
    if constants.is_offline_mode():
        raise UnavailableError("HF_HUB_OFFLINE is set")
