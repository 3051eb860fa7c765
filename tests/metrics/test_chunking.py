import numpy as np
import pytest

from earmarkbench.audio import Audio
from earmarkbench.errors import UnscorableError
from earmarkbench.metrics.chunking import NoSpeechError, score_in_chunks


def make_level_steps(*levels, seconds=15):
    return Audio(np.repeat(levels, round(100 * seconds)), 100)


def get_peak(audio, _original):
    return audio.peak


@pytest.mark.parametrize(
    ("seconds", "chunk_count"), [(30, 1), (31, 2), (37, 3), (170, 11), (1800, 120)]
)
def test_chunks_have_equal_length_and_cover_the_clip(seconds, chunk_count):
    lengths, clip = [], make_level_steps(1, seconds=seconds)
    score_in_chunks(lambda audio, _: lengths.append(len(audio)) or 1, clip, clip)
    assert (len(lengths), sum(lengths)) == (chunk_count, len(clip))
    assert np.ptp(lengths) <= 1


@pytest.mark.parametrize("silence", [0, 1e-4])
def test_chunk_with_silent_reference_is_omitted(silence):
    assert (
        score_in_chunks(get_peak, make_level_steps(2, 5, 4), make_level_steps(1, silence, 1)) == 3
    )


@pytest.mark.parametrize("silence", [0, 1e-4])
def test_muted_chunk_gets_minimum_score(silence):
    assert (
        score_in_chunks(get_peak, make_level_steps(4, silence, 4), make_level_steps(1, 1, 1)) == 3
    )


def test_uniform_attenuation_is_not_treated_as_muting():
    assert (
        score_in_chunks(lambda *_: 4, make_level_steps(1e-4, 1e-4, 1e-4), make_level_steps(1, 1, 1))
        == 4
    )


def test_unpaired_silent_chunk_is_omitted_only_if_reference_has_silence():
    cropped = make_level_steps(4, 0, 4)
    assert score_in_chunks(get_peak, cropped, make_level_steps(1, 1, 1, 1)) == 3
    assert score_in_chunks(get_peak, cropped, make_level_steps(1, 1, 0, 1)) == 4


def make_failing_scorer(error):
    def score_chunk(audio, _original):
        if audio.peak > 3:
            raise error("no value")
        return audio.peak

    return score_chunk


def test_only_no_speech_error_omits_a_chunk():
    clip = make_level_steps(1, 4, 3)
    assert score_in_chunks(make_failing_scorer(NoSpeechError), clip, clip) == 2
    with pytest.raises(UnscorableError, match="no value"):
        score_in_chunks(make_failing_scorer(UnscorableError), clip, clip)
    with pytest.raises(UnscorableError, match="no chunk"):
        score_in_chunks(make_failing_scorer(NoSpeechError), make_level_steps(4, 4, 4), clip)
