"""A small AlignMark variant over Mimi, trained here. It is not the authors' model."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from earmarkbench.attacks.neural.codecs import Mimi
from earmarkbench.baselines.alignmark import AlignMarkFamily
from earmarkbench.baselines.alignmark.config import COMPACT_FILE, AlignMarkConfig
from earmarkbench.errors import InputError
from earmarkbench.networks.records import read_training_record


@dataclass
class AlignMarkCompact(AlignMarkFamily):
    """A small AlignMark variant over Mimi, trained here. Not the authors' model.

    Args:
        checkpoint: File or directory from `earmark train alignmark --compact`. Default: the shipped
            model.
    """

    checkpoint: Path | None = None

    provenance = "trained-here"
    licence = "MIT; Mimi's weights CC BY 4.0"
    packages = ("torch", "torchaudio", "transformers>=5.27", "safetensors")
    weights = Mimi.weights

    def __post_init__(self) -> None:
        path = Path(self.checkpoint or Path(__file__).parent).expanduser().absolute()
        self._path = path / COMPACT_FILE if path.is_dir() else path
        if not self._path.is_file():
            raise InputError(
                f"checkpoint {self._path} does not exist. "
                "Create it with `earmark train alignmark --compact`."
            )
        record = read_training_record(self._path, "alignmark")
        self._config, self.trained_against = (
            AlignMarkConfig.from_record(record),
            record["trained_against"],
        )
        self.files = (self._path,)

    def load(self) -> None:
        from earmarkbench.baselines.alignmark.network import AlignMarkNetwork
        from earmarkbench.networks.mimi import MimiCodec
        from earmarkbench.weights.checkpoints import load_state_strictly, read_checkpoint

        self._network = AlignMarkNetwork(self._config).to(self.device)
        load_state_strictly(self._network, read_checkpoint(self._path), self._path)
        self._codec = MimiCodec(Mimi.build(*self.weights)).to(self.device)
