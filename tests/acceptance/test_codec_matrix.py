"""Every codec attack, at every common sample rate and bitrate."""

import pytest
from codec_matrix import SAMPLE_RATES, SPECS_BY_CODEC, assert_codec_works, is_accepted

from earmarkbench.attacks import BUILT_IN
from earmarkbench.registry.plugin_info import describe_plugin


@pytest.mark.parametrize("rate", SAMPLE_RATES)
@pytest.mark.parametrize("codec", SPECS_BY_CODEC)
def test_every_setting_works_or_is_rejected(codec, rate, speech):
    accepted_specs = [spec for spec in SPECS_BY_CODEC[codec] if is_accepted(spec, rate)]
    assert accepted_specs
    for spec in accepted_specs:
        assert_codec_works(spec, speech.resampled(rate))


def test_matrix_covers_every_codec_attack():
    groups = {name: describe_plugin("attack", name, quick=True).declared.group for name in BUILT_IN}
    assert {name for name, group in groups.items() if group == "codec"} == set(SPECS_BY_CODEC)
