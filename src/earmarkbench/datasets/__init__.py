"""Discovery of a run's clips in directories, manifests and known speech corpora."""

from earmarkbench.datasets.clip import Clip
from earmarkbench.datasets.pairing import pair_clips
from earmarkbench.datasets.sources import ClipSelection, discover_clips, find_clips

__all__ = ["Clip", "ClipSelection", "discover_clips", "find_clips", "pair_clips"]
