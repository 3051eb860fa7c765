import dataclasses
import hashlib
import os
import random
import re
import shutil
import subprocess
import sys
import time
from types import SimpleNamespace

import huggingface_hub
import pytest
from huggingface_hub import constants
from loopback_server import HUB_COMMIT, start_server

from earmarkbench import UnavailableError, WeightFile
from earmarkbench.weights import transfer
from earmarkbench.weights.downloads import get_download_error

CONTENT = random.Random(0).randbytes(200_000)
SHA256 = hashlib.sha256(CONTENT).hexdigest()
HUB_PATH = "/org/toy/resolve/main/nested/net.pt"


@pytest.fixture(autouse=True)
def _isolate_caches(tmp_path, monkeypatch):
    for variable in ("EARMARK_CACHE", "EARMARK_WEIGHTS", "HF_HOME", "HF_HUB_CACHE"):
        monkeypatch.setenv(variable, str(tmp_path / variable))
    monkeypatch.setenv("HF_TOKEN", "test-token")
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(transfer, "RETRY_DELAYS_SECONDS", (0, 0))
    monkeypatch.setattr(transfer, "_last_timeout_times", {})


@pytest.fixture
def server():
    with start_server() as running_server:
        yield running_server


@pytest.fixture
def url_file(server):
    return WeightFile("toy", "net.pt", url=server.add_file("/net.pt", CONTENT), sha256=SHA256)


@pytest.fixture
def hub_file(server, monkeypatch):
    """A file in a repository on `server`, which acts as a mirror of the Hub."""
    server.add_file(HUB_PATH, CONTENT)
    monkeypatch.setenv("HF_ENDPOINT", server.url)
    monkeypatch.setattr(constants, "ENDPOINT", server.url)
    template = server.url + "/{repo_id}/resolve/{revision}/{filename}"
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
    return WeightFile("toy", "nested/net.pt", repo="org/toy", sha256=SHA256)


@pytest.fixture(params=["url_file", "hub_file"])
def weight_file(request):
    return request.getfixturevalue(request.param)


