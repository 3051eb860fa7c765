"""Every plugin that uses torch runs on a device other than the CPU.

With CUDA, its outputs are compared with the CPU's. Otherwise it runs on `SimulatedDevice`, which
raises if a tensor is on the wrong device.
"""

import contextlib
import importlib.util
import inspect
import pkgutil
import re
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
import seeded_hosts
import seeded_metrics
import torch
from neural_checkpoints import FILE_FACTORIES, make_test_signal, write_weight_files
from seeded_methods import (
    CHECKPOINT_WRITERS,
    extract_loudest_segment,
    install_seeded_weights,
    make_message,
)
from seeded_weights import (
    install_weight_file,
    replace_pinned_hash,
    use_empty_weight_stores,
    write_speechtokenizer_checkpoint,
)
from simulated_device import SIMULATED_DEVICE, SimulatedDevice
from upstream_calls import write_silentcipher_files

from earmarkbench import attacks, baselines, hosts, metrics
from earmarkbench.audio import Audio
from earmarkbench.contracts import Attack, GenerativeMethod, Host, Method, Prompt, calls
from earmarkbench.core.compatibility import patch_imports
from earmarkbench.isolation.declarations import list_batch_calls
from earmarkbench.registry.catalog import resolve_target

HAS_CUDA = torch.cuda.is_available()
DEVICE = "cuda" if HAS_CUDA else SIMULATED_DEVICE
TOLERANCE = 1e-2  # RMS error relative to the RMS of the CPU's output
DEFAULT_SECONDS = 0.5 if HAS_CUDA else 0.05

# Kind -> name -> options.
TORCH_PLUGINS = {
    "method": {
        **{name: {} for name in CHECKPOINT_WRITERS},
        **{name: {} for name in ("alignmark_compact", "perth", "aware", "silentcipher")},
        **{name: {} for name in ("smark", "groot")},
    },
    "attack": {name: {} for name in (*FILE_FACTORIES, "speechtokenizer", "frcrn", "denoise")},
    "metric": {"mosnet": {}, "nisqa": {}, "wer": {"model": "tiny"}},
    "host": {
        "compact": {},
        "diffwave": {},
        "gradtts": {"steps": 2},
        "priorgrad": {"steps": 6},
        "wavegrad": {"steps": 6},
    },
}
CLIP_SECONDS = {"aware": 0.5, "nisqa": 0.5, "wer": 0.5}

# What the plugins with their own environment import, in addition to this environment's packages.
EXTRA_PACKAGES = {"aware": ["webrtcvad-wheels"], "silentcipher": [], "clearvoice": []}


def get_plugin_class(kind, name):
    return pkgutil.resolve_name(resolve_target(kind, name))


def is_torch_plugin(kind, name):
    """Return whether the plugin declares torch, imports it, or is made of a plugin that does."""
    plugin_class = get_plugin_class(kind, name)
    requirements = [*plugin_class.packages, *getattr(plugin_class.environment, "requirements", ())]
    sources = [
        inspect.getsource(inspect.getmodule(base))
        for base in plugin_class.__mro__[:-1]
        if base.__module__.startswith("earmarkbench.")
    ]
    return (
        any(requirement.startswith("torch") for requirement in requirements)
        or any(re.search(r"^\s*(import|from) torch", source, re.MULTILINE) for source in sources)
        or any(
            is_torch_plugin(kind, part.partition(":")[0])
            for part in getattr(plugin_class, "parts", ())
        )
    )


def install_upstream_package(environment, directory, monkeypatch):
    """Make the package of a plugin environment importable here, without its pinned dependencies."""
    from uv import find_uv_bin

    if importlib.util.find_spec(environment.name):
        return
    requirements = [*environment.without_dependencies, *EXTRA_PACKAGES[environment.name]]
    options = ["--no-deps", "--python", sys.executable, "--target", directory]
    process = subprocess.run(
        [find_uv_bin(), "pip", "install", *options, *requirements], capture_output=True, text=True
    )
    if process.returncode:
        pytest.skip(f"{environment.name} could not be downloaded: {process.stderr}")
    monkeypatch.syspath_prepend(directory)


def write_frcrn_checkpoint(path):
    with patch_imports("clearvoice"):
        from clearvoice.models.frcrn_se.frcrn import FRCRN_SE_16K

    torch.manual_seed(0)
    config = SimpleNamespace(win_len=640, win_inc=320, fft_len=640, win_type="hann")
    torch.save(FRCRN_SE_16K(config).model.state_dict(), path)


