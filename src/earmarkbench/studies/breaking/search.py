"""Finding the mildest breaking setting with few evaluations, on a non-monotonic curve."""

from __future__ import annotations

import itertools
import math
from dataclasses import dataclass, field

# A third of a short grid is too few evaluations to scan it.
MIN_EVALUATIONS = 5
# A TPR this far below that of a stronger setting is a local minimum, not noise.
MIN_DIP_DEPTH = 0.05


@dataclass
class BreakSearch:
    """A search over the indices 0 (mild) to `size` - 1 (severe). The caller fills in `tprs`.

    It scans from mild to severe in strides, and bisects before the first broken setting. Remaining
    evaluations probe settings next to local minima of the TPR.
    """

    size: int
    min_tpr: float
    tprs: dict[int, float] = field(default_factory=dict)

    @property
    def budget(self) -> int:
        return max(self.size // 3, min(self.size, MIN_EVALUATIONS))

    @property
    def first_broken_index(self) -> int | None:
        return min((i for i, tpr in self.tprs.items() if tpr < self.min_tpr), default=None)

    @property
    def last_held_index(self) -> int | None:
        """The last evaluated index before the break at which the watermark holds."""
        end = self.size if self.first_broken_index is None else self.first_broken_index
        return max(
            (i for i, tpr in self.tprs.items() if i < end and not math.isnan(tpr)), default=None
        )

    def select_next_index(self) -> int | None:
        if len(self.tprs) >= self.budget:
            return None
        broken = self.first_broken_index
        if broken is None and (
            unscanned := [i for i in self._list_scan_indices() if i not in self.tprs]
        ):
            return unscanned[0]
        probed = [-1, *sorted(i for i in self.tprs if broken is None or i <= broken)]
        gaps = [(low, high) for low, high in itertools.pairwise(probed) if high - low > 1]
        if gaps and gaps[-1][1] == broken:
            return sum(gaps[-1]) // 2
        minima = [
            (self.tprs[end], gap) for gap in gaps for end in gap if self._is_local_minimum(end)
        ]
        return sum(min(minima)[1]) // 2 if minima else None

    def _list_scan_indices(self) -> list[int]:
        def count_evaluations(stride: int) -> int:
            return math.ceil(self.size / stride) + math.ceil(math.log2(stride))

        strides = range(1, self.size + 1)
        stride = next(
            (s for s in strides if count_evaluations(s) <= self.budget),
            min(strides, key=count_evaluations),
        )
        return [*range(stride - 1, self.size - 1, stride), self.size - 1]

    def _is_local_minimum(self, index: int) -> bool:
        stronger_tprs = (tpr for other, tpr in self.tprs.items() if other > index)
        return index in self.tprs and any(
            tpr > self.tprs[index] + MIN_DIP_DEPTH for tpr in stronger_tprs
        )