def start_download_process(weight_file):
    program = f"from earmarkbench import WeightFile; print({weight_file!r}.path())"
    return subprocess.Popen(
        [sys.executable, "-c", program],
        env=os.environ | {"HF_HUB_OFFLINE": "0"},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def wait_until(predicate, timeout_seconds=60):
    deadline = time.monotonic() + timeout_seconds
    while not predicate():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_download_states_size_first_logs_progress_and_is_cached(server, weight_file, capsys):
    assert weight_file.find() is None
    assert weight_file.path().read_bytes() == CONTENT
    assert capsys.readouterr().err.splitlines() == [
        "Downloading toy/net.pt (200.0 kB)",
        "  toy/net.pt: 200.0 kB (100%)",
    ]
    server.requests.clear()
    assert weight_file.path().read_bytes() == CONTENT
    assert not server.requests


def test_terminal_shows_progress_bar(url_file, capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    url_file.path()
    assert re.search(r"━.*100%.*200\.0/200\.0 kB", capsys.readouterr().err)


def test_hash_mismatch_keeps_nothing(tmp_path, weight_file):
    mismatched_file = dataclasses.replace(weight_file, sha256="0" * 64)
    with pytest.raises(UnavailableError, match=f"SHA-256 {SHA256}, expected 0000"):
        mismatched_file.path()
    assert mismatched_file.find() is None
    assert not any(path.stat().st_size for path in tmp_path.rglob("*") if path.is_file())


def test_missing_file_error_gives_manual_path(tmp_path, server):
    with pytest.raises(UnavailableError, match="status 404") as caught:
        WeightFile("toy", "nested/other.pt", url=f"{server.url}/missing").path()
    assert str(tmp_path / "EARMARK_WEIGHTS" / "toy" / "other.pt") in str(caught.value)


def test_missing_hub_file_reports_status(hub_file):
    assert "status 404" in get_download_error(dataclasses.replace(hub_file, name="missing.pt"))


@pytest.mark.parametrize("fault", ["truncate", "stall"])
def test_interrupted_response_resumes_at_offset(server, url_file, monkeypatch, fault):
    monkeypatch.setattr(transfer, "READ_TIMEOUT_SECONDS", 0.3)
    server.faults = [(fault, 70_000)]
    assert url_file.path().read_bytes() == CONTENT
    assert server.requests[-1].range_header == "bytes=70000-"


def test_attempts_that_make_progress_do_not_exhaust_retries(server, weight_file):
    server.faults = [("truncate", 20_000), ("status", 503)] * 5
    assert weight_file.path().read_bytes() == CONTENT
    assert server.sent_byte_count == len(CONTENT)


def test_server_without_range_support_restarts_download(server, weight_file):
    server.supports_ranges, server.faults = False, [("truncate", 70_000)]
    assert weight_file.path().read_bytes() == CONTENT


def test_persistent_stall_times_out(server, url_file, monkeypatch):
    monkeypatch.setattr(transfer, "READ_TIMEOUT_SECONDS", 0.1)
    server.faults = [("stall", 0)] * 3
    with pytest.raises(UnavailableError, match="timed out"):
        url_file.path()
    assert url_file.find() is None


def test_unhashed_file_that_changed_on_server_is_not_concatenated(server, url_file):
    unhashed_file = dataclasses.replace(url_file, sha256=None)
    server.faults = [("truncate", 70_000), ("status", 403)]
    with pytest.raises(UnavailableError, match="status 403"):
        unhashed_file.path()
    server.add_file("/net.pt", CONTENT[::-1])
    assert unhashed_file.path().read_bytes() == CONTENT[::-1]


def test_files_with_equal_names_and_different_urls_are_cached_separately(server):
    for version in ("v1", "v2"):
        url = server.add_file(f"/{version}/net.pt", version.encode())
        assert WeightFile("toy", "net.pt", url=url).path().read_text() == version


def test_killed_download_resumes_in_another_process(tmp_path, server, weight_file):
    server.faults = [("stall", 70_000)]
    with start_download_process(weight_file) as process:
        try:
            wait_until(lambda: any(p.stat().st_size == 70_000 for p in tmp_path.rglob("*.incomp*")))
        finally:
            process.kill()
    assert weight_file.find() is None
    assert weight_file.path().read_bytes() == CONTENT
    assert server.sent_byte_count == len(CONTENT)


def test_concurrent_processes_download_once(server, url_file):
    server.faults = [("stall", 70_000)]
    with start_download_process(url_file) as first_process:
        assert server.stalled.wait(60)
        with start_download_process(url_file) as second_process:
            first_line = second_process.stderr.readline()
            server.released.set()
            outputs = {process.communicate()[0] for process in (first_process, second_process)}
    assert first_line.startswith("Waiting for another process")
    assert outputs == {f"{url_file.path()}\n"}
    assert server.sent_byte_count == len(CONTENT)


def test_redirect_to_another_origin_resumes_and_omits_token(server, hub_file):
    with start_server() as storage_server:
        server.redirects[HUB_PATH] = storage_server.add_file("/blob", CONTENT)
        storage_server.faults = [("truncate", 70_000)]
        assert hub_file.path().read_bytes() == CONTENT
    assert {request.authorization for request in server.requests} == {"Bearer test-token"}
    assert {request.authorization for request in storage_server.requests} == {None}
    assert storage_server.sent_byte_count == len(CONTENT)


def test_redirect_loop_is_reported(server, url_file):
    server.redirects["/net.pt"] = "/net.pt"
    assert "redirects" in get_download_error(url_file)


def test_hub_client_finds_downloaded_file_in_its_cache(tmp_path, hub_file):
    path = hub_file.path()
    assert HUB_COMMIT in path.parts
    assert str(path) == huggingface_hub.hf_hub_download(
        "org/toy", "nested/net.pt", cache_dir=tmp_path / "HF_HUB_CACHE", local_files_only=True
    )


def test_unhashed_file_is_not_downloaded_from_mirror(server, hub_file):
    with pytest.raises(UnavailableError, match=r"no pinned hash.*HF_ENDPOINT"):
        dataclasses.replace(hub_file, sha256=None).path()
    assert not server.requests


def test_unhashed_hub_file_is_verified_against_etag(server, hub_file, monkeypatch):
    monkeypatch.setattr("earmarkbench.weights.hub.HUB_URL", server.url)
    unhashed_file = dataclasses.replace(hub_file, sha256=None)
    server.files[HUB_PATH] = CONTENT[::-1]
    with pytest.raises(UnavailableError, match=f"expected {SHA256}"):
        unhashed_file.path()
    server.files[HUB_PATH] = CONTENT
    assert unhashed_file.path().read_bytes() == CONTENT


def test_offline_mode_sends_no_request(server, weight_file, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(UnavailableError, match="HF_HUB_OFFLINE"):
        weight_file.path()
    assert not server.requests


def test_insufficient_disk_space_is_reported_before_transfer(server, url_file, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=1000))
    with pytest.raises(UnavailableError, match=r"1\.0 kB free, and 200\.0 kB are required"):
        url_file.path()
    assert server.sent_byte_count == 0


@pytest.mark.parametrize("hash_field", ["sha256", "git_blob"])
def test_truncated_manual_copy_is_rejected_and_not_deleted(hash_field):
    git_blob = subprocess.check_output(["git", "hash-object", "--stdin"], input=CONTENT)
    digest = {"sha256": SHA256, "git_blob": git_blob.decode().strip()}[hash_field]
    weight_file = WeightFile("toy", "net.pt", url="", **{hash_field: digest})
    weight_file.manual_path.parent.mkdir(parents=True)
    weight_file.manual_path.write_bytes(CONTENT)
    assert weight_file.path() == weight_file.manual_path
    weight_file.manual_path.write_bytes(CONTENT[:-1])
    with pytest.raises(UnavailableError, match="truncated"):
        weight_file.path()
    assert weight_file.manual_path.read_bytes() == CONTENT[:-1]
