"""The settings of every codec attack, and the check that each one works or is rejected."""

import re

import pytest
from attack_conformance import measure_envelope_lag, measure_lag
from attack_measures import load_attack_or_skip, run_attack

from earmarkbench.errors import InputError
from earmarkbench.registry.plugin_info import describe_plugin

SAMPLE_RATES = (8000, 11025, 16000, 22050, 24000, 32000, 44100, 48000)
# Every bitrate of the MPEG formats and AC-3, and the limits of AAC and Opus, in kbit/s.
BITRATES = (6, 8, 12, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160, 192, 224, 256, 320)
HIGH_BITRATES = (384, 448, 512, 576, 640)

SPECS_BY_CODEC = {
    **{
        name: [f"{name}:bitrate={bitrate}" for bitrate in BITRATES + HIGH_BITRATES]
        for name in ("mp3", "mp2", "aac", "ac3", "opus", "packet_loss", "g726")
    },
    "codec2": [f"codec2:bitrate={bitrate}" for bitrate in (0.7, 1.2, 1.3, 1.4, 1.6, 2, 2.4, 3.2)],
    "vorbis": [f"vorbis:quality={quality}" for quality in range(12)],
    "g711": ["g711:law=mu", "g711:law=a"],
    "g722": ["g722"],
    "gsm": ["gsm"],
}

# The maximum lag in seconds of the codecs that are not sample-aligned.
MAX_LAG_SECONDS = {"opus": 0.00008, "packet_loss": 0.00008, "codec2": 0.004}
FIXED_BITRATES = {"g711": 64, "g722": 64}


def is_accepted(spec, rate):
    """Return whether `spec` passes validation at `rate` Hz. A rejection must give valid values."""
    try:
        describe_plugin("attack", spec, rate, quick=True)
    except InputError as error:
        message = str(error)
    else:
        return True
    assert re.search(r"must be (one of [\d.]+, [\d.]+|>= [\d.]+ and <= [\d.]+)", message), message
    return False


def assert_codec_works(spec, clip):
    """Check the length, level, alignment and achieved bitrate of `spec` on `clip`."""
    name, context = spec.partition(":")[0], f"{spec} at {clip.rate} Hz"
    output, params = run_attack(spec, clip)
    assert (len(output), output.rate) == (len(clip), clip.rate), context
    assert 0.5 < output.rms / clip.rms < 1.6, context
    lag = (measure_envelope_lag if name == "codec2" else measure_lag)(output, clip)
    assert abs(lag) <= round(MAX_LAG_SECONDS.get(name, 0) * clip.rate), context
    # The other codecs have a variable bitrate, or a frame size that fixes it.
    if "coding_rate" in params:
        expected = FIXED_BITRATES.get(name) or load_attack_or_skip(spec).bitrate
        tolerance = 0.12 if name == "aac" else 0.01
        assert params["achieved_bitrate"] == pytest.approx(expected, rel=tolerance), context
