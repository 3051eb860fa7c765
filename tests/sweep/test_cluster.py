import contextlib
import os
import signal
import socket
import ssl
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import psutil
import pytest
from sweeping import pop_logged_calls, run_sweep, write_plugin

import earmarkbench
from earmarkbench.sweep.workers import slurm

TOY = """
class Stalls(Offsets):
    def embed(self, audio, message):
        log_call(Path(os.environ["EARMARK_CACHE"]).name, audio)
        if len(audio) == 27200 and (HERE / "stall").exists():
            (HERE / "stall").rename(HERE / f"stalled-{Path(os.environ['EARMARK_CACHE']).name}")
            time.sleep(100)
        return super().embed(audio, message)

class Reads(Offsets):
    def detect(self, audio):
        return Detection(super().detect(audio).bits ^ int((HERE / "flip.txt").read_text()))
"""
NO_DASHBOARD = ["--no-dashboard", "--dashboard-address", "127.0.0.1:0", "--host", "127.0.0.1"]


@pytest.fixture
def cluster(tmp_path):
    """A scheduler's address, and two worker processes that each have a cache of their own."""
    from distributed import Client, LocalCluster

    with LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address="127.0.0.1:0") as scheduler:
        address = scheduler.scheduler_address
        command = [
            sys.executable,
            "-m",
            "dask",
            "worker",
            address,
            "--nthreads",
            "1",
            *NO_DASHBOARD,
        ]
        workers = {
            name: psutil.Popen(
                command,
                env={**os.environ, "EARMARK_CACHE": str(tmp_path / name)},
                stderr=subprocess.DEVNULL,
            )
            for name in ("left", "right")
        }
        try:
            with Client(address, set_as_default=False) as client:
                client.wait_for_workers(2, timeout=120)
            yield address, workers
        finally:
            for worker in workers.values():
                kill_tree(worker)