def write_seeded_files(name, plugin, directory):
    """Write the seeded contents of `plugin.weights` to `directory`, under their base names."""
    path = directory / plugin.weights[0].base_name
    match name:
        case "speechtokenizer":
            path.symlink_to(write_speechtokenizer_checkpoint())
        case "frcrn":
            write_frcrn_checkpoint(path)
        case "silentcipher":
            write_silentcipher_files(directory)
        case "mosnet":
            seeded_metrics.write_mosnet_checkpoint(path, seeded_metrics.make_mosnet_layers())
        case "nisqa":
            seeded_metrics.write_nisqa_checkpoint(path)
        case "wer":
            seeded_metrics.write_whisper_files(directory)
        case _:
            contents = FILE_FACTORIES["mimi" if name == "alignmark_compact" else name]()
            write_weight_files(plugin, contents).replace(directory)


class NoiseHost(Host):
    """Returns its initial state, after the hook has replaced it."""

    rate = 22050

    def generate(self, prompt, rng, hook=None):
        state = hook(torch.zeros(1, 2 * len(prompt.audio), device=DEVICE), 0)
        return prompt.audio.with_samples(state[0].cpu().numpy())


@pytest.fixture
def load_seeded_plugin(monkeypatch, tmp_path):
    """A function that loads a plugin in this process, with seeded weights if it has any."""
    use_empty_weight_stores(monkeypatch, tmp_path)
    monkeypatch.setenv("NVIDIA_TF32_OVERRIDE", "0")  # as in a sweep's workers

    def load_plugin(kind, name, device):
        directory = tmp_path / name
        is_first_load = not directory.exists()
        directory.mkdir(exist_ok=True)
        plugin_class = get_plugin_class(kind, name)
        if plugin_class.environment:
            install_upstream_package(plugin_class.environment, tmp_path / "packages", monkeypatch)
        if kind == "method" and name in CHECKPOINT_WRITERS:
            install_seeded_weights(name, monkeypatch)
        plugin = plugin_class(**TORCH_PLUGINS[kind][name])
        if isinstance(plugin, Host | GenerativeMethod):
            if plugin.weights and is_first_load:
                seeded_hosts.install_host_weights(monkeypatch, tmp_path)
                plugin = plugin_class(**TORCH_PLUGINS[kind][name])
        elif plugin.weights and name not in CHECKPOINT_WRITERS:
            if is_first_load:
                write_seeded_files(name, plugin, directory)
            paths = [directory / file.base_name for file in plugin.weights]
            plugin.weights = tuple(map(replace_pinned_hash, plugin.weights, paths))
            for file, path in zip(plugin.weights, paths, strict=True):
                install_weight_file(file, path)
        plugin.device = device
        if name == "groot" and not HAS_CUDA:  # DiffWave needs 10 s of CPU time for its 1 s window
            plugin.host = NoiseHost()
        elif isinstance(plugin, GenerativeMethod):
            plugin.host = load_plugin("host", plugin.hosts[0], device)
        if isinstance(plugin, Attack):
            plugin.links = [load_plugin(kind, part, device) for part in plugin.parts]
        plugin.load()
        if name == "aware":
            plugin._embedder.num_iterations = 3  # 400 by default
        return plugin

    return load_plugin


def compute_outputs(plugin, clip):
    """Return the result of each call that a sweep makes to `plugin`, by name."""
    rng = np.random.default_rng(0)
    clips = [clip, clip.with_samples(clip.samples[::-1] / 2)]
    has_batch_call = bool(not isinstance(plugin, Host) and list_batch_calls(plugin))
    if isinstance(plugin, Host):
        return {"generate": calls.generate(plugin, Prompt(clip), rng).samples}
    if isinstance(plugin, Attack):
        if has_batch_call:
            return {"apply": [output.samples for output in calls.apply_attack_batch(plugin, clips)]}
        return {"apply": calls.apply_attack(plugin, clip, rng)[0].samples}
    if isinstance(plugin, Method):
        if isinstance(plugin, GenerativeMethod):
            watermarked = calls.generate(plugin, Prompt(clip), rng, make_message(plugin))
        else:
            watermarked = calls.embed(plugin, clip, make_message(plugin))
        detection = calls.detect(plugin, watermarked)
        outputs = {"embed": watermarked.samples, "bits": detection.bits, "score": detection.score}
        return {name: output for name, output in outputs.items() if output is not None}
    if has_batch_call:
        return {"score": calls.score_batch(plugin, clips)}
    return {"score": calls.score(plugin, *clips)}


