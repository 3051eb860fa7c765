import numpy as np
import pytest
import scipy
from quality_clips import (
    RATE,
    add_delay,
    add_noise,
    concatenate_clips,
    loop_clips,
    make_noise,
    slice_audio,
)

from earmarkbench.audio import Audio
from earmarkbench.audio_files import read_audio
from earmarkbench.contracts import calls
from earmarkbench.errors import InputError
from earmarkbench.metrics.alignment import measure_delay, remove_delay
from earmarkbench.metrics.stoi import Stoi


@pytest.mark.parametrize("lag", [0, 1, 1024, 2 * RATE, -3, -1024])
@pytest.mark.parametrize("gain", [1, -0.3])
def test_delay_of_a_copy_is_exact(speech, lag, gain):
    delayed = add_delay(speech.with_samples(gain * speech.samples), lag)
    assert measure_delay(speech, delayed) == lag / RATE


@pytest.mark.parametrize("lag", [0, 777])
def test_delay_is_exact_below_0_db_snr(speech, lag):
    assert measure_delay(speech, add_noise(add_delay(speech, lag), -5)) == lag / RATE


def test_delay_is_counted_in_samples_of_the_watermarked_rate(speech):
    assert measure_delay(speech, add_delay(speech.resampled(44100), 1105)) == 1105 / 44100


@pytest.mark.parametrize("seconds", [2, 100])
@pytest.mark.parametrize("lag", [0, 7, 4000])
def test_delay_of_a_periodic_signal_is_exact(seconds, lag):
    tone = Audio(np.sin(2 * np.pi * 400 * np.arange(seconds * RATE) / RATE), RATE)
    assert measure_delay(tone, add_delay(add_noise(tone, 30), lag)) == lag / RATE


def test_delay_is_found_after_long_leading_silence(speech):
    original = add_delay(speech, 100 * RATE)
    assert measure_delay(original, add_delay(original, 500)) == 500 / RATE


def test_resynthesised_audio_is_aligned_by_its_envelope(speech):
    spectra = scipy.signal.stft(speech.samples, nperseg=512)[2]
    phases = np.exp(2j * np.pi * np.random.default_rng(0).random(spectra.shape))
    resynthesised = speech.with_samples(scipy.signal.istft(np.abs(spectra) * phases)[1])
    assert measure_delay(speech, resynthesised) == 0
    assert measure_delay(speech, add_delay(resynthesised, 3200)) == pytest.approx(0.2, abs=0.005)


@pytest.mark.parametrize("deviation", [0, 0.1])
def test_unrelated_audio_has_no_delay(speech, deviation):
    assert measure_delay(speech, make_noise(speech.seconds, deviation)) == 0


@pytest.mark.parametrize(("start", "end"), [(0, 2), (0, 2.6), (1, 3)])
def test_truncated_copy_is_rejected_with_both_durations(start, end):
    original = make_noise(3)
    message = f"watermarked audio is truncated.* {end - start:.2f} s and the original 3.00 s"
    with pytest.raises(InputError, match=message):
        measure_delay(original, slice_audio(original, start, end))


def test_copy_that_lacks_a_quiet_passage_is_rejected(speech):
    original = concatenate_clips(speech, speech.with_samples(speech.samples / 100))
    with pytest.raises(InputError, match="watermarked audio is truncated"):
        measure_delay(original, speech)


def test_truncated_original_is_rejected(shipped_clips):
    watermarked = loop_clips(shipped_clips, 6)
    with pytest.raises(InputError, match=r"original is truncated.* 6\.00 s and the original 2\.00"):
        measure_delay(slice_audio(watermarked, 0, 2), watermarked)


@pytest.mark.parametrize("seconds", [2.95, 3.3])
def test_length_difference_of_a_frame_or_of_padding_is_accepted(seconds):
    original = make_noise(3)
    assert measure_delay(original, loop_clips([original], seconds)) == 0


@pytest.mark.parametrize(("lag", "expected"), [(1, [2, 3]), (0, [1, 2, 3]), (-1, [0, 1, 2, 3])])
def test_remove_delay_shifts_by_whole_samples(lag, expected):
    assert remove_delay(Audio([1, 2, 3], RATE), lag / RATE).samples.tolist() == expected


def test_published_watermarks_have_no_delay(shared_data):
    paths = list((shared_data / "speech").glob("*/*.flac"))
    assert len(paths) == 108
    for path in paths:
        original = read_audio(shared_data / "speech" / "original" / path.name)
        assert measure_delay(original, read_audio(path)) == 0, path


def test_aac_encoder_delay_is_removed(shared_data):
    original, encoded = (
        read_audio(shared_data / "inputs" / name) for name in ("original.flac", "raw.aac")
    )
    aligned = remove_delay(encoded, measure_delay(original, encoded))
    assert calls.score(Stoi(), aligned, original) > 0.99
