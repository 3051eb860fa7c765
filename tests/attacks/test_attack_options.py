import dataclasses
import inspect
import math
import re
import subprocess
import sys

import pytest
import yaml

from earmarkbench.attacks import BUILT_IN
from earmarkbench.contracts import Span
from earmarkbench.core.paths import PACKAGE_DIRECTORY
from earmarkbench.errors import InputError
from earmarkbench.isolation.declarations import instantiate_plugin
from earmarkbench.registry.plugin_info import describe_plugin

SIGNAL_ATTACKS = [
    name for name, target in BUILT_IN.items() if not target.startswith(("neural.", "protocol:"))
]

INVALID_SPECS = """
    lowpass:cutoff=8000 highpass:cutoff=8000 highpass:cutoff=-1 bandpass:high=9000
    bandpass:low=4000:high=500 notch:frequency=100..8000 hum:frequency=900
    mp3:bitrate=33 mp3:bitrate=320 mp3:bitrate=32000 aac:bitrate=128 aac:bitrate=8 mp2:bitrate=192
    ac3:bitrate=50 opus:bitrate=2 opus:bitrate=500 g726:bitrate=64 codec2:bitrate=2
    vorbis:quality=11 packet_loss:loss=1 crop:keep=1 crop:keep=-0.5 pad:before=-1
    pad:before=0:after=0 speed:factor=0 time_stretch:factor=0.4 shift:samples=0 resample:via=16000
    smooth:window=1 smooth:window=2.5 echo:delay=-0.1 echo:delay=0.1:delay_fraction=0.1
    sample_suppression:fraction=10 boost:factor=0.5 duck:factor=2 clip:threshold=1
    limiter:threshold=-30 background_noise:path=no/such/directory
"""


@pytest.mark.parametrize("spec", INVALID_SPECS.split())
def test_invalid_options_are_rejected_at_inspection(spec):
    with pytest.raises(InputError, match=r"must be|mutually exclusive|does not exist"):
        describe_plugin("attack", spec, 16000, quick=True)


@pytest.mark.parametrize("name", SIGNAL_ATTACKS)
def test_non_finite_options_are_rejected(name):
    attack = instantiate_plugin(describe_plugin("attack", name, quick=True).target, {})
    attack.validate(16000)
    for field in dataclasses.fields(attack) if dataclasses.is_dataclass(attack) else ():
        type_name = field.type.removesuffix(" | None")
        values = {"float": [math.nan, math.inf, -math.inf], "Span": [Span(1, math.inf)]}
        for value in values.get(type_name, []):
            with pytest.raises(InputError):
                dataclasses.replace(attack, **{field.name: value}).validate(16000)


@pytest.mark.parametrize(
    "name", [name for name, target in BUILT_IN.items() if not target.startswith("neural.")]
)
def test_docstring_documents_every_option(name):
    attack_class = type(instantiate_plugin(describe_plugin("attack", name, quick=True).target, {}))
    args_section = inspect.getdoc(attack_class).partition("\nArgs:\n")[2]
    documented = re.findall(r"^    \**(\w+): ", args_section, re.MULTILINE)
    assert documented == list(inspect.signature(attack_class).parameters)


def test_listing_imports_no_heavy_library():
    script = f"""
import sys
from earmarkbench.registry.plugin_info import describe_plugin
for name in {SIGNAL_ATTACKS}:
    describe_plugin("attack", name, quick=True)
print(*sys.modules)
"""
    imported = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    heavy_libraries = {
        "audiomentations",
        "av",
        "librosa",
        "pedalboard",
        "scipy.signal",
        "soundfile",
        "torch",
    }
    assert not heavy_libraries.intersection(imported)


def test_full_suite_contains_every_signal_attack_except_the_bridges():
    entries = yaml.safe_load((PACKAGE_DIRECTORY / "suites" / "full.yaml").read_text())["attacks"]
    specs = [entry if isinstance(entry, str) else entry["attack"] for entry in entries]
    missing = set(SIGNAL_ATTACKS) - {spec.partition(":")[0] for spec in specs}
    assert missing == {"audiomentations", "pedalboard"}
