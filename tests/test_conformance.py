import numpy as np
import pytest

from earmarkbench import Detection, check
from earmarkbench.authoring.method_template import TemplateWatermark


class StoresMessage(TemplateWatermark):
    last_message = None

    def embed(self, audio, message):
        self.last_message = message
        return super().embed(audio, message)

    def detect(self, audio):
        return Detection(self.last_message)


class StoresMessageGlobally(StoresMessage):
    def embed(self, audio, message):
        StoresMessageGlobally.last_message = message
        return TemplateWatermark.embed(self, audio, message)


class Inverted(TemplateWatermark):
    def detect(self, audio):
        bits = super().detect(audio).bits
        return Detection(None if bits is None else ~bits)


class IgnoresMessage(TemplateWatermark):
    def embed(self, audio, message):
        return super().embed(audio, np.arange(16) % 2)


class Unseeded(TemplateWatermark):
    def embed(self, audio, message):
        dither = np.random.default_rng().normal(0, 1e-4, len(audio))
        return audio.with_samples(super().embed(audio, message).samples + dither)


class NeedsWholeFrames(TemplateWatermark):
    def embed(self, audio, message):
        if len(audio) == 16037:
            audio.samples.reshape(-1, 160)
        return super().embed(audio, message)


class AssumesRate(TemplateWatermark):
    rate = None

    def detect(self, audio):
        return super().detect(audio.fitted(len(audio) * 16000 // audio.rate))


class DividesByRms(TemplateWatermark):
    def embed(self, audio, message):
        return super().embed(audio.with_samples(audio.samples * (0.1 / audio.rms)), message)


class AlwaysPresent(TemplateWatermark):
    threshold = 0.5

    def detect(self, audio):
        return Detection(super().detect(audio).bits, 1.0)


class ReversesBatch(TemplateWatermark):
    def detect_batch(self, clips):
        return [self.detect(audio) for audio in reversed(clips)]


class ScoresEachSample(TemplateWatermark):
    threshold = 0.5

    def detect(self, audio):
        return Detection(super().detect(audio).bits, abs(audio.samples))


class OmitsScore(TemplateWatermark):
    threshold = 0.5


class IntegerScale(TemplateWatermark):
    def embed(self, audio, message):
        return audio.with_samples(super().embed(audio, message).samples * 32768)


@pytest.mark.parametrize(
    ("method", "fix"),
    [
        (ScoresEachSample, "scores.mean()"),
        (OmitsScore, "Return Detection(bits, score)"),
        (IntegerScale, "divide 16-bit integer samples"),
    ],
)
def test_contract_violation_is_reported_once_with_its_fix(method, fix):
    (failure,) = check(method).failures
    assert fix in failure.detail


@pytest.mark.parametrize(
    ("method", "check_name"),
    [
        (StoresMessage, "no state"),
        (StoresMessageGlobally, "no state"),
        (StoresMessageGlobally, "false positives"),
        (ReversesBatch, "batches"),
        (Inverted, "round trip"),
        (IgnoresMessage, "two messages"),
        (Unseeded, "determinism"),
        (NeedsWholeFrames, "lengths"),
        (AssumesRate, "rates"),
        (DividesByRms, "silence"),
        (AlwaysPresent, "false positives"),
    ],
)
def test_defect_fails_its_check(method, check_name):
    assert check_name in [failure.name for failure in check(method, seconds=2).failures]


@pytest.mark.parametrize(
    "method", [TemplateWatermark(), "spread_spectrum", "echo_hiding", "qim", "perth"]
)
def test_conforming_method_passes(method):
    report = check(method)
    assert not report.failures, report
    assert sum(result.outcome == "passed" for result in report.results) >= 8


def test_without_weights_checks_are_reported_as_not_run(monkeypatch, tmp_path):
    outcomes = {
        result.name: result.outcome for result in check(Inverted, real_weights=False).results
    }
    assert (outcomes["round trip"], outcomes["determinism"]) == ("not run", "passed")
    monkeypatch.setenv("EARMARK_CACHE", str(tmp_path))
    monkeypatch.setenv("UV_OFFLINE", "1")
    assert {result.outcome for result in check("aware").results} == {"not run"}
