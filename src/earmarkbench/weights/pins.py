"""The identity of a model file, and the local paths at which it is looked up."""

from __future__ import annotations

import os
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from earmarkbench.core.hashing import hash_values
from earmarkbench.core.paths import get_cache_directory, get_user_cache_directory
from earmarkbench.weights.checksums import Checksum

HUB_URL = "https://huggingface.co"

_GENERIC_FILE_NAMES = frozenset(
    {"config.json", "config.yaml", "model.safetensors", "pytorch_model.bin", "tokenizer.json"}
)


@dataclass(frozen=True)
class WeightPin:
    """The fields of a `WeightFile`, and all of its behaviour that needs no network."""

    folder: str
    name: str
    repo: str | None = None
    revision: str = "main"
    repo_type: str = "model"
    url: str | None = None
    sha256: str | None = None
    git_blob: str | None = None
    by_hand: bool = False

    @property
    def base_name(self) -> str:
        return PurePosixPath(self.name).name

    @property
    def checksum(self) -> Checksum | None:
        if self.sha256:
            return Checksum("SHA-256", self.sha256)
        return Checksum("git blob id", self.git_blob) if self.git_blob else None

    @property
    def has_known_hash(self) -> bool:
        return self.checksum is not None

    @property
    def source(self) -> str:
        """The URL of the file, or of its download page."""
        prefix = "" if self.repo_type == "model" else f"{self.repo_type}s/"
        return self.url or f"{HUB_URL}/{prefix}{self.repo}/resolve/{self.revision}/{self.name}"

    @property
    def manual_path(self) -> Path:
        """The path for a manually downloaded copy."""
        return list_weight_directories()[0] / self.folder / self.base_name

    @property
    def hub_repository_directory(self) -> Path:
        """The repository's directory in the Hugging Face cache."""
        # Computed without huggingface_hub, which is slow to import and absent from plugin
        # environments.
        home = os.environ.get("HF_HOME") or get_user_cache_directory() / "huggingface"
        cache = (
            os.environ.get("HF_HUB_CACHE")
            or os.environ.get("HUGGINGFACE_HUB_CACHE")
            or Path(home) / "hub"
        )
        name = f"{self.repo_type}s--{str(self.repo).replace('/', '--')}"
        return Path(os.path.expandvars(cache)).expanduser() / name

    @property
    def cache_path(self) -> Path:
        """The path of the downloaded file. It differs for each URL, hash and revision."""
        if not self.repo:
            pin_id = hash_values(self.url, self.sha256, self.git_blob)[:16]
            return get_cache_directory() / "weights" / self.folder / pin_id / self.base_name
        reference = self.hub_repository_directory / "refs" / self.revision
        commit = reference.read_text().strip() if reference.is_file() else self.revision
        return self.hub_repository_directory / "snapshots" / commit / self.name

    def find(self) -> Path | None:
        """Return the path of a local copy, without verifying it, or `None` if there is none."""
        candidates = []
        for root in list_weight_directories():
            candidates += [root / self.folder / self.base_name, root / self.folder / self.name]
            # Outside its subdirectory, only a hash identifies the model that a file belongs to.
            if self.has_known_hash and self.base_name not in _GENERIC_FILE_NAMES:
                candidates.append(root / self.base_name)
        return next((path for path in [*candidates, self.cache_path] if path.is_file()), None)


def list_weight_directories() -> list[Path]:
    """Return the directories that are searched for manually supplied weights, in order."""
    configured = os.environ.get("EARMARK_WEIGHTS")
    default = get_cache_directory() / "weights"
    return [Path(configured).expanduser().absolute(), default] if configured else [default]
