import errno
import shutil
from pathlib import Path

import numpy as np
import pytest
import soundfile
from sweeping import write_plugin

from earmarkbench.contracts import calls
from earmarkbench.core.cache_entries import list_entries
from earmarkbench.core.paths import PACKAGE_DIRECTORY, get_cache_directory
from earmarkbench.isolation import sources
from earmarkbench.registry import catalog
from earmarkbench.registry.fingerprints import add_behavior_digests, add_fingerprint
from earmarkbench.registry.loading import PluginLoader
from earmarkbench.registry.plugin_info import describe_plugin

READS_FILE = """
class Reads(Offsets):
    threshold = 0.5

    def detect(self, audio):
        return Detection(score=float((HERE / "value.txt").read_text()))
"""


@pytest.fixture
def reading_info(tmp_path, monkeypatch):
    """A plugin that reads an undeclared file, and an empty cache."""
    monkeypatch.setenv("EARMARK_CACHE", str(tmp_path / "cache"))
    (tmp_path / "value.txt").write_text("1")
    return describe_plugin("method", f"{write_plugin(tmp_path, READS_FILE)}:Reads")


def test_built_in_plugins_depend_on_their_sources_and_not_on_the_plugin_tables():
    tables = {
        path for path in PACKAGE_DIRECTORY.rglob("__init__.py") if "BUILT_IN =" in path.read_text()
    }
    assert len(tables) >= len(catalog.KINDS)
    for kind in catalog.KINDS:
        for name in catalog.list_names(kind):
            info = describe_plugin(kind, name, quick=True)
            files, _ = sources.find_dependencies([info.target.partition(":")[0]])
            assert tables.isdisjoint(files), name
    files = describe_plugin("method", "timbre").files
    assert PACKAGE_DIRECTORY / "baselines/timbre/network.py" in files  # imported lazily
    assert PACKAGE_DIRECTORY / "baselines/qim.py" not in files


def test_behavior_digest_changes_the_member_and_its_ancestors():
    chain = add_fingerprint(describe_plugin("attack", "gain+duck"))
    gain, duck = chain.parts
    first, second = (add_behavior_digests(chain, {gain.fingerprint: digest}) for digest in "ab")
    assert len({info.fingerprint for info in (chain, first, second)}) == 3
    assert len({info.parts[0].fingerprint for info in (chain, first, second)}) == 3
    assert first.parts[1].fingerprint == duck.fingerprint
    assert add_behavior_digests(chain, {}).fingerprint == chain.fingerprint
    assert not any(info.needs_probe for info in chain.walk_tree())


def test_behavior_digest_keeps_the_loaded_plugin_and_the_ledger(tmp_path, reading_info, speech):
    loader, info = PluginLoader(), add_fingerprint(reading_info)
    probed = add_behavior_digests(info, {info.fingerprint: "digest"})
    assert info.needs_probe
    assert loader.get(probed) is loader.get(info)
    assert probed.ledger == info.ledger

    calls.detect(loader.get(probed), speech)
    assert get_cache_directory() / info.ledger in list(list_entries("ledgers"))
    assert add_fingerprint(reading_info).fingerprint == info.fingerprint
    (tmp_path / "value.txt").write_text("2")
    assert add_fingerprint(reading_info).fingerprint != info.fingerprint


def test_plugin_runs_with_a_read_only_cache(reading_info, speech, monkeypatch):
    def refuse_mkdir(*_, **__):
        raise OSError(errno.EROFS, "Read-only file system")

    monkeypatch.setattr(Path, "mkdir", refuse_mkdir)
    assert calls.detect(PluginLoader().get(add_fingerprint(reading_info)), speech).score == 1


@pytest.mark.parametrize(
    "template",
    [
        "background_noise:path={}",
        "background_noise:path={}/noise.wav+gain",
        "random_chain:length=1:of=['background_noise:path={}',gain]",
        "{plugin}:Mixes:recordings={}",
        "overwrite:method='{plugin}:Loads:checkpoint={}/noise.wav'",
    ],
)
def test_identity_and_fingerprint_depend_on_content_and_not_on_location(tmp_path, template):
    plugin = write_plugin(
        tmp_path,
        """
        @dataclass
        class Mixes(Attack):
            recordings: str = ""

        @dataclass
        class Loads(Offsets):
            checkpoint: str = ""
        """,
    )
    for name, seed in [("first", 0), ("different", 1)]:
        (tmp_path / name).mkdir()
        noise = np.random.default_rng(seed).normal(0, 0.1, 800)
        soundfile.write(tmp_path / name / "noise.wav", noise, 8000)
    shutil.copytree(tmp_path / "first", tmp_path / "copy")
    first, copy, different = (
        add_fingerprint(describe_plugin("attack", template.format(tmp_path / name, plugin=plugin)))
        for name in ("first", "copy", "different")
    )
    assert first.identity == copy.identity != different.identity
    assert first.source_fingerprint == copy.source_fingerprint != different.source_fingerprint


def test_option_that_matches_a_directory_name_by_coincidence_is_kept(tmp_path, monkeypatch):
    plugin = write_plugin(tmp_path, "@dataclass\nclass Mixes(Attack):\n    mode: str = ''")
    (tmp_path / "speech").mkdir()
    monkeypatch.chdir(tmp_path)
    assert describe_plugin("attack", f"{plugin}:Mixes:mode=speech").identity == "Mixes:mode=speech"
