import pytest
from attack_conformance import assert_attack_conforms
from attack_measures import load_attack_or_skip

from earmarkbench.registry.catalog import list_names
from earmarkbench.registry.plugin_info import describe_plugin

VARIANTS = [
    "pink_noise:style=audiocraft",
    "echo:style=audiocraft",
    "smooth:style=audiocraft",
    "aac:keep_delay=true",
    "echo:delay_fraction=0.15:gain=0.3",
    "lowpass:cutoff=5000:design=biquad",
    "shift:samples=1",
]
GROUPS = {"noise", "filter", "level", "time", "acoustic", "codec", "vocoder", "chain", "library"}
SIGNAL_ATTACKS = {
    name: group
    for name in list_names("attack")
    if (group := describe_plugin("attack", name, quick=True).declared.group)
    not in ("neural", "protocol")
}


# test_bridges.py checks audiomentations, which needs its own environment.
@pytest.mark.parametrize("spec", [*sorted(SIGNAL_ATTACKS.keys() - {"audiomentations"}), *VARIANTS])
def test_attack_conforms(spec, speech):
    assert_attack_conforms(load_attack_or_skip(spec), speech.fitted(2 * speech.rate))


def test_at_least_sixty_attacks_exist_in_known_groups():
    assert set(SIGNAL_ATTACKS.values()) == GROUPS
    assert sum(group not in ("chain", "library") for group in SIGNAL_ATTACKS.values()) >= 60
