"""The `pesq` metric, with the `pesq` package as the oracle."""

import csv
import math
import os
import subprocess
import sys
from unittest.mock import Mock

import numpy as np
import pesq
import pytest
import scipy
from quality_clips import (
    RATE,
    add_delay,
    add_noise,
    concatenate_clips,
    loop_clips,
    make_bursts,
    make_noise,
    slice_audio,
)

from earmarkbench.audio_files import read_audio
from earmarkbench.contracts import calls
from earmarkbench.errors import InputError, UnscorableError
from earmarkbench.metrics.alignment import measure_delay
from earmarkbench.metrics.pesq import iir_filter, metric, tables
from earmarkbench.metrics.pesq.metric import IMPLEMENTATIONS, Pesq

MAX_SCORE = 4.6439
TOLERANCE = 0.002


def score_with_package(audio, original, mode="wb"):
    return pesq.pesq(audio.rate, original.samples, audio.samples, mode)


def assert_matches_package(audio, original, mode="wb"):
    expected = score_with_package(audio, original, mode)
    assert calls.score(Pesq(mode), audio, original) == pytest.approx(expected, abs=TOLERANCE)


def splice_audio(audio, *spans):
    return concatenate_clips(*(slice_audio(audio, *span) for span in spans))


DISTORTIONS = {
    "noise": lambda audio: add_noise(audio, 5),
    "late": lambda audio: add_delay(audio, 3001),
    "early": lambda audio: add_delay(audio, -3001),
    "truncated": lambda audio: slice_audio(audio, 0, 2),
    "delay_increase": lambda audio: splice_audio(audio, (0, 1.5), (1.45, 9)),
    "delay_decrease": lambda audio: splice_audio(audio, (0, 1.5), (1.6, 9)),
    "brief_delay_change": lambda audio: splice_audio(audio, (0, 1), (1.06, 1.36), (1.3, 9)),
    "speed": lambda audio: audio.with_samples(audio.resampled(audio.rate * 21 // 20).samples),
}


@pytest.mark.parametrize(("mode", "rate"), [("wb", 16000), ("nb", 16000), ("nb", 8000)])
@pytest.mark.parametrize("distortion", DISTORTIONS)
def test_builtin_matches_package(speech, distortion, mode, rate):
    original = speech.resampled(rate)
    assert_matches_package(DISTORTIONS[distortion](add_noise(original, 35)), original, mode)


def test_builtin_matches_package_on_a_long_utterance_with_a_delay_change(shipped_clips):
    # Without pauses, the envelope correlations are long enough to overwrite the split window.
    parts = [slice_audio(clip, 0.3, 2.3) for clip in shipped_clips[:4]]
    original = concatenate_clips(*parts).resampled(8000)
    audio = splice_audio(add_noise(original, 25), (0, 3.1), (3.12, 8))
    assert_matches_package(audio, original, "nb")


def test_30_s_of_speech_are_not_chunked(shipped_clips):
    original = loop_clips(shipped_clips, 30)
    assert_matches_package(add_noise(original, 30), original)


def test_itu_implementation_returns_the_package_score(speech):
    audio = add_noise(speech, 25)
    score = calls.score(Pesq(implementation="itu"), audio, speech)
    assert score == score_with_package(audio, speech)


def test_only_itu_implementation_requires_the_package(speech, monkeypatch):
    monkeypatch.setitem(sys.modules, "pesq", None)
    assert calls.score(Pesq(), speech, speech) == pytest.approx(MAX_SCORE, abs=1e-3)
    assert "pesq" not in Pesq().packages
    assert "pesq" in Pesq(implementation="itu").packages


def test_p862_variable_delay_pairs_match_expected_scores(shared_data):
    directory = shared_data / "p862"
    rows = list(csv.DictReader((directory / "scores.csv").read_text().splitlines()))
    assert len(rows) == 20
    for row in rows:
        original, audio = (read_audio(directory / row[key]) for key in ("reference", "degraded"))
        assert abs(measure_delay(original, audio)) < 1
        score = calls.score(Pesq("nb"), audio, original)
        raw_score = (4.6607 - math.log(4 / (score - 0.999) - 1)) / 1.4945
        assert raw_score == pytest.approx(float(row["raw_score"]), abs=0.001), row


def test_reference_is_analysed_once_and_order_does_not_change_scores(speech, monkeypatch):
    signals = [distort(speech) for distort in DISTORTIONS.values()]
    expected = [Pesq().score(audio, speech) for audio in signals]
    monkeypatch.setattr(metric, "PesqScorer", Mock(wraps=metric.PesqScorer))
    shared_metric = Pesq()
    assert [shared_metric.score(audio, speech) for audio in signals] == expected
    assert metric.PesqScorer.call_count == 1


@pytest.mark.parametrize("seconds", [3, 29.8, 170])
def test_delayed_copy_gets_maximum_score(shipped_clips, seconds):
    original = loop_clips(shipped_clips, seconds)
    score = calls.score(Pesq(), add_delay(original, RATE // 2), original)
    assert score == pytest.approx(MAX_SCORE, abs=0.005)


@pytest.mark.parametrize("gain", [1e-30, 1e30])
def test_score_is_independent_of_level(speech, gain):
    audio = add_noise(speech, 20)
    score = calls.score(Pesq(), audio.with_samples(gain * audio.samples), speech)
    assert score == pytest.approx(calls.score(Pesq(), audio, speech), abs=TOLERANCE)


@pytest.mark.parametrize("implementation", IMPLEMENTATIONS)
def test_clip_that_overflows_the_itu_utterance_table_is_chunked(implementation):
    original = make_bursts(50, 0.2, 0.22).resampled(8000)
    audio = add_noise(original, 30)
    expected = [
        score_with_package(slice_audio(audio, *span), slice_audio(original, *span), "nb")
        for span in [(0, 10.5), (10.5, 21)]
    ]
    score = calls.score(Pesq("nb", implementation), audio, original)
    assert score == pytest.approx(np.mean(expected), abs=TOLERANCE)


def test_muted_chunk_gets_minimum_score_unless_the_original_is_silent_too(shipped_clips):
    original = loop_clips(shipped_clips, 32)
    muted = slice_audio(original, 0, 16).fitted(len(original))
    assert calls.score(Pesq(), muted, original) == pytest.approx((MAX_SCORE + 1) / 2, abs=1e-3)
    assert calls.score(Pesq(), muted, muted) == pytest.approx(MAX_SCORE, abs=1e-3)


@pytest.mark.parametrize("implementation", IMPLEMENTATIONS)
@pytest.mark.parametrize(
    ("audio", "original", "reason"),
    [
        (make_noise(0.2), make_noise(1), "too short"),
        (make_noise(1), make_noise(0.2), "too short"),
        (make_noise(2), make_noise(0.05).fitted(2 * RATE), "too little speech"),
        (make_noise(2, deviation=0), make_bursts(2, 0.5, 0.5), "level"),
    ],
)
def test_unscorable_input_reports_reason(implementation, audio, original, reason):
    with pytest.raises(UnscorableError, match=reason):
        Pesq(implementation=implementation).score(audio, original)


@pytest.mark.parametrize("option", ["mode", "implementation"])
def test_unknown_option_value_is_rejected(option):
    with pytest.raises(InputError, match=f"PESQ {option} 'other'"):
        Pesq(**{option: "other"})


@pytest.mark.parametrize("sections", [tables.WIDE_BAND_FILTER, tables.ALIGNMENT_FILTER_16_KHZ])
@pytest.mark.parametrize("seconds", [0.001, 3.001])
def test_segmented_iir_filter_matches_serial_filter(sections, seconds):
    samples = make_noise(seconds).samples
    expected = scipy.signal.sosfilt(np.insert(sections, 3, 1, axis=1), samples)
    error = iir_filter.apply_iir_filter(samples, sections) - expected
    assert np.abs(error).max() < 1e-3 * np.abs(expected).max()


@pytest.mark.parametrize("is_writable", [True, False])
def test_kernel_is_cached_if_a_cache_directory_is_writable(tmp_path, is_writable):
    cache = tmp_path / "cache"
    if not is_writable:
        cache.touch()  # no directory can be created here, even by root
    environment = os.environ | {
        "NUMBA_CACHE_DIR": str(cache),
        "NUMBA_CACHE_LOCATOR_CLASSES": "UserProvidedCacheLocator",
    }
    program = (
        "from earmarkbench.metrics.pesq.iir_filter import apply_iir_filter;"
        "print(apply_iir_filter([1, 0, 0], ((1, 0, 0, -0.5, 0),)).tolist())"
    )
    output = subprocess.check_output([sys.executable, "-c", program], env=environment, text=True)
    assert output.strip() == "[1.0, 0.5, 0.25]"
    assert any(tmp_path.rglob("*.nbc")) == is_writable
