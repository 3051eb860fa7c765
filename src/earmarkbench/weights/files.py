"""The public declaration of a model file."""

from __future__ import annotations

from pathlib import Path

from earmarkbench.errors import UnavailableError
from earmarkbench.weights.pins import WeightPin, list_weight_directories

__all__ = ["WeightFile", "list_weight_directories"]


class WeightFile(WeightPin):
    """One file of a model, from a Hugging Face repository or a URL.

    Args:
        folder: The subdirectory of `$EARMARK_WEIGHTS` in which a manually supplied copy is looked
            up, under the file's base name.
        name: The file's path in the repository, or its name.
        repo: The Hugging Face repository, such as "facebook/audioseal".
        revision: The commit, branch or tag of `repo`.
        repo_type: "model", "dataset" or "space".
        url: The file's address, if there is no `repo`.
        sha256: The expected SHA-256, in hexadecimal.
        git_blob: The expected git blob id, if the SHA-256 is unknown.
        by_hand: Whether `url` is a web page, so that the file must be downloaded manually.
    """

    def path(self) -> Path:
        """Return the path of the verified file, after downloading it if necessary.

        Raises:
            UnavailableError: The download failed, or the local copy has the wrong hash.
        """
        path = self.find()
        if path is None:
            # Imported here because a plugin's own interpreter has no HTTP client.
            from earmarkbench.weights.downloads import download_weight_file

            path = download_weight_file(self)
        if self.checksum and (mismatch := self.checksum.describe_mismatch(path)):
            raise UnavailableError(
                f"{path} is truncated or is not the pinned file: its hash differs ({mismatch}). "
                f"Delete it, or replace it with {self.source}"
            )
        return path
