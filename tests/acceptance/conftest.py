"""A loopback server with seeded checkpoints and a small corpus, and a machine with empty caches."""

import io
import json
import os
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

import pytest
import soundfile
from corpus_archives import LAYOUTS, build_archive, serve_corpus
from loopback_server import LoopbackServer, start_server
from neural_checkpoints import FILE_FACTORIES, write_weight_files
from seeded_methods import CHECKPOINT_WRITERS, extract_loudest_segment, import_method_module
from seeded_metrics import make_mosnet_layers, write_mosnet_checkpoint, write_nisqa_checkpoint

from earmarkbench.attacks.neural.frcrn import Frcrn
from earmarkbench.core.paths import PACKAGE_DIRECTORY
from earmarkbench.isolation.environments import build_environment
from earmarkbench.metrics import mosnet, nisqa
from earmarkbench.registry.plugin_info import describe_plugin

ACCEPTANCE_DIRECTORY = Path(__file__).parent
CLIP_SAMPLES = 19_200  # WavMark needs 1.1 s, and runs its network for each further 50 ms


@pytest.fixture(scope="session")
def checkpoints(tmp_path_factory):
    """Maps each pin of the two suites to a seeded file in the official layout."""
    directory = tmp_path_factory.mktemp("checkpoints")
    paths = {
        getattr(import_method_module(method), constant): write_checkpoint()
        for method, writers in CHECKPOINT_WRITERS.items()
        for constant, write_checkpoint in writers.items()
    }
    for pin in (nisqa.CHECKPOINT, mosnet.CHECKPOINT, *Frcrn.weights):
        paths[pin] = directory / pin.base_name
    write_nisqa_checkpoint(paths[nisqa.CHECKPOINT])
    write_mosnet_checkpoint(paths[mosnet.CHECKPOINT], make_mosnet_layers())
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("EARMARK_CACHE", str(directory))
        patch.delenv("UV_OFFLINE")
        for name in ("encodec", "facodec", "vocos", "hifigan"):
            attack = describe_plugin("attack", name, quick=True).declared
            write_weight_files(attack, FILE_FACTORIES[name]())
            paths |= {pin: pin.manual_path for pin in attack.weights}
        search_path = [str(PACKAGE_DIRECTORY.parent), str(ACCEPTANCE_DIRECTORY.parent)]
        patch.setenv("PYTHONPATH", os.pathsep.join(search_path))
        script = ACCEPTANCE_DIRECTORY / "write_frcrn_checkpoint.py"
        python = build_environment(Frcrn.environment)
        subprocess.run([python, script, paths[Frcrn.weights[0]]], check=True)
    return paths


@pytest.fixture(scope="session")
def server(checkpoints):
    with start_server() as running_server:
        for pin, path in checkpoints.items():
            running_server.add_file(urlsplit(pin.source).path, path.read_bytes())
        yield running_server


@pytest.fixture(scope="session")
def corpus_overrides(server, shipped_clips):
    """Serves a VCTK of four short clips, and returns its address, size and hash."""
    members = {}
    for index, clip in enumerate(shipped_clips[:4]):
        buffer = io.BytesIO()
        soundfile.write(
            buffer, extract_loudest_segment(clip, CLIP_SAMPLES).samples, clip.rate, format="FLAC"
        )
        members[LAYOUTS["vctk"][0].format(index)] = buffer.getvalue()
    corpus = serve_corpus(server, "vctk", build_archive("vctk", members))
    return {"vctk": {"url": corpus.url, "size": corpus.size, "sha256": corpus.sha256}}


@dataclass
class FreshMachine:
    """Runs `earmark` with caches under `directory`, and with all downloads sent to `server`."""

    directory: Path
    server: LoopbackServer
    checkpoints: dict
    corpus_overrides: dict

    def run_earmark(self, arguments, *, repin=True, offline=False):
        """Run a command. Without `repin`, only the addresses differ from the product's pins."""
        config = {
            "weights": {
                f"{pin.folder}/{pin.name}": self.get_overrides(pin, repin)
                for pin in self.checkpoints
            },
            "corpora": self.corpus_overrides,
            "allowed_hosts": [] if offline else ["127.0.0.1"],
            **({"hub_url": self.server.url} if repin else {}),
        }
        config_path = self.directory / "config.json"
        config_path.write_text(json.dumps(config))
        inherited_variables = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith(("HF_", "HUGGING", "EARMARK_", "TRANSFORMERS_", "UV_OFFLINE"))
        }
        variables = inherited_variables | {
            "ACCEPTANCE_CONFIG": str(config_path),
            "PYTHONPATH": str(ACCEPTANCE_DIRECTORY / "site"),
            "EARMARK_CACHE": str(self.directory / "cache"),
            "HF_HOME": str(self.directory / "huggingface"),
            "HF_ENDPOINT": self.server.url,
        }
        start_time = time.monotonic()
        result = subprocess.run(
            [sys.executable, "-m", "earmarkbench", *arguments.split()],
            cwd=self.directory,
            env=variables | ({"UV_OFFLINE": "1"} if offline else {}),
            capture_output=True,
            text=True,
        )
        print(f"earmark {arguments} ({time.monotonic() - start_time:.0f} s)")
        print(result.stderr, result.stdout)
        return result

    def get_overrides(self, pin, repin):
        overrides = {"url": self.server.url + urlsplit(pin.url).path} if pin.url else {}
        # A pin without a hash keeps none, so that it is verified and loaded as it is for users.
        if repin and pin.has_known_hash:
            overrides |= {"sha256": self.server.etags[urlsplit(pin.source).path], "git_blob": None}
        return overrides


@pytest.fixture
def machine(tmp_path, server, checkpoints, corpus_overrides):
    server.requests.clear()
    return FreshMachine(tmp_path, server, checkpoints, corpus_overrides)
