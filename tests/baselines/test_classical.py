import numpy as np
import pytest
import scipy
from pesq import pesq

from earmarkbench.audio import Audio
from earmarkbench.audio_files import read_audio
from earmarkbench.baselines import classical, echo_hiding, qim
from earmarkbench.baselines.echo_hiding import EchoHiding
from earmarkbench.baselines.qim import Qim
from earmarkbench.baselines.spread_spectrum import PERIOD, SpreadSpectrum
from earmarkbench.contracts import calls
from earmarkbench.errors import InputError
from earmarkbench.registry.loading import load_attack

RATE = 16000
MESSAGE = np.array([1, 0, 0, 1, 1, 1, 0, 1, 0, 0, 0, 1, 0, 1, 1, 0])
NOISE = Audio(np.random.default_rng(0).normal(0, 0.1, 2 * RATE), RATE)

parametrize_all_methods = pytest.mark.parametrize("method_class", [SpreadSpectrum, EchoHiding, Qim])
parametrize_scoring_methods = pytest.mark.parametrize("method_class", [SpreadSpectrum, Qim])


@pytest.fixture(scope="module", params=["shipped", "recorded"])
def clips(request):
    if request.param == "shipped":
        return request.getfixturevalue("shipped_clips")
    directory = request.getfixturevalue("shared_data") / "speech" / "original"
    return [read_audio(path) for path in sorted(directory.iterdir())]


def embed_random_messages(method, clips):
    messages = np.random.default_rng(1).integers(0, 2, (len(clips), 16))
    return [(calls.embed(method, *pair), pair[1]) for pair in zip(clips, messages, strict=True)]


def compute_accuracy(method, pairs, spec="none"):
    attack, rng = load_attack(spec), np.random.default_rng(2)
    detected = [
        calls.detect(method, calls.apply_attack(attack, audio, rng)[0]).bits for audio, _ in pairs
    ]
    return np.mean(np.array(detected) == [message for _, message in pairs])


def split_into_excerpts(clips, length):
    return [
        clip.with_samples(clip.samples[start : start + length])
        for clip in clips
        for start in range(0, len(clip) - length, length)
    ]


@parametrize_all_methods
@pytest.mark.parametrize("rate", [16000, 22050])
def test_message_survives_resampling_and_gain(method_class, rate, clips):
    pairs = embed_random_messages(method_class(), [clip.resampled(rate) for clip in clips])
    for spec in ("none", "resample", "boost", "duck", "polarity"):
        assert compute_accuracy(method_class(), pairs, spec) >= 0.99, spec


def test_spread_spectrum_survives_codecs_filters_and_cropping(clips):
    pairs = embed_random_messages(SpreadSpectrum(), clips)
    for spec in ("mp3", "aac", "highpass", "lowpass", "bandpass", "crop"):
        assert compute_accuracy(SpreadSpectrum(), pairs, spec) >= 0.95, spec


@parametrize_all_methods
def test_mean_pesq_is_at_least_3_5(method_class, clips):
    subset = clips[::3]
    pairs = zip(subset, embed_random_messages(method_class(), subset), strict=True)
    assert (
        np.mean([pesq(RATE, clip.samples, watermark.samples) for clip, (watermark, _) in pairs])
        >= 3.5
    )


@parametrize_all_methods
def test_round_trip_at_min_seconds(method_class, shipped_clips):
    assert method_class.min_seconds == 1
    assert (
        compute_accuracy(
            method_class(),
            embed_random_messages(method_class(), split_into_excerpts(shipped_clips, RATE)),
        )
        >= 0.99
    )


@parametrize_all_methods
def test_message_survives_ten_sample_shift(method_class, speech):
    shifted = calls.embed(method_class(), speech, MESSAGE).samples[10:]
    np.testing.assert_array_equal(calls.detect(method_class(), Audio(shifted, RATE)).bits, MESSAGE)


@parametrize_all_methods
@pytest.mark.parametrize("bit", [0, 1])
def test_constant_message_round_trips(method_class, bit, speech):
    assert (
        calls.detect(method_class(), calls.embed(method_class(), speech, [bit] * 16)).bits == bit
    ).all()


@parametrize_all_methods
def test_embedding_is_deterministic_and_stateless(method_class, speech):
    method = method_class()
    first = calls.embed(method, speech, MESSAGE)
    np.testing.assert_array_equal(
        calls.embed(method_class(), speech, MESSAGE).samples, first.samples
    )
    assert vars(method) == vars(method_class())


@parametrize_all_methods
def test_wrong_key_decodes_at_chance(method_class, shipped_clips):
    pairs = embed_random_messages(method_class(key=7), shipped_clips)
    assert compute_accuracy(method_class(key=7), pairs) == 1
    # One wrong key gives correlated errors across clips, so each clip uses a different key.
    accuracies = [
        compute_accuracy(method_class(key=key), [pair]) for key, pair in enumerate(pairs, start=8)
    ]
    assert np.mean(accuracies) == pytest.approx(0.5, abs=0.12)


