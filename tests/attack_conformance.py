"""The conformance checks that every attack must pass."""

import dataclasses
import json

import numpy as np
import scipy

from earmarkbench.audio import Audio
from earmarkbench.contracts import Span, calls
from earmarkbench.errors import EarmarkError, PluginError

SAMPLE_RATES = (8000, 11025, 22050, 24000, 44100, 48000)


def assert_attack_conforms(attack, speech, *, rates=SAMPLE_RATES, max_lag=0.002, random=None):
    """Check determinism, length, alignment and edge cases of a loaded attack.

    Args:
        attack: The attack under test.
        speech: A clip of speech.
        rates: The other sample rates to test, in Hz.
        max_lag: The maximum misalignment, in seconds. `None` skips the check, for a model with
            untrained weights, whose output does not depend on its input.
        random: Whether another seed must change the output. Default: whether the attack drew from
            its rng.
    """
    rng = np.random.default_rng(0)
    input_samples = speech.samples.copy()
    output, params = calls.apply_attack(attack, speech, rng)
    used_rng = rng.bit_generator.state != np.random.default_rng(0).bit_generator.state

    assert np.array_equal(speech.samples, input_samples), "the input was modified in place"
    assert output.rate == speech.rate
    assert np.isfinite(output.samples).all()
    assert output.peak > 0, "the output is silent"
    assert not np.array_equal(output.samples, speech.samples), "the output equals the input"
    json.dumps(params, allow_nan=False)

    other_outputs = (_run_seeded(attack, speech, seed)[0].samples for seed in (1, 2, 3))
    if used_rng if random is None else random:
        assert any(not np.array_equal(other, output.samples) for other in other_outputs), (
            "the seed is ignored"
        )
    else:
        assert np.array_equal(next(other_outputs), output.samples), (
            "the output varies without use of rng"
        )

    if attack.changes_timeline:
        assert len(output) != len(speech) or measure_lag(output, speech) != 0, (
            "changes_timeline is set, but the output is aligned"
        )
    else:
        assert len(output) == len(speech)
        if max_lag is not None:
            _assert_aligned(output, speech, max_lag)

    _assert_strength_is_valid(attack)
    _assert_edge_cases_succeed_or_raise_input_error(attack, speech, rates)

    # Run last, to detect state that the other clips left in the attack.
    repeated, repeated_params = _run_seeded(attack, speech)
    assert np.array_equal(repeated.samples, output.samples), "the same seed gave different outputs"
    assert repeated_params == params


def measure_lag(output, original):
    """Return the lag of `output` behind `original` in samples, from the waveforms."""
    correlation = scipy.signal.correlate(output.samples, original.samples)
    return int(np.abs(correlation).argmax()) - len(original) + 1


def measure_envelope_lag(output, original):
    """Return the lag in samples from the spectrogram envelopes, which ignores phase."""
    hop = original.rate // 2000
    window = scipy.signal.get_window("hann", 32 * hop)
    transform = scipy.signal.ShortTimeFFT(window, hop, original.rate)
    output_envelope, original_envelope = (
        np.abs(transform.stft(audio.samples)) ** 0.5 for audio in (output, original)
    )
    output_envelope, original_envelope = (
        bands - bands.mean(axis=1, keepdims=True) for bands in (output_envelope, original_envelope)
    )
    correlation = scipy.signal.fftconvolve(output_envelope, original_envelope[:, ::-1], axes=1).sum(
        axis=0
    )
    return (int(correlation.argmax()) - original_envelope.shape[1] + 1) * hop


def _run_seeded(attack, audio, seed=0):
    return calls.apply_attack(attack, audio, np.random.default_rng(seed))


def _assert_aligned(output, original, max_lag):
    max_lag_samples = max_lag * original.rate
    if abs(measure_lag(output, original)) > max_lag_samples:
        lag = measure_envelope_lag(output, original)
        assert abs(lag) <= max_lag_samples, f"the output lags by {lag} samples"


def _assert_strength_is_valid(attack):
    # An attack that runs in another environment is a proxy, which lacks the options.
    if attack.strength is None or not dataclasses.is_dataclass(attack):
        return
    option, mild, severe = dataclasses.astuple(attack.strength)
    assert mild != severe
    types = {field.name: str(field.type) for field in dataclasses.fields(attack)}
    for bound in (mild, severe):
        value = Span(bound, bound) if "Span" in types[option] else bound
        calls.validate_options(dataclasses.replace(attack, **{option: value}), 16000)


def _assert_edge_cases_succeed_or_raise_input_error(attack, speech, rates):
    excerpt = speech.with_samples(speech.samples[len(speech) // 3 :])
    one_second = excerpt.fitted(speech.rate)
    silence = Audio(np.zeros(speech.rate), speech.rate)
    for clip in (silence, excerpt.fitted(speech.rate // 10), *map(one_second.resampled, rates)):
        try:
            output, _ = _run_seeded(attack, clip)
        except PluginError:
            raise
        except EarmarkError:
            continue
        assert output.rate == clip.rate
        assert attack.changes_timeline or len(output) == len(clip)
        assert not clip.peak or not np.array_equal(output.samples, clip.samples), (
            "the output equals the input"
        )
