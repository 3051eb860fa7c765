"""`match_quality`: the strength search, and sweeps at equal quality."""

import math
import re

import pytest
from sweeping import pop_logged_calls, run_sweep, write_plugin

from earmarkbench.errors import InputError
from earmarkbench.store.run import Run
from earmarkbench.sweep.calibration import search_strength
from earmarkbench.sweep.options import RunOptions
from earmarkbench.sweep.request import build_sweep_request

BOUNDS = (1 / 256, 16)
PLUGINS = """
class Inverter(Offsets):
    '''Its residual is twice the original, so the SNR cannot exceed 43 dB at any gain.'''

    def embed(self, audio, message):
        return audio.with_samples(-audio.samples)


class Embedder(ProtocolAttack):
    '''Returns the original with a watermark from the method under test.'''

    def apply_as(self, attacker, audio, params, rng):
        return attacker.mark(attacker.original, rng)


class Fragile(Metric):
    '''Minus the residual's level in dB. Two of the three clips have no score above -30 dB.'''

    def score(self, audio, reference):
        level = 20 * np.log10(np.std(audio.samples - reference.samples) + 1e-9)
        return np.nan if level > -30 and len(audio) in (24000, 25600) else -level
"""
GENERATIVE_PLUGINS = """
class Noise(Host):
    rate = 16000

    def generate(self, prompt, rng, hook=None):
        return Audio(0.1 * rng.standard_normal(16000), 16000)


@dataclass
class Fixed(GenerativeMethod):
    level: float = 1
    hosts = ["Noise"]
    detect = Offsets.detect

    def generate(self, prompt, message, rng):
        audio = self.host.generate(prompt, rng)
        offsets = 0 if message is None else np.resize(2 * message - 1, len(audio))
        return audio.with_samples(audio.samples + 0.02 * self.level * offsets)


class Adjustable(Fixed):
    strength_option = "level"
"""


def get_calibrations(out):
    return {method.name: method.calibration for method in Run.open(out).metadata.suite.methods}


@pytest.mark.parametrize("root", [0.02, 0.7, 1, 11])
@pytest.mark.parametrize("direction", [1, -1])
def test_search_converges_in_few_evaluations(root, direction):
    def measure_margin(strength):
        return 30 * math.tanh(direction * math.log(root / strength))

    margins = search_strength(measure_margin, 1, BOUNDS[::direction])
    assert min(map(abs, margins.values())) <= 0.2
    assert len(margins) <= 8


@pytest.mark.parametrize(
    "measure_margin",
    [
        lambda strength: 5,
        lambda strength: 5 if strength < 2 else -5,
        lambda strength: 5 if strength < 2 else math.nan,
        lambda strength: -5 - math.log(strength / 0.1) ** 2,
        lambda strength: math.nan,
    ],
    ids=["constant", "discontinuous", "unscorable when strong", "non-monotonic", "unscorable"],
)
def test_search_without_a_root_terminates_within_bounds(measure_margin):
    margins = search_strength(measure_margin, 1, BOUNDS)
    assert 1 <= len(margins) <= 16
    assert all(BOUNDS[0] <= strength <= BOUNDS[1] for strength in margins)


def test_methods_meet_each_target_and_embed_once(tmp_path, clips, out):
    path = write_plugin(tmp_path / "plugin", PLUGINS)
    arguments = clips, f"{path}:Offsets,{path}:Inverter,qim", f"{path}:Embedder", "acc,snr"
    rows = run_sweep(out, *arguments, match_quality="snr=25,44", jobs=2)
    # Per clip: one embedding for the search and the sweep, and one in the attack per target.
    assert pop_logged_calls(path.parent).count("embed") == 3 * (1 + 2)
    means = rows[rows["marked"]].groupby(["method", "attack"])["snr"].mean()
    records = get_calibrations(out)
    unreachable = records.pop("Inverter@snr=44")
    assert (unreachable.reached, unreachable.strength) == (False, 1 / 256)
    assert "the nearest snr is 42." in unreachable.reason
    assert len(records) == 5
    for name, record in records.items():
        assert record.reached
        assert means[name, "none"] == pytest.approx(record.achieved)
        assert record.achieved == pytest.approx(record.target, abs=0.25)
        assert means[name, "Embedder"] == pytest.approx(record.target, abs=2)
    # The detector of QIM works only if it has the embedder's step size.
    assert records["qim@snr=25"].option == "strength"
    assert (rows.query("method == 'qim@snr=25' and attack == 'none' and marked")["acc"] == 1).all()

    repeated = run_sweep(out, *arguments, match_quality={"snr": [25, 44]}, jobs=1)
    assert pop_logged_calls(path.parent) == []
    assert repeated.equals(rows)


