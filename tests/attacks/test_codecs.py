import numpy as np
import pytest
from attack_conformance import measure_envelope_lag, measure_lag
from attack_measures import (
    RATE,
    apply_attack,
    convert_to_decibels,
    make_tone,
    make_white_noise,
    measure_band_power,
    measure_snr,
    run_attack,
)
from codec_matrix import SAMPLE_RATES, SPECS_BY_CODEC, assert_codec_works, is_accepted
from pystoi import stoi

from earmarkbench.audio import Audio

WAVEFORM_CODECS = ["mp3", "mp2", "aac", "ac3", "opus", "vorbis", "g711", "g722", "g726", "gsm"]


@pytest.fixture(scope="module")
def clip(speech):
    return speech.fitted(3 * RATE)


@pytest.mark.parametrize("name", WAVEFORM_CODECS)
@pytest.mark.parametrize("rate", [16000, 22050])
def test_output_is_sample_aligned_and_intelligible(name, rate, clip):
    source = clip.resampled(rate)
    output = apply_attack(name, source)
    # Above 16 kHz, the speech mode of libopus leads by 0.04 ms.
    assert measure_lag(output, source) == (-1 if (name, rate) == ("opus", 22050) else 0)
    assert stoi(source.samples, output.samples, rate) > 0.92


@pytest.mark.parametrize(
    ("spec", "bitrate"),
    [
        ("mp3", 32),
        ("mp3:bitrate=8", 8),
        ("mp3:bitrate=160", 160),
        ("aac", 64),
        ("aac:bitrate=12", 12),
        ("mp2", 32),
        ("ac3", 48),
        ("opus", 16),
        ("opus:bitrate=6", 6),
        ("g711:law=a", 64),
        ("g722", 64),
        ("g726:bitrate=16", 16),
    ],
)
def test_achieved_bitrate_matches_requested(spec, bitrate, clip):
    tolerance = 0.12 if spec.startswith("aac") else 0.01
    assert run_attack(spec, clip)[1]["achieved_bitrate"] == pytest.approx(bitrate, rel=tolerance)


@pytest.mark.parametrize(
    ("name", "option", "mild", "severe"),
    [
        ("mp3", "bitrate", 64, 8),
        ("aac", "bitrate", 64, 12),
        ("opus", "bitrate", 64, 6),
        ("g726", "bitrate", 40, 16),
        ("vorbis", "quality", 8, 0),
    ],
)
def test_lower_bitrate_reduces_snr(name, option, mild, severe, clip):
    band_limited = apply_attack("lowpass:cutoff=3000", clip)
    mild_result, severe_result = (
        run_attack(f"{name}:{option}={value}", band_limited) for value in (mild, severe)
    )
    assert (
        measure_snr(mild_result[0], band_limited) > measure_snr(severe_result[0], band_limited) + 5
    )
    assert mild_result[1]["achieved_bitrate"] > 1.5 * severe_result[1]["achieved_bitrate"]


def test_aac_keep_delay_retains_encoder_delay(clip):
    output = apply_attack("aac:keep_delay=true", clip)
    assert (measure_lag(output, clip), len(output)) == (1024, len(clip))


@pytest.mark.parametrize("name", ["g711", "g726", "gsm", "codec2"])
def test_narrowband_codecs_remove_content_above_4_khz(name):
    output = apply_attack(name, make_white_noise(1))
    assert measure_band_power(output, 4300, 8000) < measure_band_power(output, 300, 3000) - 60


@pytest.mark.parametrize("law", ["mu", "a"])
def test_g711_has_at_most_256_levels(law):
    ramp = Audio(np.linspace(-1, 1, 2**16), 8000)
    assert len(np.unique(apply_attack(f"g711:law={law}", ramp).samples)) in (255, 256)


@pytest.mark.parametrize("name", WAVEFORM_CODECS)
def test_audio_beyond_full_scale_does_not_overflow(name):
    loud = make_tone(200, level=1.5)
    output = apply_attack(name, loud).samples[1000:-1000]
    input_samples = loud.samples[1000:-1000]
    assert (output * input_samples)[np.abs(input_samples) > 1].min() > 0, (
        "a sample beyond full scale changed sign"
    )


@pytest.mark.parametrize("name", ["mp3", "ac3", "vorbis", "opus:bitrate=64"])
def test_float_codecs_do_not_clip(name):
    assert apply_attack(name, make_tone(200, level=1.5)).rms == pytest.approx(
        1.5 / 2**0.5, rel=0.07
    )


def test_vorbis_encodes_long_clip_without_stack_overflow():
    assert len(apply_attack("vorbis", Audio(np.zeros(2_500_000), RATE))) == 2_500_000


def test_lost_packets_are_concealed_not_silenced():
    tone = make_tone(220, seconds=2, level=0.3)
    without_loss = apply_attack("opus:bitrate=24:application=voip", tone)
    output, params = run_attack("packet_loss:loss=0.1", tone)
    assert (params["packets"], params["lost"]) == (101, 10)
    assert measure_snr(output, without_loss) < 25
    assert output.samples.reshape(-1, 160).std(axis=1).min() > 0.001, "10 ms of silence"


@pytest.mark.parametrize("spec", ["codec2", "codec2:bitrate=0.7", "griffin_lim"])
def test_vocoders_preserve_timing_and_intelligibility_but_not_waveform(spec, clip):
    output = apply_attack(spec, clip)
    assert abs(measure_envelope_lag(output, clip)) <= 0.004 * RATE
    assert stoi(clip.samples, output.samples, RATE) > 0.65
    assert measure_snr(output, clip) < 1
    assert convert_to_decibels(output.rms / clip.rms) == pytest.approx(0, abs=4)


@pytest.mark.parametrize("rate", SAMPLE_RATES)
@pytest.mark.parametrize("codec", sorted(SPECS_BY_CODEC.keys() - {"codec2"}))
def test_one_accepted_setting_works_per_codec_and_rate(codec, rate, clip):
    """A subset of tests/acceptance/test_codec_matrix.py, from the lowest setting to the highest."""
    accepted_specs = [spec for spec in SPECS_BY_CODEC[codec] if is_accepted(spec, rate)]
    index = SAMPLE_RATES.index(rate) * (len(accepted_specs) - 1) // (len(SAMPLE_RATES) - 1)
    assert_codec_works(accepted_specs[index], clip.resampled(rate))


@pytest.mark.parametrize(("rate", "bitrate"), [(44100, 128), (44100, 160), (48000, 160)])
def test_mp3_drains_encoder_lookahead_including_clip_tail(rate, bitrate, clip):
    assert_codec_works(f"mp3:bitrate={bitrate}", clip.resampled(rate))
    tone = make_tone(440, seconds=3, rate=rate)
    output = apply_attack(f"mp3:bitrate={bitrate}", tone)
    output_tail, tone_tail = (audio.with_samples(audio.samples[-1000:]) for audio in (output, tone))
    assert measure_snr(output_tail, tone_tail) > 20
