import hashlib
import os
import shlex
import subprocess
import sys

import pytest
from corpus_archives import LAYOUTS, build_archive, serve_corpus
from loopback_server import start_server
from typer.testing import CliRunner

import earmarkbench
from earmarkbench.cli import app
from earmarkbench.core.paths import SHIPPED_CLIPS_DIRECTORY
from earmarkbench.datasets.corpora import CORPORA
from earmarkbench.registry import catalog

WEIGHTS = b"0.5".ljust(3000)
PLUGIN_SOURCE = """
from earmarkbench import Attack, WeightFile

class Scale(Attack):
    weights = (WeightFile("scale", "gain.txt", url={url!r}, sha256={sha256!r}),)

    def apply(self, audio, params, rng):
        return audio.with_samples(audio.samples * float(self.weights[0].path().read_text()))

class MissingPackage(Scale):
    packages = ("earmark-absent-package>=2",)
"""
# As sitecustomize.py, this makes network access fail in a Python process and in its children.
NETWORK_GUARD_SOURCE = """
import sys

def reject_network(event, arguments):
    if event == "socket.getaddrinfo" or event == "socket.connect" and type(arguments[1]) is tuple:
        raise SystemExit("network access")

sys.addaudithook(reject_network)
"""


@pytest.fixture
def server(tmp_path, monkeypatch):
    """Serves the weights of the attacks in ./plugin.py, and a small VCTK."""
    monkeypatch.chdir(tmp_path)
    for variable in ("EARMARK_CACHE", "HF_HUB_CACHE"):
        monkeypatch.setenv(variable, str(tmp_path / variable))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", False)
    clip_paths = sorted(SHIPPED_CLIPS_DIRECTORY.glob("*.flac"))[:4]
    members = {LAYOUTS["vctk"][0].format(i): path.read_bytes() for i, path in enumerate(clip_paths)}
    with start_server() as running_server:
        corpus = serve_corpus(running_server, "vctk", build_archive("vctk", members))
        monkeypatch.setitem(CORPORA, "vctk", corpus)
        url = running_server.add_file("/gain.txt", WEIGHTS)
        source = PLUGIN_SOURCE.format(url=url, sha256=hashlib.sha256(WEIGHTS).hexdigest())
        (tmp_path / "plugin.py").write_text(source)
        yield running_server


def invoke_earmark(command):
    return CliRunner().invoke(app, shlex.split(command)[1:], catch_exceptions=False)


def test_printed_command_prepares_suite_for_offline_run(tmp_path, server, monkeypatch):
    arguments = "quick --methods qim --attacks plugin.py:Scale --metrics acc --audio vctk"
    arguments += " --limit 1 --seed 3"
    result = invoke_earmark(f"earmark doctor {arguments}")
    assert result.exit_code == 1
    assert "4 of 6 ready. To download: " in result.stdout
    assert not list(tmp_path.rglob("*.flac")) + list(tmp_path.rglob("gain.txt"))
    (command,) = (line[5:] for line in result.stdout.splitlines() if line.startswith("Run: "))
    assert invoke_earmark(command).exit_code == 0

    server.files.clear()
    server.requests.clear()
    assert invoke_earmark(f"earmark doctor {arguments}").exit_code == 0
    run_arguments = ["run", *arguments.split(), "--jobs", "1", "--out", "run"]
    (tmp_path / "sitecustomize.py").write_text(NETWORK_GUARD_SOURCE)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    subprocess.run([sys.executable, "-m", "earmarkbench", *run_arguments], check=True)
    rows = earmarkbench.load("run")
    assert set(rows["attack"]) == {"none", "Scale"}
    assert set(rows["status"]) == {"ok"}
    assert not server.requests


def test_frame_has_sizes_and_commands_and_counts_shared_file_once(server):
    frame = earmarkbench.diagnose(attacks="plugin.py:Scale,plugin.py:MissingPackage", metrics="snr")
    assert frame["ready"].tolist() == [False, False, True]
    assert frame["download_bytes"].tolist() == [3000, 3000, 0]
    assert frame.attrs["download_bytes"] == 3000
    assert frame["command"][0] == "earmark doctor --attacks plugin.py:Scale --download"
    assert "install 'earmark-absent-package>=2' && earmark doctor" in frame["command"][1]


def test_corrupt_weights_are_not_ready_until_printed_command_runs(tmp_path, server):
    earmarkbench.diagnose(attacks="plugin.py:Scale", download=True)
    (path,) = tmp_path.rglob("gain.txt")
    path.write_bytes(WEIGHTS[:-1])
    row = earmarkbench.diagnose(attacks="plugin.py:Scale").iloc[0]
    assert not row["ready"]
    assert "SHA-256" in row["problem"]
    remove_command, download_command = row["command"].split(" && ")
    subprocess.run(shlex.split(remove_command), check=True)
    assert invoke_earmark(download_command).exit_code == 0
    assert path.read_bytes() == WEIGHTS


def test_failed_download_is_reported_and_others_continue(server):
    server.files["/gain.txt"] = WEIGHTS[::-1]
    frame = earmarkbench.diagnose(attacks="plugin.py:Scale", audio="vctk", download=True)
    assert frame["ready"].tolist() == [False, True]
    assert "SHA-256" in frame["problem"][0]


def test_without_arguments_all_plugins_are_listed_and_status_is_zero(server, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    frame = earmarkbench.diagnose().set_index(["kind", "name"])
    assert list(frame.index) == [(k, name) for k in catalog.KINDS for name in catalog.list_names(k)]
    assert frame.loc[("method", "qim"), "ready"]
    assert "torch " in frame.loc[("method", "audioseal"), "versions"]
    assert os.environ["EARMARK_CACHE"] in frame.loc[("host", "diffwave"), "problem"]
    assert frame.loc[("host", "diffwave"), "command"] == ""
    assert invoke_earmark("earmark doctor").exit_code == 0


def test_only_torch_plugins_report_requested_device(server, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr("earmarkbench.core.devices.count_devices", lambda kind: 1)
    frame = earmarkbench.diagnose(methods="qim,timbre", attacks="denoise", device="cuda")
    assert frame["device"].tolist() == ["cpu", "cuda", "cuda"]
