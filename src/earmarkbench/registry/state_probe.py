"""Testing whether a detector depends on earlier calls of `embed`."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from earmarkbench.audio import Audio
from earmarkbench.contracts import (
    Detection,
    GenerativeMethod,
    Method,
    Prompt,
    calls,
)
from earmarkbench.core.hashing import (
    make_seeded_rng,
)
from earmarkbench.errors import ContractError
from earmarkbench.isolation.proxies import PluginProxy
from earmarkbench.registry.probe_support import (
    PROMPT_TEXTS,
    OutputRecorder,
    add_noise,
    make_probe_message,
    read_speech,
    to_feature_vector,
)

# A stochastic detector stays consistent with the embedded message for this many rounds with a
# probability of about 1e-7 per bit. A stateless deterministic one is cleared after one round.
MAX_STATE_ROUNDS = 12
INITIAL_DETECTION_COUNT = 3
SCORE_TOLERANCE = 1e-4
PERTURBED_SAMPLE_COUNT = 16


class StateProbe:
    """Detects fixed inputs after different sequences of `embed` calls.

    Args:
        recorder: Runs the calls.
        method: A loaded post-hoc or generative method.
        seconds: The duration of the inputs.
        rate: The sample rate of the inputs in Hz.
    """

    def __init__(self, recorder: OutputRecorder, method: Method, seconds: float, rate: int) -> None:
        self._recorder, self._method = recorder, method
        # The second clip has the length of the first, and the third has another.
        durations = (seconds, seconds, seconds + 0.25)
        self._clips = [read_speech(index, value, rate) for index, value in enumerate(durations)]
        self._unwatermarked = add_noise(self._clips[0], 40)
        self._message = make_probe_message(method)

    def run_round_trip(self) -> tuple[Audio | None, Detection | None]:
        """Return watermarked audio and its detection, each `None` if its call raised.

        Raises:
            ContractError: A detection depends on what was embedded.
        """
        initial = [self._detect_clip(self._unwatermarked) for _ in range(INITIAL_DETECTION_COUNT)]
        watermarked = self._embed_clip(0, self._message)
        if watermarked is None:
            for audio in self._clips[1:]:
                self._detect_clip(audio)
            return None, None
        inputs = [watermarked, self._unwatermarked]
        after_same, after_others = [], []
        for round_index in range(MAX_STATE_ROUNDS):
            if round_index:
                self._embed_clip(0, self._message)
            after_same.append([self._detect_clip(audio) for audio in inputs])
            for clip_index in range(len(self._clips)):
                self._embed_clip(clip_index, 1 - self._message)
            after_others.append([self._detect_clip(audio) for audio in inputs])
            later = [detections[1] for detections in after_same + after_others]
            if not self._are_separated(after_same, after_others) and not self._has_switched(
                initial, later
            ):
                break
        else:
            raise _make_state_error()
        detection = after_same[0][0]
        self._reject_memorized_output(watermarked, detection)
        self._reject_exact_match(watermarked, detection)
        return watermarked, detection

    def _reject_exact_match(self, watermarked: Audio, detection: Detection | None) -> None:
        """Catch a lookup by the output of `embed` in storage that outlives the process.

        A change of any one sample defeats a lookup, whereas even a fragile watermark survives the
        smallest float32 step in most samples.
        """
        if not self._is_detected(detection):
            return
        for index in np.linspace(0, len(watermarked) - 1, PERTURBED_SAMPLE_COUNT, dtype=int):
            samples = watermarked.samples.copy()
            samples[index] = np.nextafter(samples[index], np.float32(np.inf))
            if self._is_detected(self._detect_clip(watermarked.with_samples(samples))):
                return
        # A stochastic detector may have been right by chance.
        if all(self._is_detected(self._detect_clip(watermarked)) for _ in range(MAX_STATE_ROUNDS)):
            raise ContractError(
                "detect recognises the exact output of embed, but no copy that differs in the last "
                "bit of one sample. It must read the watermark from the audio alone: keep no state "
                "from embed in a file or a database."
            )

    def _is_detected(self, detection: Detection | None) -> bool:
        if detection is None or not self._method.bits:
            return detection is not None and calls.is_present(detection, self._method)
        return detection.bits is not None and np.array_equal(detection.bits, self._message)

    def _reject_memorized_output(self, watermarked: Audio, detection: Detection | None) -> None:
        """Catch a lookup by the exact output of `embed`, which no order of calls reveals."""
        if not isinstance(self._method, PluginProxy):
            return
        perturbed = watermarked.with_samples(watermarked.samples * np.float32(1 + 1e-6))
        if self._are_equal([detection, self._detect_clip(perturbed)]):
            return
        # A fragile watermark is as sensitive, but a new process detects it too.
        before = [self._detect_clip(watermarked) for _ in range(MAX_STATE_ROUNDS)]
        if self._are_equal(before):
            self._method.connection.reset_process()
            if self._has_switched(before, [self._detect_clip(watermarked) for _ in before]):
                raise _make_state_error()

    def _embed_clip(self, index: int, message: np.ndarray) -> Audio | None:
        method, clip = self._method, self._clips[index]
        if not isinstance(method, GenerativeMethod):
            return self._recorder.run_call(calls.embed, method, clip, message)
        has_audio_prompt = "audio" in method.host.prompts
        prompt = Prompt(clip) if has_audio_prompt else Prompt(text=PROMPT_TEXTS[index])
        rng = make_seeded_rng("probe")
        return self._recorder.run_call(calls.generate, method, prompt, rng, message)

    def _detect_clip(self, audio: Audio) -> Detection | None:
        return self._recorder.run_call(calls.detect, self._method, audio)

    def _are_equal(self, detections: Sequence[Detection | None]) -> bool:
        features = np.array(
            [to_feature_vector(detection, self._method) for detection in detections]
        )
        return bool(np.ptp(features, axis=0).max() <= SCORE_TOLERANCE)

    def _has_switched(
        self, before: Sequence[Detection | None], after: Sequence[Detection | None]
    ) -> bool:
        """Return whether the detections are constant within each group and differ between them."""
        is_constant = self._are_equal(before) and self._are_equal(after)
        return is_constant and not self._are_equal([before[0], after[0]])

    def _are_separated(self, *groups: Sequence[Sequence[Detection | None]]) -> bool:
        """Return whether some feature is always higher in one of two groups than in the other."""
        first, second = (
            np.array(
                [[to_feature_vector(detection, self._method) for detection in row] for row in group]
            )
            for group in groups
        )
        gap = np.maximum(first.min(0) - second.max(0), second.min(0) - first.max(0))
        return bool(gap.max() > SCORE_TOLERANCE)


def _make_state_error() -> ContractError:
    return ContractError(
        "detect gave different results for the same audio, depending on earlier calls of embed. "
        "It must read the watermark from the audio alone: keep no state from embed in an "
        "attribute, a global or a file."
    )
