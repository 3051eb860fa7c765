import errno
import json
import os
import pickle
import sysconfig
import venv
from pathlib import Path

import numpy as np
import pytest
from sweeping import pop_logged_calls, run_earmark, write_clips, write_plugin

import earmarkbench
from earmarkbench.contracts import calls
from earmarkbench.errors import (
    ContractError,
    InputError,
    PluginError,
    ProcessCrashError,
    UnavailableError,
    prefix_error,
)
from earmarkbench.registry.loading import PluginLoader
from earmarkbench.registry.plugin_info import describe_plugin

MESSAGE = np.arange(16) % 3 % 2


@pytest.fixture(scope="module")
def bare_python(tmp_path_factory):
    """An interpreter that has numpy and nothing else."""
    directory = tmp_path_factory.mktemp("bare")
    venv.create(directory, symlinks=True)
    packages = Path(sysconfig.get_path("purelib", vars={"base": directory}))
    for entry in Path(np.__file__).parents[1].glob("numpy*"):
        if entry.name in ("numpy", "numpy.libs"):
            (packages / entry.name).symlink_to(entry)
    (packages / "only_here.py").write_text("GAIN = 0.5")
    (packages / "sitecustomize.py").write_text("print('a banner', end='', flush=True)")
    return directory / "bin" / "python"


def test_plugins_run_in_one_process_of_another_interpreter(tmp_path, bare_python, speech):
    plugin_path = write_plugin(
        tmp_path,
        """
        import importlib.util, only_here
        assert not importlib.util.find_spec("scipy")

        class Noisy(Attack):
            rate = 8000

            def draw(self, rng):
                os.write(1, b'{"result": null}\\n')
                assert sys.stdin.read() == ""
                return {"drawn": rng.random(), "pid": os.getpid()}

            def apply(self, audio, params, rng):
                assert audio.rate == 8000
                if audio.seconds < 1:
                    os._exit(3)
                return audio.with_samples(audio.samples * only_here.GAIN)
        """,
    )
    method = earmarkbench.load_method(f"{plugin_path}:Offsets:python={bare_python}")
    assert (calls.detect(method, calls.embed(method, speech, MESSAGE)).bits == MESSAGE).all()

    attack = earmarkbench.load_attack(f"{plugin_path}:Noisy:python={bare_python}")
    rng = np.random.default_rng(0)
    (attacked, first), (_, second) = (calls.apply_attack(attack, speech, rng) for _ in range(2))
    assert attacked.rms == pytest.approx(speech.rms / 2, rel=0.1)
    assert [first["drawn"], second["drawn"]] == list(np.random.default_rng(0).random(2))
    assert first["pid"] == second["pid"] != os.getpid()

    with pytest.raises(PluginError, match="exit code 3"):
        calls.apply_attack(attack, speech.fitted(800), rng)
    assert calls.apply_attack(attack, speech, rng)[1]["pid"] != first["pid"]


def test_invalid_interpreter_or_class_raises_a_clear_error(tmp_path):
    plugin_path = write_plugin(tmp_path)
    venv.create(tmp_path / "empty", symlinks=True)
    with pytest.raises(PluginError, match="No module named 'numpy'"):
        describe_plugin("method", f"{plugin_path}:Offsets:python={tmp_path}/empty/bin/python")
    with pytest.raises(InputError, match="not a program"):
        describe_plugin("method", f"{plugin_path}:Offsets:python={tmp_path}/empty")
    with pytest.raises(InputError, match="Did you mean Offsets"):
        describe_plugin("method", f"{plugin_path}:Ofsets")
    with pytest.raises(InputError, match="subclass of Method"):
        describe_plugin("attack", f"{plugin_path}:Offsets")


def test_modules_with_the_same_name_are_isolated_per_plugin(tmp_path, speech):
    loader, body = PluginLoader(), "import model\nclass Net(Offsets):\n    threshold = 0\n"
    body += "    def detect(self, audio): return Detection(score=model.VERSION)"
    for version in (1, 2):
        plugin_path = write_plugin(tmp_path / str(version), body)
        (plugin_path.parent / "model.py").write_text(f"VERSION = {version}")
        assert (
            calls.detect(loader.get(describe_plugin("method", f"{plugin_path}:Net")), speech).score
            == version
        )


def test_torchaudio_load_error_names_the_fix(monkeypatch):
    def load(self):
        raise OSError("Could not load this library: torchaudio/lib/libtorchaudio.so")

    monkeypatch.setattr("earmarkbench.baselines.perth.Perth.load", load)
    with pytest.raises(UnavailableError, match="CPU-only torch"):
        earmarkbench.load_method("perth")


