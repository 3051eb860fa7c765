"""The conformance checks of `earmark check`, which authors can also run in their own tests."""

from __future__ import annotations

import copy
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from earmarkbench.audio import Audio
from earmarkbench.audio_files import read_audio
from earmarkbench.contracts import Detection, GenerativeMethod, Method, Prompt, calls
from earmarkbench.contracts.validation import make_missing_score_error
from earmarkbench.core.hashing import make_seeded_rng
from earmarkbench.core.paths import SHIPPED_CLIPS_DIRECTORY
from earmarkbench.errors import UnavailableError, format_error, is_machine_error
from earmarkbench.isolation.declarations import validate_declarations
from earmarkbench.registry.batch_probe import probe_batch_calls
from earmarkbench.registry.loading import load_method
from earmarkbench.registry.plugin_info import bind_host, describe_plugin
from earmarkbench.registry.probe_support import OutputRecorder
from earmarkbench.registry.readiness import prepare_plugin
from earmarkbench.registry.state_probe import StateProbe

PASSED, FAILED, NOT_RUN = "passed", "FAILED", "not run"
MIN_ACCURACY = 0.9
TOLERANCE = 1e-5


@dataclass(frozen=True)
class CheckResult:
    """The `outcome` of the check `name`, with the reason or the fix in `detail`."""

    name: str
    outcome: str
    detail: str = ""


@dataclass(frozen=True)
class ConformanceReport:
    """The results of all checks. `str` formats them, one per line."""

    results: tuple[CheckResult, ...]

    @property
    def failures(self) -> list[CheckResult]:
        return [result for result in self.results if result.outcome == FAILED]

    def __str__(self) -> str:
        lines = [
            f"{result.outcome:8} {result.name}{result.detail and ': '}{result.detail}"
            for result in self.results
        ]
        outcomes = [result.outcome for result in self.results]
        counts = (f"{outcomes.count(name)} {name.lower()}" for name in (PASSED, FAILED, NOT_RUN))
        return "\n".join([*lines, ", ".join(counts)])


def check(
    method: str | Method | type[Method],
    *,
    real_weights: bool = True,
    host: str | None = None,
    device: str = "cpu",
    seconds: float | None = None,
) -> ConformanceReport:
    """Run the conformance checks on a method.

    Args:
        method: A spec, a class, or an instance that has not been loaded.
        real_weights: If false, the checks that need a working watermark are reported as not run.
        host: The spec of the host, for a generative method.
        device: The torch device.
        seconds: The duration of the test clips, to shorten them for a slow method.

    Returns:
        The outcome of each check. If the first one fails, the others are not run, since they would
        fail with the same error.
    """
    if isinstance(method, str):
        info = bind_host(
            describe_plugin("method", method), describe_plugin("host", host) if host else None
        )
        try:
            prepare_plugin(info)
        except UnavailableError as error:
            skipped = (CheckResult(name, NOT_RUN) for name in _CHECKS)
            return ConformanceReport((CheckResult("loading", NOT_RUN, str(error)), *skipped))
    fixture = _Fixture(_make_factory(method, host, device), seconds, real_weights)
    results: list[CheckResult] = []
    for name in _CHECKS:
        is_blocked = results and results[0].outcome == FAILED
        results.append(CheckResult(name, NOT_RUN) if is_blocked else _run_check(name, fixture))
    return ConformanceReport(tuple(results))


def _run_check(name: str, fixture: _Fixture) -> CheckResult:
    if name in _CHECKS_NEEDING_REAL_WEIGHTS and not fixture.has_real_weights:
        return CheckResult(name, NOT_RUN, "it needs real weights")
    try:
        failure = _CHECKS[name](fixture)
    except _NotApplicableError as reason:
        return CheckResult(name, NOT_RUN, str(reason))
    except Exception as error:
        if is_machine_error(error):
            raise
        failure = f"{fixture.current_call}: {format_error(error)}"
    return CheckResult(name, FAILED, failure) if failure else CheckResult(name, PASSED)


def _make_factory(
    method: str | Method | type[Method], host: str | None, device: str
) -> Callable[[], Method]:
    if isinstance(method, str):
        return lambda: load_method(method, device, host)
    prototype = method() if isinstance(method, type) else method
    validate_declarations(prototype)

    def create_instance() -> Method:
        instance = copy.deepcopy(prototype)
        instance.device = device
        instance.load()
        return instance

    return create_instance


