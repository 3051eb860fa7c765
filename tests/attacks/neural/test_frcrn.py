import os
import subprocess
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from attack_conformance import assert_attack_conforms
from neural_checkpoints import make_test_signal

from earmarkbench.attacks.neural.denoisers import Denoise
from earmarkbench.attacks.neural.frcrn import Frcrn
from earmarkbench.audio import Audio
from earmarkbench.contracts import calls
from earmarkbench.core.paths import PACKAGE_DIRECTORY, get_user_cache_directory
from earmarkbench.errors import UnavailableError
from earmarkbench.isolation import environments
from earmarkbench.registry.loading import load_attack

TEST_DIRECTORY = Path(__file__).parent
UNPINNED_PLUGINS_SOURCE = """
from earmarkbench.attacks.neural.frcrn import Frcrn
from earmarkbench.weights.files import WeightFile

class Complete(Frcrn):
    weights = (WeightFile("frcrn", "complete.pt"),)

class Partial(Frcrn):
    weights = (WeightFile("frcrn", "partial.pt"),)
"""


def apply_to_samples(attack, samples):
    return calls.apply_attack(attack, Audio(samples, 16000), np.random.default_rng(0))[0].samples


def make_attack_with_stub_network():
    """Return `Frcrn` with a network that halves whole frames, and the list of its inputs."""
    attack, network_inputs = Frcrn(), []

    def inference(batch):
        network_inputs.append(batch[0].numpy())
        return batch[0, : batch.shape[1] // 320 * 320] / 2

    attack.network = SimpleNamespace(inference=inference)
    return attack, network_inputs


@pytest.mark.parametrize("level", [0.01, 1, 4])
def test_network_input_is_normalised_and_the_level_is_restored(level):
    attack, network_inputs = make_attack_with_stub_network()
    samples = level * make_test_signal(12000)
    np.testing.assert_allclose(apply_to_samples(attack, samples), samples / 2, rtol=1e-5)
    power = network_inputs[0][:12000] ** 2
    assert 10 * np.log10(power[power > power.mean()].mean()) == pytest.approx(-25, abs=0.01)


@pytest.mark.parametrize(
    ("length", "padded_length"),
    [(1, 16000), (16000, 28000), (27999, 28160), (28000, 28160), (40000, 40000), (40100, 56200)],
)
def test_padding_matches_clearervoice_and_preserves_the_length(length, padded_length):
    attack, network_inputs = make_attack_with_stub_network()
    np.testing.assert_allclose(
        apply_to_samples(attack, make_test_signal(length)), make_test_signal(length) / 2, rtol=1e-5
    )
    assert len(network_inputs[0]) == padded_length


def test_long_clip_is_processed_in_chunks():
    attack, network_inputs = make_attack_with_stub_network()
    samples = make_test_signal(125 * 16000)
    np.testing.assert_allclose(apply_to_samples(attack, samples), samples / 2, atol=1e-6)
    assert max(map(len, network_inputs)) < 36 * 16000


def test_denoise_conforms_with_a_stub_network(speech):
    denoise = Denoise()
    denoise.links = [make_attack_with_stub_network()[0]]
    assert_attack_conforms(denoise, speech)
    assert not apply_to_samples(denoise, np.zeros(16000)).any()


@pytest.fixture(scope="module")
def oracle(tmp_path_factory):
    """A directory with seeded checkpoints, plugins that load them, and upstream's output."""
    cache = tmp_path_factory.mktemp("cache")
    (cache / "environments").symlink_to(
        get_user_cache_directory() / "earmarkbench" / "environments"
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("EARMARK_CACHE", str(cache))
        if environments.list_installed_packages(Frcrn.environment) is None:
            pytest.skip("clearvoice's environment is not in the default cache; see `earmark env`")
        directory = cache / "weights" / "frcrn"
        directory.mkdir(parents=True)
        (directory / "unpinned.py").write_text(UNPINNED_PLUGINS_SOURCE)
        np.save(directory / "input.npy", make_test_signal(12000))
        search_path = os.pathsep.join(
            map(str, [PACKAGE_DIRECTORY.parent, TEST_DIRECTORY.parents[1]])
        )
        subprocess.run(
            [
                environments.get_interpreter_path(Frcrn.environment),
                TEST_DIRECTORY / "clearvoice_oracle.py",
                directory,
                Path(np.__file__).parents[1],
            ],
            env=os.environ | {"PYTHONPATH": search_path},
            check=True,
        )
        yield directory


@pytest.fixture(scope="module")
def frcrn(oracle):
    return load_attack(f"{oracle / 'unpinned.py'}:Complete")


def test_matches_clearervoice_file_mode(frcrn, oracle):
    samples, expected = np.load(oracle / "input.npy"), np.load(oracle / "output.npy")
    peak = np.abs(expected).max()
    np.testing.assert_allclose(apply_to_samples(frcrn, samples), expected, atol=1e-4 * peak)
    assert np.abs(expected - samples).max() > 0.1 * peak


def test_denoise_conforms_with_the_real_network(frcrn, speech):
    denoise = Denoise()
    denoise.links = [frcrn]
    assert_attack_conforms(denoise, speech.fitted(12000), rates=(), max_lag=None)


def test_checkpoint_with_a_missing_key_is_rejected(oracle):
    with pytest.raises(UnavailableError, match="Missing key"):
        load_attack(f"{oracle / 'unpinned.py'}:Partial")