@parametrize_all_methods
def test_strength_scales_watermark_amplitude(method_class, speech):
    weak, strong = (
        np.std(
            calls.embed(method_class(strength=strength), speech, MESSAGE).samples - speech.samples
        )
        for strength in (1, 2)
    )
    assert 1.5 < strong / weak < 2.5


@parametrize_all_methods
@pytest.mark.parametrize("spec", ["none", "lowpass", "gaussian_noise"])
def test_bits_of_unwatermarked_speech_are_unbiased(method_class, spec, clips):
    attack, rng = load_attack(spec), np.random.default_rng(3)
    attacked = [calls.apply_attack(attack, clip, rng)[0] for clip in clips]
    detected = [
        calls.detect(method_class(), part).bits for part in split_into_excerpts(attacked, RATE // 2)
    ]
    bits = np.array([decoded for decoded in detected if decoded is not None])
    deviations = (2 * bits.mean(axis=0) - 1) * np.sqrt(len(bits))
    assert np.sum(deviations**2) < scipy.stats.chi2.isf(0.001, 16)


@parametrize_scoring_methods
def test_score_separates_watermarked_from_unwatermarked(method_class, clips):
    method = method_class()
    assert max(calls.detect(method, clip).score for clip in clips) < method.threshold
    min_score = min(
        calls.detect(method, audio).score for audio, _ in embed_random_messages(method, clips)
    )
    assert min_score > 3 * method.threshold


@parametrize_scoring_methods
def test_score_bounds_false_positive_rate_over_keys(method_class, speech):
    scores = np.array(
        [calls.detect(method_class(key=key), speech.fitted(RATE)).score for key in range(100)]
    )
    assert np.mean(scores >= 1) <= 0.1


def test_presence_score_matches_worked_example():
    # A mean square of 4 in 16 sums: 8 * (4 - 1 - ln 4) = 12.91 nats, minus ln 100 for the trials.
    assert classical.compute_presence_score(np.full(16, -2.0), trial_count=100) == pytest.approx(
        3.6066, abs=1e-4
    )
    assert classical.compute_presence_score(np.zeros(16)) == 0


@parametrize_all_methods
def test_silence_stays_silent_and_is_a_miss(method_class):
    silence = calls.embed(method_class(), Audio(np.zeros(RATE), RATE), MESSAGE)
    detected = calls.detect(method_class(), silence)
    assert (silence.peak, detected.bits, detected.score) == (0, None, None)


@parametrize_all_methods
@pytest.mark.filterwarnings("error")
def test_message_survives_zero_padding(method_class, speech):
    padded = calls.embed(
        method_class(), speech.with_samples(np.pad(speech.samples, 3 * RATE)), MESSAGE
    )
    assert not padded.samples[: 2 * RATE].any()
    np.testing.assert_array_equal(calls.detect(method_class(), padded).bits, MESSAGE)


@parametrize_all_methods
@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("length", [0, 1, 511, 512, 513, 3000])
def test_very_short_audio_is_accepted(method_class, length):
    short = NOISE.fitted(length)
    assert len(method_class().embed(short, MESSAGE)) == length
    too_short = length < classical.FRAME or method_class is EchoHiding
    assert (calls.detect(method_class(), short).bits is None) == too_short


@pytest.mark.parametrize("options", [{"key": -1}, {"strength": 0}, {"strength": float("nan")}])
def test_invalid_options_are_rejected(options):
    with pytest.raises(InputError, match=next(iter(options))):
        Qim(**options)


@pytest.mark.parametrize("length", [512, 513, 1000])
def test_istft_inverts_stft(length):
    samples = NOISE.samples[:length]
    restored = classical.istft(classical.stft(samples), length)
    np.testing.assert_allclose(restored, samples, atol=1e-6)


def test_spread_spectrum_adds_a_repeating_wide_band_carrier():
    watermark = calls.embed(SpreadSpectrum(), NOISE, MESSAGE).samples - NOISE.samples
    assert np.corrcoef(watermark[:-PERIOD], watermark[PERIOD:])[0, 1] > 0.8
    frequencies, power = scipy.signal.welch(watermark, RATE)
    in_band = power[(frequencies > 400) & (frequencies < 4900)]
    assert in_band.max() < 4 * in_band.min()
    assert power[frequencies > 5500].max() < in_band.min() / 10


def test_echo_hiding_impulse_response_has_only_echo_delays():
    click = np.zeros(RATE)
    click[4000] = 1
    watermark = calls.embed(EchoHiding(), Audio(click, RATE), MESSAGE).samples - click
    delays = set(np.flatnonzero(watermark) - 4000)
    assert 1 <= len(delays) <= 2
    assert delays <= set(echo_hiding.DELAYS)


def test_qim_quantises_to_nearest_lattice_point():
    method = Qim()
    before, _ = method._measure_pairs(classical.stft(NOISE.samples))
    after, _ = method._measure_pairs(classical.stft(calls.embed(method, NOISE, [1] * 16).samples))
    assert before.shape[1] == qim.PAIRS
    assert np.abs(after % 1 - 0.5).mean() < 0.03
    assert np.abs(after - before).max() < 0.55
