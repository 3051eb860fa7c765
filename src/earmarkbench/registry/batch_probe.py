"""Testing whether a plugin's batch calls agree with its single-clip calls."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from earmarkbench.audio import Audio
from earmarkbench.contracts import (
    Attack,
    Detection,
    GenerativeMethod,
    Method,
    Metric,
    Plugin,
    calls,
)
from earmarkbench.core.hashing import (
    make_seeded_rng,
)
from earmarkbench.errors import ContractError
from earmarkbench.isolation.declarations import list_batch_calls
from earmarkbench.isolation.proxies import PluginProxy
from earmarkbench.registry.probe_support import (
    OutputRecorder,
    add_noise,
    make_probe_message,
    read_speech,
    to_feature_vector,
)

# Rounding depends on the batch size, and can flip a bit or a codec's code. So the tolerance is a
# fraction of the distance between the outputs for two different clips.
RELATIVE_TOLERANCE = 0.25
ABSOLUTE_TOLERANCE = 1e-3


def probe_batch_calls(recorder: OutputRecorder, plugin: Plugin, seconds: float, rate: int) -> bool:
    """Run each batch call of a plugin on two clips, and compare it with the single-clip call.

    Args:
        recorder: Runs the calls.
        plugin: A loaded plugin.
        seconds: The duration of the clips.
        rate: The sample rate of the clips in Hz.

    Returns:
        Whether the plugin has a batch call.

    Raises:
        ContractError: The outputs disagree.
    """
    call_names = plugin.batch_calls if isinstance(plugin, PluginProxy) else list_batch_calls(plugin)
    if not call_names:
        return False
    clips = [read_speech(0, seconds, rate), add_noise(read_speech(1, seconds, rate), 10)]

    def compare_calls(
        call_name: str,
        single_call: Callable[..., Any],
        batch_call: Callable[..., Any],
        *inputs: Any,
    ) -> None:
        if call_name in call_names:
            _compare_calls(recorder, plugin, call_name, single_call, batch_call, inputs)

    if isinstance(plugin, Method):
        if not isinstance(plugin, GenerativeMethod):
            messages = [make_probe_message(plugin), 1 - make_probe_message(plugin)]
            compare_calls("embed_batch", calls.embed, calls.embed_batch, clips, messages)
            clips[0] = recorder.run_call(calls.embed, plugin, clips[0], messages[0]) or clips[0]
        compare_calls("detect_batch", calls.detect, calls.detect_batch, clips)
    compare_calls("apply_batch", _apply_attack, calls.apply_attack_batch, clips)
    compare_calls("score_batch", _score_without_reference, calls.score_batch, clips)
    return True


def _apply_attack(attack: Attack, audio: Audio) -> Audio:
    return calls.apply_attack(attack, audio, make_seeded_rng("probe"))[0]


def _score_without_reference(metric: Metric, audio: Audio) -> float:
    return calls.score(metric, audio, audio)


def _compare_calls(
    recorder: OutputRecorder,
    plugin: Any,
    call_name: str,
    single_call: Callable[..., Any],
    batch_call: Callable[..., Any],
    inputs: Sequence[Sequence[Any]],
) -> None:
    def to_matrix(outputs: Sequence[Any]) -> np.ndarray:
        return np.array(
            [_to_vector(plugin, *pair) for pair in zip(outputs, inputs[0], strict=True)]
        )

    batched = recorder.run_call(batch_call, plugin, *inputs)
    single, repeated = (
        [
            recorder.run_call(single_call, plugin, *row, seed=seed)
            for row in zip(*inputs, strict=True)
        ]
        for seed in (0, 1)
    )
    if batched is None or None in single or None in repeated:
        return
    expected = to_matrix(single)
    if np.linalg.norm(to_matrix(repeated) - expected) > ABSOLUTE_TOLERANCE:
        return  # a stochastic plugin has no single expected output
    tolerance = ABSOLUTE_TOLERANCE + RELATIVE_TOLERANCE * np.linalg.norm(expected[0] - expected[1])
    if np.linalg.norm(to_matrix(batched) - expected, axis=1).max() > tolerance:
        raise ContractError(
            f"{call_name} gave a different result than {call_name.removesuffix('_batch')} for the "
            "same clip. Return the results in the order of the clips, and let no clip affect "
            "another, as normalizing over the batch does."
        )


def _to_vector(plugin: Any, output: Audio | Detection | float, clip: Audio) -> np.ndarray:
    if isinstance(output, Audio):
        # The residual, because a watermark is small compared with the clip.
        return np.asarray(output.fitted(len(clip)).samples - clip.samples)
    if isinstance(output, Detection):
        return to_feature_vector(output, plugin)
    return np.arcsinh([output])
