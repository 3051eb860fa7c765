import librosa
import numpy as np
import pytest
from quality_clips import add_noise, loop_clips, make_noise

from earmarkbench.contracts import calls
from earmarkbench.errors import UnscorableError
from earmarkbench.metrics.cad import Cad


def evaluate_printed_equations(watermarked, original):
    def compute_normalised_spectra(samples):
        spectra = np.abs(
            librosa.stft(samples.astype(float), n_fft=512, hop_length=128, pad_mode="reflect")
        )
        return (spectra - spectra.min(axis=0)) / np.maximum(np.ptp(spectra, axis=0), 1e-300)

    watermark = compute_normalised_spectra(watermarked.samples - original.samples)
    overlap = watermark * compute_normalised_spectra(original.samples)
    ratios = []
    for band in range(63):
        watermark_band, overlap_band = (
            spectra[4 * band : 4 * band + 8].mean(axis=0) for spectra in (watermark, overlap)
        )
        watermark_band, overlap_band = (
            watermark_band > watermark_band.mean(),
            overlap_band > overlap_band.mean(),
        )
        ratios.append(
            (watermark_band * overlap_band).sum() / np.maximum(watermark_band, overlap_band).sum()
        )
    return np.mean(ratios)


def test_cad_matches_printed_equations_across_blocks(shipped_clips):
    original = loop_clips(shipped_clips, 10)
    watermarked = add_noise(original, 30)
    expected = evaluate_printed_equations(watermarked, original)
    assert calls.score(Cad(), watermarked, original) == pytest.approx(expected, abs=1e-4)


def test_speech_shaped_watermark_scores_higher_than_white_noise(speech):
    shaped = speech.with_samples(1.05 * speech.samples)
    assert (
        calls.score(Cad(), shaped, speech) > calls.score(Cad(), add_noise(speech, 26), speech) + 0.3
    )


def test_unwatermarked_clip_is_unscorable(speech):
    with pytest.raises(UnscorableError, match="identical"):
        calls.score(Cad(), speech, speech)


def test_watermark_with_only_flat_frames_is_unscorable():
    original = make_noise(1)
    samples_with_clicks = original.samples.copy()
    samples_with_clicks[4001::2000] += 0.01
    with pytest.raises(UnscorableError, match="does not vary"):
        calls.score(Cad(), original.with_samples(samples_with_clicks), original)