def test_suite_key_matches_a_metric_for_which_lower_is_better(tmp_path, clips, out):
    (suite := tmp_path / "suite.yaml").write_text("match_quality: {lsd: 1.5}")
    rows = run_sweep(out, clips, "spread_spectrum", "none", suite=suite)
    assert get_calibrations(out)["spread_spectrum@lsd=1.5"].reached
    assert rows["lsd"].mean() == pytest.approx(1.5, rel=0.01)


def test_target_is_not_met_by_making_clips_unscorable(tmp_path, clips, out):
    path = write_plugin(tmp_path / "plugin", PLUGINS)
    rows = run_sweep(out, clips, f"{path}:Offsets", "none", match_quality=f"{path}:Fragile=25")
    assert not get_calibrations(out)["Offsets@Fragile=25"].reached
    assert rows["Fragile"].count() == 3


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        *(
            ({"match_quality": value}, "one metric with 1 to 20 finite targets")
            for value in ["pesq", "pesq=", "pesq=nan", "pesq=4,x", 4.0, {"pesq": 4, "stoi": 1}]
        ),
        ({"match_quality": "acc=1"}, "needs a quality metric"),
        ({"methods": "qim:strength=2"}, "Remove it from qim:strength=2"),
        ({"dry_run": True}, "--dry-run cannot count"),
        ({"until_ci": 0.1}, "--until-ci cannot stop early"),
    ],
)
def test_invalid_request_is_rejected(options, expected):
    options = RunOptions(**{"methods": "qim", "match_quality": "snr=30", **options})
    with pytest.raises(InputError, match=re.escape(expected)):
        build_sweep_request("quick", options)


def test_already_watermarked_audio_is_rejected(clips, out):
    (manifest := clips / "manifest.csv").write_text(f"path,marked,message\n0.wav,1.wav,{'01' * 8}")
    with pytest.raises(InputError, match="already watermarked"):
        run_sweep(out, manifest, "qim", match_quality="snr=30")


@pytest.mark.parametrize(
    ("declaration", "expected"),
    [
        ("strength_option = 'level'", "strength_option must name an option"),
        ("strength_option, strength_range = 'gain', (0, 1)", "two distinct positive numbers"),
    ],
)
def test_invalid_strength_declaration_is_rejected(tmp_path, declaration, expected):
    body = f"@dataclass\nclass Scaled(Offsets):\n    gain: float = 1\n    {declaration}"
    with pytest.raises(InputError, match=expected):
        build_sweep_request("quick", RunOptions(methods=f"{write_plugin(tmp_path, body)}:Scaled"))


def test_generative_method_is_calibrated_only_through_its_option(tmp_path, clips, out):
    path = write_plugin(tmp_path / "plugin", GENERATIVE_PLUGINS)
    options = {"host": f"{path}:Noise", "match_quality": "snr=20", "limit": 1}
    run_sweep(out, clips, f"{path}:Fixed,{path}:Adjustable", "none", "snr", **options)
    fixed, adjustable = get_calibrations(out).values()
    assert (fixed.reached, fixed.strength) == (False, 1)
    assert "without a strength option" in fixed.reason
    assert adjustable.reached
    assert adjustable.strength == pytest.approx(0.5, rel=0.03)
