import numpy as np
import pytest

from earmarkbench.attacks.neural.base import CONTEXT_SECONDS, MAX_CHUNK_SECONDS, process_in_chunks
from earmarkbench.attacks.neural.codecs import Dac, Encodec, Mimi, SpeechTokenizer
from earmarkbench.audio import Audio
from earmarkbench.errors import InputError

RATE, HOP = 1000, 64


def filter_framewise(samples):
    """Like a strided convolution, depend on neighbouring samples and on the frame grid."""
    return np.convolve(samples, np.hanning(101), "same") * (1 + np.arange(len(samples)) % HOP)


@pytest.mark.parametrize("length", [200, 30_000, 30_001, 60_000, 123_457, 1_800_000])
def test_chunks_are_bounded_and_match_a_single_pass(length):
    audio = Audio(np.random.default_rng(0).standard_normal(length), RATE)
    chunk_lengths = []

    def process(samples):
        chunk_lengths.append(len(samples))
        return filter_framewise(samples)

    np.testing.assert_allclose(
        process_in_chunks(process, audio, HOP), filter_framewise(audio.samples), atol=1e-3
    )
    assert max(chunk_lengths) <= (MAX_CHUNK_SECONDS + 2 * CONTEXT_SECONDS) * RATE + 3 * HOP
    assert sum(chunk_lengths) < 1.2 * length
    assert (len(chunk_lengths) == 1) == (audio.seconds <= MAX_CHUNK_SECONDS)


def test_chunk_boundaries_are_crossfaded():
    levels = iter([0, 1])
    audio = Audio(np.zeros(40 * RATE), RATE)
    output = process_in_chunks(lambda samples: np.full(len(samples), next(levels)), audio, HOP)
    assert (output[0], output[-1]) == (0, 1)
    assert np.abs(np.diff(output)).max() < 0.1


@pytest.mark.parametrize(
    ("attack", "option", "value"),
    [
        (Encodec, "bitrate", 5),
        (Mimi, "codebooks", 0),
        (Mimi, "codebooks", 33),
        (Dac, "codebooks", 13),
        (SpeechTokenizer, "codebooks", 9),
    ],
)
def test_unsupported_codec_option_is_rejected(attack, option, value):
    with pytest.raises(InputError, match=option):
        attack(**{option: value})
