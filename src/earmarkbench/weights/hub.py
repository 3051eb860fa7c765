"""Downloads from the Hugging Face Hub into its standard cache.

huggingface_hub supplies the address, the token and the metadata. Its own `hf_hub_download` is not
used, because it neither resumes in a new process nor verifies the content.
"""

from __future__ import annotations

import re
from pathlib import Path

import huggingface_hub
from huggingface_hub import constants
from huggingface_hub.utils import build_hf_headers

from earmarkbench.core.hashing import hash_values
from earmarkbench.core.paths import write_atomically
from earmarkbench.weights import transfer
from earmarkbench.weights.checksums import Checksum
from earmarkbench.weights.pins import HUB_URL, WeightPin
from earmarkbench.weights.transfer import DownloadError, RemoteFile


def probe_hub_file(pin: WeightPin) -> tuple[RemoteFile, str]:
    """Return the file's metadata, and the commit that its revision resolves to."""
    # Without a pinned hash the server is trusted, so it must be the one that the pin names.
    if not pin.has_known_hash and constants.ENDPOINT != HUB_URL:
        raise DownloadError(
            f"{pin.base_name} has no pinned hash, so a copy from the mirror in HF_ENDPOINT cannot "
            f"be verified; unset HF_ENDPOINT to download it from {HUB_URL}"
        )
    try:
        url = huggingface_hub.hf_hub_url(
            str(pin.repo), pin.name, repo_type=pin.repo_type, revision=pin.revision
        )
    except ValueError as error:
        raise DownloadError(str(error)) from error
    with transfer.guard_probe(url):
        metadata = huggingface_hub.get_hf_file_metadata(
            url, timeout=transfer.CONNECT_TIMEOUT_SECONDS
        )
    commit = metadata.commit_hash or ""
    if not re.fullmatch(r"[0-9a-f]{40}", commit):
        raise DownloadError(f"the server reported the commit {commit!r}, expected 40 hex digits")
    remote = RemoteFile(
        url,
        metadata.size,
        pin.checksum or _parse_etag(metadata.etag or ""),
        headers=build_hf_headers(),
        min_timeout_seconds=constants.HF_HUB_DOWNLOAD_TIMEOUT,
    )
    return remote, commit


def download_hub_file(pin: WeightPin, label: str) -> Path:
    remote, commit = probe_hub_file(pin)
    repository = pin.hub_repository_directory
    destination = repository / "snapshots" / commit / pin.name
    staging_path = repository / "blobs" / f"earmark-{hash_values(commit, pin.name)[:16]}"
    transfer.download_file(remote, destination, label, staging_path)
    if commit != pin.revision:
        with write_atomically(repository / "refs" / pin.revision) as partial_path:
            partial_path.write_text(commit)
    return destination


def _parse_etag(etag: str) -> Checksum:
    """The Hub's ETag is the SHA-256 of a large file, and the git blob id of any other."""
    if not re.fullmatch(r"[0-9a-f]{40}|[0-9a-f]{64}", etag):
        raise DownloadError(f"the server reported the ETag {etag!r}, expected a hash")
    return Checksum("SHA-256" if len(etag) == 64 else "git blob id", etag)