class _NotApplicableError(Exception):
    pass


class _Fixture:
    """The method under test, and the audio that several checks share."""

    watermarked: Audio
    detection: Detection
    """The first check sets these two, from `speech` and `message`."""

    def __init__(
        self, create_instance: Callable[[], Method], seconds: float | None, has_real_weights: bool
    ) -> None:
        self.method = create_instance()
        self.detect_only_instance = create_instance()
        self.has_real_weights = has_real_weights
        self.current_call = ""
        self._seconds = seconds
        self.message = make_seeded_rng("conformance").permutation(self.method.bits) % 2
        self.speech = self.read_clip(0)

    def read_clip(self, index: int) -> Audio:
        path = sorted(SHIPPED_CLIPS_DIRECTORY.glob("*.flac"))[index]
        clip = read_audio(path).resampled(self.method.rate)
        seconds = max(self._seconds or clip.seconds, self.method.min_seconds)
        return clip.with_samples(np.resize(clip.samples, int(np.ceil(seconds * clip.rate))))

    def embed(self, audio: Audio, message: np.ndarray | None) -> Audio:
        """Return the watermarked audio, or the unwatermarked one if `message` is `None`."""
        self.current_call = f"embedding in {len(audio)} samples at {audio.rate} Hz"
        if isinstance(self.method, GenerativeMethod):
            rng = make_seeded_rng("conformance")
            return calls.generate(self.method, Prompt(audio), rng, message)
        return audio if message is None else calls.embed(self.method, audio, message)

    def detect(self, audio: Audio, method: Method | None = None) -> Detection:
        self.current_call = f"detecting in {len(audio)} samples at {audio.rate} Hz"
        return calls.detect(method or self.method, audio)

    def find_recovery_failure(self, detection: Detection, message: np.ndarray) -> str | None:
        """Return why `detection` does not recover `message`, or `None` if it does."""
        bit_count = self.method.bits
        if bit_count and detection.bits is None:
            return "detect found no message in clean watermarked speech"
        correct_count = int(np.sum(detection.bits == message)) if bit_count else 0
        if correct_count < MIN_ACCURACY * bit_count:
            return (
                f"detect decoded {correct_count} of {bit_count} bits correctly, expected at least "
                f"{MIN_ACCURACY:.0%}. Check the order and polarity of the bits, and the strength "
                "of the watermark"
            )
        if self.method.threshold is not None and not calls.is_present(detection, self.method):
            return (
                f"watermarked speech scored {detection.score}, below the threshold of "
                f"{self.method.threshold}"
            )
        return None


def _are_detections_equal(first: Detection, second: Detection) -> bool:
    scores = [-np.inf if item.score is None else item.score for item in (first, second)]
    bits = [None if item.bits is None else item.bits.tolist() for item in (first, second)]
    return bits[0] == bits[1] and bool(np.isclose(scores[0], scores[1], atol=TOLERANCE))


def _check_outputs(fixture: _Fixture) -> str | None:
    fixture.watermarked = fixture.embed(fixture.speech, fixture.message)
    fixture.detection = fixture.detect(fixture.watermarked)
    needs_score = fixture.has_real_weights and fixture.method.threshold is not None
    if needs_score and fixture.detection.score is None:
        raise make_missing_score_error(fixture.method, "for its own watermark")
    return None


def _check_round_trip(fixture: _Fixture) -> str | None:
    return fixture.find_recovery_failure(fixture.detection, fixture.message)


def _check_two_messages(fixture: _Fixture) -> str | None:
    if not fixture.method.bits:
        raise _NotApplicableError("the method has no payload")
    inverted_message = 1 - fixture.message
    watermarked = fixture.embed(fixture.speech, inverted_message)
    if np.array_equal(watermarked.samples, fixture.watermarked.samples):
        return "two messages gave the same audio. embed must use its message"
    return fixture.find_recovery_failure(fixture.detect(watermarked), inverted_message)


