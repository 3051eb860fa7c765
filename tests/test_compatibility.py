import subprocess
import sys
from types import ModuleType

import librosa
import pytest
import torch

from earmarkbench.core.compatibility import PATCHES, patch_imports

FRESH_PROCESS_SCRIPT = """
import sys, librosa
from earmarkbench.baselines.perth import Perth
import perth  # a user's own import, which is incomplete without pkg_resources
Perth().load()
assert "numba" not in sys.modules and "resample" not in vars(librosa)

from earmarkbench.core.compatibility import patch_imports
with patch_imports("snac"):
    import snac
import earmarkbench.baselines.audioseal.loading
"""


def get_patched_state():
    modules = [sys.modules.get(name) for name in ("pkg_resources", "pydub")]
    return [vars(torch.jit).get("script"), vars(librosa).get("resample"), *modules]


@pytest.mark.parametrize("package", PATCHES)
def test_patches_are_reverted_after_a_failed_import(package):
    expected = get_patched_state()
    with pytest.raises(ModuleNotFoundError), patch_imports(package):
        import missing_upstream_package  # noqa: F401
    assert get_patched_state() == expected


def test_an_already_imported_module_is_restored(monkeypatch):
    installed = ModuleType("pkg_resources")
    monkeypatch.setitem(sys.modules, "pkg_resources", installed)
    with patch_imports("perth"):
        assert sys.modules["pkg_resources"] is not installed
    assert sys.modules["pkg_resources"] is installed


def test_an_existing_jit_script_is_not_replaced(monkeypatch):
    monkeypatch.setattr(torch.jit, "script", repr, raising=False)
    with patch_imports("snac"):
        assert torch.jit.script is repr


def test_upstream_packages_load_silently_in_a_fresh_process():
    process = subprocess.run(
        [sys.executable, "-c", FRESH_PROCESS_SCRIPT], capture_output=True, text=True
    )
    assert (process.returncode, process.stdout, process.stderr) == (0, "", "")
