from dataclasses import replace

import pytest

import earmarkbench
from earmarkbench.core import devices
from earmarkbench.registry.plugin_info import describe_plugin
from earmarkbench.sweep.options import RunOptions
from earmarkbench.sweep.request import build_sweep_request
from earmarkbench.sweep.workers import resources


def test_worker_count_is_limited_by_cores_memory_and_gpus(clips, monkeypatch):
    request = build_sweep_request("quick", RunOptions(audio=clips, methods="perth", device="cpu"))
    plan, many_clips = request.plan, request.clips * 100
    monkeypatch.setattr("loky.cpu_count", lambda: 16)
    for memory, worker_count in ((1e12, 16), (3e9, 3), (1e6, 1)):
        monkeypatch.setattr(resources, "get_available_memory", lambda memory=memory: memory)
        assert resources.assign_worker_devices(plan, many_clips, None) == ["cpu"] * worker_count
    assert len(resources.assign_worker_devices(plan, many_clips, 5)) == 5

    monkeypatch.setattr(resources, "get_available_memory", lambda: 1e12)
    monkeypatch.setattr(devices, "count_devices", lambda kind: 2)
    plan = replace(plan, device="cuda", uses_batches=True)
    assert resources.assign_worker_devices(plan, many_clips, None) == ["cuda:0", "cuda:1"] * 8
    # A host cannot be shared, so each worker would hold a copy of it.
    plan = replace(plan, host=describe_plugin("host", "compact"))
    assigned = resources.assign_worker_devices(plan, many_clips, None)
    assert assigned == ["cuda:0", "cuda:1"] * resources.WORKERS_PER_GPU


@pytest.mark.parametrize(("gpus", "device"), [(0, "cpu"), (1, "cuda")])
def test_auto_selects_a_gpu_if_one_exists(gpus, device, monkeypatch):
    monkeypatch.setattr("shutil.which", lambda name: name)
    monkeypatch.setattr(devices, "count_devices", lambda kind: gpus)
    assert devices.resolve_device("auto") == device
    with pytest.raises(earmarkbench.InputError, match="no device cuda:1"):
        devices.resolve_device("cuda:1")
