import pytest
from sweeping import write_clips


@pytest.fixture(autouse=True)
def _use_empty_offline_caches(tmp_path, monkeypatch):
    monkeypatch.setenv("EARMARK_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("HF_HOME", str(tmp_path / "hub"))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr("earmarkbench.api.write_report", lambda run: None)


@pytest.fixture
def clips(tmp_path, shipped_clips):
    """Three clips that a toy plugin can distinguish by length: 1.5, 1.6 and 1.7 s."""
    return write_clips(tmp_path / "clips", shipped_clips, [1.5, 1.6, 1.7])


@pytest.fixture
def out(tmp_path):
    return tmp_path / "run"
