import pytest
from quality_clips import RATE, load_plugin, loop_clips, make_noise

from earmarkbench.contracts import calls
from earmarkbench.errors import InputError, UnscorableError
from earmarkbench.metrics.dnsmos import SCALES, DnsMos

speechmos_dnsmos = pytest.importorskip("speechmos.dnsmos")


@pytest.fixture(scope="module")
def single_window_clip(shipped_clips):
    return loop_clips(shipped_clips, 9.5)


def test_each_scale_matches_speechmos(single_window_clip):
    expected = speechmos_dnsmos.run(single_window_clip.samples, RATE)
    for scale in SCALES:
        score = calls.score(load_plugin(DnsMos(scale)), single_window_clip, single_window_clip)
        assert score == pytest.approx(expected[f"{scale}_mos"], abs=1e-4)


def test_audio_above_full_scale_is_peak_normalised(single_window_clip):
    metric = load_plugin(DnsMos())
    full_scale, over_scale = (
        single_window_clip.with_samples(single_window_clip.samples / single_window_clip.peak * gain)
        for gain in (1, 2)
    )
    assert calls.score(metric, over_scale, full_scale) == pytest.approx(
        calls.score(metric, full_scale, full_scale)
    )


def test_clip_below_minimum_duration_is_unscorable():
    with pytest.raises(UnscorableError, match="too short"):
        calls.score(load_plugin(DnsMos()), make_noise(0.1), make_noise(0.1))


def test_unknown_scale_is_rejected():
    with pytest.raises(InputError, match="ovrl"):
        DnsMos("ovr")
