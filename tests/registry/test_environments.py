import subprocess
import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from email.message import Message
from pathlib import Path

import numpy as np
import pytest
from sweeping import run_earmark, write_plugin

import earmarkbench
from earmarkbench import Environment, UnavailableError
from earmarkbench.contracts import calls
from earmarkbench.isolation import environments
from earmarkbench.registry import readiness
from earmarkbench.registry.fingerprints import get_library_versions
from earmarkbench.registry.plugin_info import describe_plugin

ENVIRONMENT = Environment("tiny", ("tiny",))
PLUGIN = """
class Scales(Attack):
    environment = Environment("tiny", ("tiny",))

    def apply(self, audio, params, rng):
        import tiny
        return audio.with_samples(audio.samples * tiny.GAIN)
"""


def write_wheel(directory, name, files, metadata=""):
    info_directory = f"{name}-1.0.dist-info"
    with zipfile.ZipFile(directory / f"{name}-1.0-py3-none-any.whl", "w") as wheel:
        for file_name, text in {
            **files,
            f"{info_directory}/METADATA": (
                f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n{metadata}"
            ),
            f"{info_directory}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n",
            f"{info_directory}/RECORD": "",
        }.items():
            wheel.writestr(file_name, text)


@pytest.fixture(autouse=True)
def environments_directory(tmp_path, monkeypatch):
    """Use an empty cache, and let uv install only from local wheels."""
    wheels, linked_packages = tmp_path / "wheels", tmp_path / "site-packages"
    wheels.mkdir()
    linked_packages.mkdir()
    for name in ("numpy", "numpy.libs"):
        (linked_packages / name).symlink_to(Path(np.__file__).parents[1] / name)
    write_wheel(wheels, "numpy", {"linked.pth": str(linked_packages)})
    write_wheel(wheels, "tiny", {"tiny.py": "GAIN = 0.5"})
    write_wheel(wheels, "capped", {"capped.py": ""}, "Requires-Dist: nonexistent\n")
    (tmp_path / "uv.toml").write_text(f"no-index = true\nfind-links = ['{wheels}']")
    monkeypatch.setenv("UV_CONFIG_FILE", str(tmp_path / "uv.toml"))
    monkeypatch.setenv("UV_CACHE_DIR", str(tmp_path / "uv-cache"))
    monkeypatch.setenv("UV_PYTHON_DOWNLOADS", "never")
    monkeypatch.setenv("EARMARK_CACHE", str(tmp_path / "cache"))
    for name in ("UV_OFFLINE", "HF_HUB_OFFLINE"):
        monkeypatch.delenv(name, raising=False)
    return tmp_path / "cache" / "environments"


def list_directories(parent):
    return [path for path in parent.glob("*") if path.is_dir()]


def test_environment_is_built_on_first_use(tmp_path, speech, capfd, environments_directory):
    spec = f"{write_plugin(tmp_path, PLUGIN)}:Scales"
    info = describe_plugin("attack", spec)
    readiness.require_obtainable(info)
    assert readiness.list_missing_environments(info)
    assert not environments_directory.exists()

    attack = earmarkbench.load_attack(spec)
    attacked, _ = calls.apply_attack(attack, speech, np.random.default_rng(0))
    assert attacked.rms == pytest.approx(speech.rms / 2)
    assert get_library_versions(info) == {"numpy": "1.0", "tiny": "1.0"}
    stdout, stderr = capfd.readouterr()
    assert stdout == ""
    assert "Building the environment 'tiny'" in stderr


def test_env_command_builds_the_environment_of_an_attack_file(tmp_path):
    process = run_earmark("env", f"{write_plugin(tmp_path, PLUGIN)}:Scales")
    assert process.returncode == 0, process.stderr
    assert "tiny==1.0" in environments.list_installed_packages(ENVIRONMENT)


@pytest.mark.parametrize("variable", ["UV_OFFLINE", "HF_HUB_OFFLINE"])
def test_offline_error_names_the_command(monkeypatch, variable):
    monkeypatch.setenv(variable, "1")
    with pytest.raises(UnavailableError, match=f"{variable} is set.*earmark env aware"):
        readiness.prepare_plugin(describe_plugin("method", "aware"))


def test_python_version_and_packages_without_dependencies_are_used():
    version = "{}.{}".format(*sys.version_info)
    environment = Environment("versioned", (), ("capped",), python=version)
    subprocess.run([environments.build_environment(environment), "-c", "import capped"], check=True)
    with pytest.raises(UnavailableError, match="could not be built"):
        environments.build_environment(replace(environment, python="3.99"))


def test_failed_build_leaves_no_directory(environments_directory):
    with pytest.raises(UnavailableError, match="could not be built"):
        environments.build_environment(Environment("broken", ("nonexistent",)))
    assert list_directories(environments_directory) == []


def test_killed_build_is_not_used_and_is_cleaned_up(environments_directory):
    script = """
import os, pathlib
from earmarkbench import Environment
from earmarkbench.isolation.environments import build_environment
pathlib.Path.rename = lambda *_: os.kill(os.getpid(), 9)
build_environment(Environment("tiny", ("tiny",)))
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == -9
    assert environments.list_installed_packages(ENVIRONMENT) is None
    environments.build_environment(ENVIRONMENT)
    expected = environments.get_environment_directory(ENVIRONMENT)
    assert list_directories(environments_directory) == [expected]


def test_concurrent_calls_build_once(capfd):
    with ThreadPoolExecutor(3) as pool:
        (interpreter,) = set(pool.map(environments.build_environment, [ENVIRONMENT] * 3))
    assert interpreter.exists()
    assert capfd.readouterr().err.count("Building the environment") == 1


def test_unusable_environment_is_replaced_and_other_directory_is_kept():
    directory = environments.get_environment_directory(ENVIRONMENT)
    directory.mkdir(parents=True)
    (directory / "notes.txt").write_text("mine")
    with pytest.raises(UnavailableError, match="not a virtual environment"):
        environments.build_environment(ENVIRONMENT)
    (directory / "notes.txt").rename(directory.parent / "notes.txt")

    directory.rmdir()
    environments.build_environment(ENVIRONMENT).unlink()
    assert environments.build_environment(ENVIRONMENT).exists()
    assert (directory.parent / "notes.txt").read_text() == "mine"


def test_install_command_names_the_extra(monkeypatch):
    metadata = Message()
    for extra in ("all", "attacks", "dev"):
        metadata["Provides-Extra"] = extra
    requirements = [f"Py_Room>=1; extra == '{extra}'" for extra in ("all", "attacks", "dev")]
    monkeypatch.setattr(readiness.metadata, "metadata", lambda name: metadata)
    monkeypatch.setattr(readiness.metadata, "requires", lambda name: ["numpy", *requirements])
    monkeypatch.setattr(readiness, "get_installed_version", {"earmarkbench": "1"}.get)
    monkeypatch.setattr(readiness, "_read_extras", readiness._read_extras.__wrapped__)
    info = describe_plugin("attack", "gain")
    info.declared.packages = ["py-room", "other>=2"]
    assert readiness.list_install_commands(info) == [
        "pip install 'earmarkbench[attacks]' 'other>=2'"
    ]
