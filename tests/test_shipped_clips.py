import pytest
import soundfile

from earmarkbench.audio_files import read_audio
from earmarkbench.core.paths import SHIPPED_CLIPS_DIRECTORY

CLIP_PATHS = sorted(SHIPPED_CLIPS_DIRECTORY.glob("*.flac"))


def test_twelve_distinct_clips_total_under_two_megabytes():
    assert len({path.read_bytes() for path in CLIP_PATHS}) == 12
    assert sum(path.stat().st_size for path in SHIPPED_CLIPS_DIRECTORY.iterdir()) < 2_000_000


@pytest.mark.parametrize("path", CLIP_PATHS, ids=lambda path: path.stem)
def test_clip_format_and_level_match_credits(path):
    info = soundfile.info(path)
    assert (info.channels, info.samplerate, info.subtype) == (1, 22050, "PCM_16")
    assert 3 <= info.duration <= 5
    assert 0.5 <= round(read_audio(path).peak, 3) <= 0.7
    assert f"`{path.name}`" in (SHIPPED_CLIPS_DIRECTORY / "CREDITS.md").read_text()


def test_preflight_clip_has_no_silent_segment(speech):
    segment_length = speech.rate // 4
    segments = speech.samples[: 15 * segment_length].reshape(15, segment_length)
    assert segments.std(axis=1).min() > speech.rms / 10
