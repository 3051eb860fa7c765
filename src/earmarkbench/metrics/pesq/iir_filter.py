"""Cascades of second-order sections in direct form II, in float32.

The form and the precision are part of PESQ's result: the rounding noise of the wide-band input
filter is near the model's hearing threshold, and an exact filter moves some scores by 0.02.
"""

from __future__ import annotations

import numpy as np

from earmarkbench.metrics.pesq.compilation import compile_kernel
from earmarkbench.metrics.pesq.framing import view_frames
from earmarkbench.metrics.pesq.parameters import Table

SEGMENT_COUNT = 32
"""The recursion is serial in time, so it is vectorised over this many segments of the signal."""

WARM_UP_LENGTH = 768
"""After this many samples, each of P.862's impulse responses is below float32 resolution."""

KERNEL_SIGNATURE = "void(float32[:, ::1], float32[:, ::1], float32[:, :, ::1])"


def apply_iir_filter(samples: np.ndarray, sections: Table) -> np.ndarray:
    """Filter a signal from a zero initial state.

    Args:
        samples: The float32 input.
        sections: One row (b0, b1, b2, a1, a2) per second-order section.

    Returns:
        The output, with the length of `samples`.
    """
    segment_length = -(-len(samples) // SEGMENT_COUNT)
    padded = np.zeros(WARM_UP_LENGTH + SEGMENT_COUNT * segment_length, np.float32)
    padded[WARM_UP_LENGTH:][: len(samples)] = samples
    columns = view_frames(padded, WARM_UP_LENGTH + segment_length, segment_length).T.copy()
    states = np.zeros((len(sections), 2, SEGMENT_COUNT), np.float32)
    compile_kernel(_filter_columns, KERNEL_SIGNATURE)(
        columns, np.array(sections, np.float32), states
    )
    padded[WARM_UP_LENGTH:].reshape(SEGMENT_COUNT, -1)[:] = columns[WARM_UP_LENGTH:].T
    return padded[WARM_UP_LENGTH:][: len(samples)]


def _filter_columns(columns: np.ndarray, sections: np.ndarray, states: np.ndarray) -> None:
    for index in range(len(sections)):
        b0, b1, b2 = sections[index, 0], sections[index, 1], sections[index, 2]
        a1, a2 = sections[index, 3], sections[index, 4]
        for row in range(len(columns)):
            for column in range(columns.shape[1]):
                w1, w2 = states[index, 0, column], states[index, 1, column]
                w0 = columns[row, column] - a1 * w1 - a2 * w2
                columns[row, column] = b0 * w0 + b1 * w1 + b2 * w2
                states[index, 0, column], states[index, 1, column] = w0, w1
