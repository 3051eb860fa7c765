import numpy as np
import pytest

from earmarkbench import Attack, Audio, Detection, Method, Metric
from earmarkbench.contracts import calls
from earmarkbench.errors import ContractError, UnscorableError
from earmarkbench.isolation.declarations import list_batch_calls

NOISE = Audio(np.random.default_rng(0).normal(0, 0.1, 44100), 22050)
MESSAGE = np.zeros(16)


def make_method(transform, rate=None):
    fields = {
        "rate": rate,
        "embed": lambda self, audio, message: audio.with_samples(transform(audio.samples)),
    }
    return type("Toy", (Method,), fields)()


def test_band_above_the_methods_nyquist_frequency_is_preserved():
    watermarked = calls.embed(make_method(lambda samples: 2 * samples, 8000), NOISE, MESSAGE)
    gain = np.abs(np.fft.rfft(watermarked.samples) / np.fft.rfft(NOISE.samples))
    frequencies = np.fft.rfftfreq(len(NOISE), 1 / NOISE.rate)
    assert np.median(gain[frequencies < 3500]) == pytest.approx(2, abs=0.01)
    assert np.median(gain[frequencies > 4500]) == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize("transform", [lambda s: s[:-142], lambda s: np.pad(s, (0, 2047))])
def test_length_is_restored_within_one_frame(transform):
    assert np.array_equal(
        calls.embed(make_method(transform), NOISE, MESSAGE).samples, NOISE.samples
    )


def make_attack(transform, **declarations):
    def apply(self, audio, params, rng):
        return audio.with_samples(transform(audio.samples))

    return type("Toy", (Attack,), {"apply": apply, **declarations})()


@pytest.mark.parametrize(
    ("transform", "expected"),
    [
        (lambda samples: samples[::2], r"1\.00 s for 2\.00 s"),
        (lambda samples: samples[:-4410], r"1\.80 s for 2\.00 s"),
        (lambda samples: np.pad(samples, (4410, 0)), r"2\.20 s for 2\.00 s"),
        (lambda samples: (samples * 32767).astype(np.int16), "wrong scale.*divide 16-bit"),
        (lambda samples: samples / 32768, "wrong scale.*do not divide"),
        (lambda samples: samples * np.inf, "NaN or infinite"),
    ],
)
def test_invalid_audio_is_rejected(transform, expected):
    with pytest.raises(ContractError, match=expected):
        calls.embed(make_method(transform), NOISE, MESSAGE)
    with pytest.raises(ContractError, match=expected):
        calls.apply_attack(make_attack(transform), NOISE, np.random.default_rng(0))


def test_embedder_may_normalize_a_quiet_clip():
    method = make_method(lambda samples: samples / abs(samples).max())
    assert calls.embed(method, NOISE.with_samples(NOISE.samples / 500), MESSAGE).peak == 1


@pytest.mark.parametrize("gain", [1e-5, 1e4])
def test_attack_that_declares_changes_level_may_have_any_gain(gain):
    attack = make_attack(lambda samples: samples * gain, changes_level=True)
    attacked, _ = calls.apply_attack(attack, NOISE, np.random.default_rng(0))
    assert attacked.rms == pytest.approx(gain * NOISE.rms)


@pytest.mark.parametrize(
    ("output", "expected"),
    [
        (MESSAGE, r"Return Detection\(bits, score\)"),
        (Detection(np.zeros(15), 1), r"shape \(15,\), expected \(16,\)"),
        (Detection([[0], [0, 1]], 1), "not an array"),
        (Detection(MESSAGE + 0.3, 1), "not 0 or 1"),
        (Detection(MESSAGE), "returned no score"),
        (Detection(MESSAGE, np.ones(100)), r"shape \(100,\).*mean"),
        (Detection(MESSAGE, np.nan), "finite"),
        (Detection(MESSAGE, "high"), "Return a float"),
    ],
)
def test_invalid_detection_is_rejected_in_single_and_batch_calls(output, expected):
    method = type("Toy", (Method,), {"threshold": 0.5, "detect": lambda self, audio: output})()
    with pytest.raises(ContractError, match=expected):
        calls.detect(method, NOISE)
    with pytest.raises(ContractError, match=expected):
        calls.detect_batch(method, [NOISE])


def make_metric(score, **declarations):
    return type("Toy", (Metric,), {"score": staticmethod(score), **declarations})()


@pytest.mark.parametrize("output", [None, np.ones(3), {"value": 1}])
def test_metric_output_must_be_one_number(output):
    with pytest.raises(ContractError, match="score returned"):
        calls.score(make_metric(lambda audio, reference: output), NOISE, NOISE)


def test_truncated_audio_is_unscorable_unless_the_metric_aligns_internally():
    def get_missing_count(audio, reference):
        return len(reference) - len(audio)

    metric, truncated = make_metric(get_missing_count), NOISE.fitted(33075)
    assert calls.score(metric, NOISE.fitted(44000), NOISE) == 0
    with pytest.raises(UnscorableError, match=r"1\.50 s and 2\.00 s"):
        calls.score(metric, truncated, NOISE)
    metric.aligns_internally = True
    assert calls.score(metric, truncated, NOISE) == 11025


def test_pair_is_compared_at_the_rate_of_the_original():
    metric = make_metric(lambda audio, reference: audio.rate)
    assert calls.score(metric, NOISE.resampled(48000), NOISE) == NOISE.rate


def test_band_lost_by_downsampling_is_scored():
    metric = make_metric(lambda audio, reference: (audio.rms / reference.rms) ** 2)
    assert calls.score(metric, NOISE.resampled(11025), NOISE) == pytest.approx(0.5, abs=0.05)


@pytest.mark.parametrize(
    ("base", "call_name", "call"),
    [
        (Method, "embed_batch", lambda *arguments: calls.embed_batch(*arguments, [MESSAGE] * 2)),
        (Method, "detect_batch", calls.detect_batch),
        (Attack, "apply_batch", calls.apply_attack_batch),
        (Metric, "score_batch", calls.score_batch),
    ],
)
def test_batch_needs_one_result_per_clip(base, call_name, call):
    plugin = type("Toy", (base,), {call_name: lambda self, clips, *_: clips[:1]})()
    with pytest.raises(ContractError, match=f"{call_name} returned 1 results for 2 clips"):
        call(plugin, [NOISE, NOISE])


def test_batch_call_is_not_used_if_it_would_bypass_an_override():
    batched = type("Batched", (Attack,), {"apply_batch": lambda self, clips: clips})
    assert list_batch_calls(Attack()) == []
    assert list_batch_calls(type("Inherits", (batched,), {})()) == ["apply_batch"]
    for name in ("apply", "draw"):
        assert list_batch_calls(type("Overrides", (batched,), {name: lambda *_: None})()) == []


def test_in_place_plugin_does_not_modify_the_original():
    class Mutes(Attack):
        def apply(self, audio, params, rng):
            audio.samples[:] = 0
            return audio

    attacked, _ = calls.apply_attack(Mutes(), NOISE, np.random.default_rng(0))
    assert attacked.peak == 0 < NOISE.peak