def count_cuda_allocations():
    return torch.cuda.memory_stats().get("allocation.all.allocated", 0)


def run_on_device(load_plugin, get_clip):
    """Return the outputs of `load_plugin(DEVICE)` for the clip `get_clip(plugin)`.

    Raises:
        RuntimeError: A tensor was on the wrong device, or nothing ran on `DEVICE`.
    """
    with contextlib.nullcontext() if HAS_CUDA else SimulatedDevice() as simulation:
        count_operations = (
            count_cuda_allocations if HAS_CUDA else lambda: simulation.operation_count
        )
        plugin = load_plugin(DEVICE)
        count_after_loading = count_operations()
        outputs = compute_outputs(plugin, get_clip(plugin))
        if count_operations() == count_after_loading:
            raise RuntimeError(f"every operation ran on the CPU, expected {DEVICE}")
    return outputs


def compute_relative_error(actual, expected):
    assert np.shape(actual) == np.shape(expected)
    return float(np.linalg.norm(np.subtract(actual, expected)) / (np.linalg.norm(expected) or 1))


@pytest.mark.parametrize(
    ("kind", "name"), [(kind, name) for kind in TORCH_PLUGINS for name in TORCH_PLUGINS[kind]]
)
def test_plugin_runs_on_device(kind, name, load_seeded_plugin, speech, record_property):
    def get_clip(plugin):
        seconds = max(CLIP_SECONDS.get(name, DEFAULT_SECONDS), getattr(plugin, "min_seconds", 0))
        return extract_loudest_segment(speech, int(seconds * speech.rate) + 16)

    outputs = run_on_device(lambda device: load_seeded_plugin(kind, name, device), get_clip)
    assert all(np.isfinite(output).all() for output in outputs.values())
    if HAS_CUDA:  # the simulated device uses the CPU's kernels, so a comparison adds nothing
        cpu_plugin = load_seeded_plugin(kind, name, "cpu")
        expected = compute_outputs(cpu_plugin, get_clip(cpu_plugin))
        assert outputs.keys() == expected.keys()
        errors = {key: compute_relative_error(outputs[key], expected[key]) for key in expected}
        record_property("relative_errors", errors)
        assert max(errors.values()) < TOLERANCE, errors


@pytest.mark.parametrize(
    ("kind", "package"),
    [("method", baselines), ("attack", attacks), ("metric", metrics), ("host", hosts)],
)
def test_every_torch_plugin_is_listed(kind, package):
    expected = {name for name in package.BUILT_IN if is_torch_plugin(kind, name)}
    assert set(TORCH_PLUGINS[kind]) == expected


class FaultyAttack(Attack):
    """A convolution and a window, which skips the device transfers named in `skipped`."""

    def __init__(self, device, skipped):
        self.devices = {
            name: "cpu" if name in skipped else device for name in ("network", "input", "window")
        }
        self.returns_to_cpu = "output" not in skipped
        torch.manual_seed(0)
        self.network = torch.nn.Conv1d(1, 1, 1).requires_grad_(False).to(self.devices["network"])

    def apply(self, audio, params, rng):
        waveform = torch.tensor(audio.samples, device=self.devices["input"])
        window = torch.hann_window(len(audio), device=self.devices["window"])
        output = self.network(waveform[None])[0] * window
        return audio.with_samples((output.cpu() if self.returns_to_cpu else output).numpy())


def run_faulty_attack(*skipped):
    clip = Audio(make_test_signal(100), 16000)
    return run_on_device(lambda device: FaultyAttack(device, skipped), lambda _: clip)


def test_check_accepts_a_correct_plugin():
    assert run_faulty_attack()["apply"].shape == (100,)


@pytest.mark.parametrize(
    "skipped",
    [["network"], ["input"], ["window"], ["output"], ["network", "input", "window"]],
    ids="+".join,
)
def test_check_rejects_a_tensor_on_the_wrong_device(skipped):
    with pytest.raises((RuntimeError, TypeError), match=r"(?i)cpu|cuda"):
        run_faulty_attack(*skipped)