PACKAGE = """
class Halve(Attack):
    def apply(self, audio, params, rng):
        return audio.with_samples(audio.samples / 2)

class PeakRatio(Metric):
    def score(self, audio, reference):
        return audio.peak / reference.peak

class FirstBit(DetectionMetric):
    def estimate(self, trials):
        accuracy = np.mean(trials.decoded[:, 0] == trials.message[:, 0])
        return {"first_bit": Estimate(accuracy, 0, 1, len(trials.clip))}
"""
ENTRY_POINTS = """
[earmarkbench.methods]
acme = acme_marks:Offsets
qim = acme_marks:Offsets
[earmarkbench.attacks]
halve = acme_marks:Halve
[earmarkbench.metrics]
peak_ratio = acme_marks:PeakRatio
first_bit = acme_marks:FirstBit
"""


def test_entry_points_register_methods_attacks_and_metrics(tmp_path, shipped_clips, monkeypatch):
    site = tmp_path / "site-packages"
    write_plugin(site, PACKAGE, "acme_marks.py")
    dist_info = site / "acme_marks-1.dist-info"
    dist_info.mkdir()
    (dist_info / "METADATA").write_text("Metadata-Version: 2.1\nName: acme-marks\nVersion: 1\n")
    (dist_info / "entry_points.txt").write_text(ENTRY_POINTS)
    monkeypatch.setenv("PYTHONPATH", str(site))

    rows_by_name = {
        row["name"]: row for row in json.loads(run_earmark("list", "methods", "--json").stdout)
    }
    assert rows_by_name["acme"]["available"]
    assert "claimed by both" in rows_by_name["qim"]["lacks"]

    suite = tmp_path / "suite.yaml"
    suite.write_text("methods: acme\nattacks: halve\nmetrics: [peak_ratio, first_bit]")
    clips = write_clips(tmp_path / "clips", shipped_clips, [1.5])
    process = run_earmark("run", suite, "--audio", clips, "--out", tmp_path / "run")
    assert process.returncode == 0, process.stderr
    clean, halved = earmarkbench.load(tmp_path / "run")["peak_ratio"].dropna()
    assert halved == pytest.approx(clean / 2)
    assert "acme,none,halve,first_bit,1.0" in (tmp_path / "run" / "summary.csv").read_text()


def test_errors_keep_their_type_across_the_process_boundary(tmp_path, speech):
    plugin_path = write_plugin(
        tmp_path,
        """
        class OutOfMemoryError(RuntimeError):
            pass

        class Raises(Offsets):
            def detect(self, audio):
                if len(audio) == 1:
                    Path("/dev/full").write_text("x")
                if len(audio) == 2:
                    raise RuntimeError("wrapped") from OutOfMemoryError("CUDA")
                if len(audio) == 3:
                    return Detection(np.zeros(15))
                if len(audio) == 4:
                    raise ValueError("No space left on device")
                os.kill(os.getpid(), 9)
        """,
    )
    method = earmarkbench.load_method(f"{plugin_path}:Raises")
    errors = []
    for length, error_type in enumerate(
        [OSError, MemoryError, ContractError, PluginError, ProcessCrashError], start=1
    ):
        with pytest.raises(error_type) as raised:
            calls.detect(method, speech.fitted(length))
        assert raised.type is error_type
        errors.append(raised.value)
    assert errors[0].errno == errno.ENOSPC
    assert "(toy.py, line" in str(errors[3])
    assert pickle.loads(pickle.dumps(prefix_error("Raises", errors[4]))).exit_code == -9


def test_batch_calls_cross_the_process_boundary(tmp_path, shipped_clips):
    plugin_path = write_plugin(
        tmp_path,
        """
        class Batched(Offsets):
            def embed_batch(self, clips, messages):
                log_call(f"embed_batch:{len(clips)}")
                return list(map(self.embed, clips, messages))

            def detect_batch(self, clips):
                log_call(f"detect_batch:{len(clips)}")
                return list(map(self.detect, clips))

        class Halves(Attack):
            def apply_batch(self, clips):
                return [audio.with_samples(audio.samples / 2) for audio in clips]

        class Peak(Metric):
            needs_reference = False

            def score_batch(self, clips):
                return np.array([audio.peak for audio in clips])
        """,
    )
    infos = [
        describe_plugin(kind, f"{plugin_path}:{name}")
        for kind, name in [("method", "Batched"), ("attack", "Halves"), ("metric", "Peak")]
    ]
    assert [info.batch_calls for info in infos] == [
        {"embed_batch", "detect_batch"},
        {"apply_batch"},
        {"score_batch"},
    ]
    method, attack, metric = map(PluginLoader().get, infos)
    messages = [MESSAGE, 1 - MESSAGE]
    clips = calls.embed_batch(method, [clip.fitted(32000) for clip in shipped_clips[:2]], messages)
    attacked = calls.apply_attack_batch(attack, clips)
    assert np.array_equal([item.bits for item in calls.detect_batch(method, attacked)], messages)
    assert calls.score_batch(metric, attacked) == [clip.peak / 2 for clip in clips]
    assert {"embed_batch:2", "detect_batch:2"} <= set(pop_logged_calls(tmp_path))