def _check_determinism(fixture: _Fixture) -> str | None:
    first, second = fixture.watermarked, fixture.embed(fixture.speech, fixture.message)
    fix = "Seed every random generator, and call eval() on models"
    if len(first) != len(second) or not np.allclose(first.samples, second.samples, 0, TOLERANCE):
        return f"embedding twice gave different audio. {fix}"
    if not _are_detections_equal(fixture.detection, fixture.detect(first)):
        return f"detecting twice gave different results. {fix}"
    return None


def _check_lengths(fixture: _Fixture) -> str | None:
    speech = fixture.speech
    min_length = int(np.ceil(max(fixture.method.min_seconds, 0.25) * speech.rate))
    samples = np.roll(speech.samples, -len(speech) // 4)
    try:
        for length in (min_length, min_length + 37):
            clip = speech.with_samples(np.resize(samples, length))
            fixture.detect(fixture.embed(clip, fixture.message))
        # An attack may shorten the clip below min_seconds.
        fixture.detect(speech.with_samples(samples[: min_length // 2]))
    except Exception as error:
        return (
            f"{fixture.current_call}: {format_error(error).rstrip('.')}. Accept any length from "
            "min_seconds up; below it, detect should return Detection(None)"
        )
    return None


def _check_rates(fixture: _Fixture) -> str | None:
    rates = (16000, 22050, 48000) if fixture.method.rate is None else (48000,)
    for rate in rates:
        watermarked = fixture.embed(fixture.speech.resampled(rate), fixture.message)
        if failure := fixture.find_recovery_failure(fixture.detect(watermarked), fixture.message):
            return f"with audio at {rate} Hz, {failure}. Declare the rate that the method needs"
    return None


def _check_silence(fixture: _Fixture) -> str | None:
    silence = fixture.speech.with_samples(np.zeros(len(fixture.speech)))
    try:
        fixture.embed(silence, fixture.message)
        fixture.detect(silence)
    except Exception as error:
        return (
            f"{fixture.current_call}, all zero: {format_error(error).rstrip('.')}. For silence, "
            "embed may return its input, and detect may return Detection(None)"
        )
    return None


def _check_false_positives(fixture: _Fixture) -> str | None:
    fixture.embed(fixture.speech, fixture.message)  # exposes a detector that stores the message
    clips = (fixture.embed(fixture.read_clip(index), None) for index in range(1, 7))
    detections = [fixture.detect(clip) for clip in clips]
    positive_count = sum(calls.is_present(detection, fixture.method) for detection in detections)
    if positive_count > 1:
        return (
            f"{positive_count} of {len(detections)} unwatermarked clips scored as watermarked. "
            "Raise the threshold"
        )
    decoded = [detection.bits for detection in detections if detection.bits is not None]
    matches = np.concatenate([bits == fixture.message for bits in decoded] or [np.zeros(0)])
    if len(matches) >= 24 and matches.mean() >= MIN_ACCURACY:
        return "unwatermarked clips decode to the message. detect must use the audio alone"
    return None


def _check_no_state(fixture: _Fixture) -> str | None:
    detection = fixture.detect(fixture.watermarked, fixture.detect_only_instance)
    if not _are_detections_equal(fixture.detection, detection):
        return "another instance gave a different detection. Store nothing from embed on self"
    fixture.current_call = "alternating embed and detect"
    speech = fixture.speech
    StateProbe(OutputRecorder(), fixture.method, speech.seconds, speech.rate).run_round_trip()
    return None


def _check_batches(fixture: _Fixture) -> str | None:
    fixture.current_call = "running a batch of two clips"
    speech = fixture.speech
    if not probe_batch_calls(OutputRecorder(), fixture.method, speech.seconds, speech.rate):
        raise _NotApplicableError("the method overrides neither embed_batch nor detect_batch")
    return None


# Each check returns the reason for its failure, or None.
_CHECKS: dict[str, Callable[[_Fixture], str | None]] = {
    "outputs": _check_outputs,
    "round trip": _check_round_trip,
    "two messages": _check_two_messages,
    "determinism": _check_determinism,
    "lengths": _check_lengths,
    "rates": _check_rates,
    "silence": _check_silence,
    "false positives": _check_false_positives,
    "no state": _check_no_state,
    "batches": _check_batches,
}
_CHECKS_NEEDING_REAL_WEIGHTS = ("round trip", "two messages", "rates", "false positives")