def kill_tree(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        for member in [process, *process.children(recursive=True)]:
            member.kill()
    process.wait()


def test_results_equal_local_results_when_a_worker_is_killed(
    cluster, tmp_path, clips, out, monkeypatch
):
    address, workers = cluster
    arguments = (clips, f"{write_plugin(tmp_path, TOY)}:Stalls,qim", "gaussian_noise", "acc,snr")
    (tmp_path / "stall").touch()

    def kill_stalled_worker():
        while not (found := list(tmp_path.glob("stalled-*"))):
            time.sleep(0.05)
        kill_tree(workers[found[0].name.removeprefix("stalled-")])

    threading.Thread(target=kill_stalled_worker, daemon=True).start()
    remote = run_sweep(out, *arguments, jobs=None, scheduler=address)
    assert set(pop_logged_calls(tmp_path)) == {"left", "right", "embed", "detect"}

    pd.testing.assert_frame_equal(run_sweep(out, *arguments), remote)
    assert "detect" not in pop_logged_calls(tmp_path), (
        "the cluster's results must be in the local cache"
    )
    monkeypatch.setenv("EARMARK_CACHE", str(tmp_path / "another"))
    pd.testing.assert_frame_equal(run_sweep(out, *arguments), remote)


def test_file_read_on_a_worker_invalidates_the_cache(cluster, tmp_path, clips, out):
    method = f"{write_plugin(tmp_path, TOY)}:Reads"
    for flip in (0, 1):
        (tmp_path / "flip.txt").write_text(str(flip))
        rows = run_sweep(out, clips, method, jobs=None, scheduler=cluster[0])
        assert set(rows.query("marked")["acc"]) == {1 - flip}


def test_worker_with_other_libraries_is_refused(cluster, clips, out, monkeypatch):
    monkeypatch.setattr(
        "earmarkbench.sweep.workers.dask_worker.get_library_versions", lambda info: {"numpy": "1.0"}
    )
    with pytest.raises(earmarkbench.EarmarkError, match=r"numpy is \S+, expected 1.0"):
        run_sweep(out, clips, "qim", jobs=None, scheduler=cluster[0])


@pytest.fixture
def stub_slurm(tmp_path, monkeypatch):
    """A function that puts Slurm's commands on the PATH, each as one line of bash."""

    def write_programs(**lines):
        defaults = {"sbatch": ":", "squeue": "echo RUNNING None batch", "scancel": ":"}
        for name, line in (defaults | lines).items():
            log = f'echo "$@" >>{tmp_path}/{name}.log'
            (tmp_path / "bin" / name).write_text(f"#!/bin/bash\n{log}\n{line}\n")
            (tmp_path / "bin" / name).chmod(0o755)

    (tmp_path / "bin").mkdir()
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("SLURM_JOB_ID", "7")
    monkeypatch.setattr(slurm, "QUEUE_POLL_SECONDS", 0)
    return write_programs


def test_slurm_jobs_run_the_sweep_and_listen_on_loopback_only(stub_slurm, tmp_path, clips, out):
    job = tmp_path / "job"
    stub_slurm(
        sbatch=f"cat >{job}; setsid bash {job} >/dev/null 2>&1 & echo $! >{job}.pid",
        scancel=f'ls -A {out} >{job}.files; kill -- "-$(cat {job}.pid)"',
    )
    toy = write_plugin(
        tmp_path,
        f"""
        import psutil

        class LogsListeners(Offsets):
            def embed(self, audio, message):
                for process in [*psutil.Process().parents()[:3], psutil.Process({os.getpid()})]:
                    for socket in process.net_connections() if process.pid != 1 else []:
                        if socket.status == "LISTEN":
                            log_call(socket.laddr.ip)
                return super().embed(audio, message)
        """,
    )
    scheduler = "slurm:cores=1:queue=short:walltime=00:10:00"
    rows = run_sweep(out, clips, f"{toy}:LogsListeners", jobs=None, scheduler=scheduler)
    assert set(rows.query("marked")["acc"]) == {1}
    assert set(pop_logged_calls(tmp_path)) == {"127.0.0.1", "embed", "detect"}
    script = (tmp_path / "job").read_text()
    assert all(part in script for part in ("#SBATCH -p short", "-t 00:10:00", "tls://127.0.0.1"))
    assert "--tls-key" not in script
    assert "PRIVATE KEY" not in script
    assert (tmp_path / "job.files").read_text().split() == [".earmark-lock"]
    assert "--output=/dev/null --error=/dev/null" in (tmp_path / "sbatch.log").read_text()


@pytest.mark.parametrize(
    ("programs", "expected"),
    [
        ({"sbatch": "echo invalid partition >&2; exit 1"}, "rejected .*\ninvalid partition"),
        ({"squeue": "echo PENDING PartitionConfig batch"}, "cannot schedule .* PartitionConfig"),
        ({"squeue": "echo PENDING QOSMaxCpuPerJobLimit batch"}, "cannot schedule"),
        ({"squeue": "echo TIMEOUT TimeLimit batch"}, "TIMEOUT.*Repeat the command to resume"),
        ({"squeue": ":"}, "not in the queue"),
        (
            {
                "sbatch": "sed 's/.* -m distributed.*/echo start-up error >\\&2/' | bash",
                "squeue": "echo FAILED NonZeroExitCode batch",
            },
            "job 7 ends with:\nstart-up error",
        ),
    ],
)
def test_run_without_a_viable_slurm_job_fails_and_cancels(
    stub_slurm, tmp_path, clips, out, programs, expected
):
    stub_slurm(**programs)
    with pytest.raises(earmarkbench.EarmarkError, match=expected):
        run_sweep(out, clips, "qim", jobs=None, scheduler="slurm")
    name = (tmp_path / "scancel.log").read_text().strip().removeprefix("--name=")
    assert f"--job-name={name} " in (tmp_path / "sbatch.log").read_text()
    assert not list((tmp_path / "cache").glob("slurm-*"))


def test_slurm_jobs_that_may_still_start_are_awaited(stub_slurm, monkeypatch):
    monkeypatch.setenv("SQUEUE_PARTITION", "other")
    stub_slurm()
    with slurm.start_slurm_jobs("slurm") as jobs:
        for squeue, expected in [
            ("echo PENDING Resources a; echo FAILED None a", "FAILED, PENDING Resources"),
            ("echo PENDING QOSMaxCpuPerUserLimit a", "PENDING QOSMaxCpuPerUserLimit"),
            ("echo PENDING PartitionTimeLimit a,b", "PENDING PartitionTimeLimit"),
            ('[ -n "$SQUEUE_PARTITION" ] || echo RUNNING None a', "RUNNING"),
            ("exit 1", "RUNNING"),
        ]:
            stub_slurm(squeue=squeue)
            assert [jobs.poll_status(), jobs.poll_status()] == [expected, expected]
        for reason in ("PartitionConfig", "PartitionDown"):  # the first is provisional
            stub_slurm(squeue=f"echo PENDING {reason} a")
            assert jobs.poll_status() == f"PENDING {reason}"


@pytest.mark.parametrize(
    ("option", "expected"),
    [
        ("queue='a; b'", "not a valid queue"),
        ("memory=16000", "memory needs a unit"),
        ("interface=missing0", "interface must be one of"),
    ],
)
def test_invalid_slurm_option_is_refused(clips, out, option, expected):
    with pytest.raises(earmarkbench.InputError, match=expected):
        run_sweep(out, clips, "qim", jobs=None, scheduler=f"slurm:{option}")


def test_slurm_keeps_the_interrupt_handler(stub_slurm, monkeypatch):
    stub_slurm()
    for name in [name for name in sys.modules if name.startswith("dask_jobqueue")]:
        monkeypatch.delitem(sys.modules, name)
    handler = signal.getsignal(signal.SIGINT)
    with slurm.start_slurm_jobs("slurm"):
        assert signal.getsignal(signal.SIGINT) is handler


def test_dask_worker_exits_although_the_client_did_not_stop_its_process():
    script = """
from earmarkbench.sweep.workers import dask_worker as module
engine = module.compute_engine_fingerprint()
environment = module.RequiredEnvironment("run", "cpu", engine, {}, frozenset())
module.run_job(environment, module.Job(bool), {})
"""
    subprocess.run([sys.executable, "-c", script], check=True, timeout=120)


def test_failed_tls_write_does_not_break_another_connection(stub_slurm):
    stub_slurm()
    with slurm.start_slurm_jobs("slurm") as jobs, contextlib.ExitStack() as stack:
        server_context = jobs.cluster.security.get_listen_args("scheduler")["ssl_context"]
        client_context = jobs.cluster.security.get_connection_args("client")["ssl_context"]

        def connect_sockets():
            left, right = socket.socketpair()
            with ThreadPoolExecutor() as executor:
                client = executor.submit(client_context.wrap_socket, right)
                server = server_context.wrap_socket(left, server_side=True)
            return stack.enter_context(server), stack.enter_context(client.result())

        (broken, closed_peer), (intact, _) = connect_sockets(), connect_sockets()
        closed_peer.close()
        with pytest.raises((BrokenPipeError, ssl.SSLEOFError)):
            broken.send(b"data")
        intact.setblocking(False)
        with pytest.raises(ssl.SSLWantReadError):
            intact.recv(1)
