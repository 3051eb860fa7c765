"""`earmark run --scheduler slurm` on a real one-node cluster, which listens on loopback only."""

import contextlib
import getpass
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from pathlib import Path

import pandas as pd
import psutil
import pytest
from sweeping import build_earmark_command, pop_logged_calls, write_clips, write_plugin

import earmarkbench

pytestmark = pytest.mark.skipif(
    not shutil.which("slurmctld"), reason="slurmctld is not on the PATH (Debian: slurm-wlm)"
)

CONFIGURATION = """
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser={user}
SlurmdUser={user}
AuthInfo=socket={directory}/munge.socket
StateSaveLocation={directory}/state
SlurmdSpoolDir={directory}/spool
SlurmctldPidFile={directory}/slurmctld.pid
SlurmdPidFile={directory}/slurmd.pid
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_Core_Memory
SlurmdParameters=config_overrides
MailProg=/bin/true
KillWait=5
NodeName=localhost NodeAddr=127.0.0.1 CPUs=4 RealMemory=8000
PartitionName=batch Nodes=localhost Default=YES MaxTime=300
PartitionName=stopped Nodes=localhost State=DOWN
"""
PLUGIN = """
class Stalls(Offsets):
    def embed(self, audio, message):
        if len(audio) == 24000 and (HERE / "stall").exists():
            (HERE / "stalled").write_text(os.environ["SLURM_JOB_ID"])
            (HERE / "stall").unlink()
            time.sleep(600)
        return super().embed(audio, message)
"""


def wait_until(condition, timeout=120):
    deadline = time.monotonic() + timeout
    while not condition():
        assert time.monotonic() < deadline, f"timed out after {timeout} s"
        time.sleep(0.2)


def read_output(command):
    return subprocess.run(command.split(), capture_output=True, text=True, check=True).stdout


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@pytest.fixture(scope="module", autouse=True)
def _start_cluster():
    # Not under pytest's directory: a socket's path is short, and munged needs it world-searchable.
    with contextlib.ExitStack() as stack:
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        directory.chmod(0o755)
        ports = [find_free_port(), find_free_port()]
        (directory / "spool").mkdir()
        (directory / "slurm.conf").write_text(
            CONFIGURATION.format(directory=directory, ports=ports, user=getpass.getuser())
        )
        patch = stack.enter_context(pytest.MonkeyPatch.context())
        patch.setenv("SLURM_CONF", str(directory / "slurm.conf"))

        def start_daemon(*command):
            daemon = stack.enter_context(psutil.Popen(command, cwd=directory))
            stack.callback(daemon.terminate)
            return daemon

        read_output(f"mungekey --create --keyfile={directory}/munge.key")
        files = [f"--{name}-file={directory}/munge.{name}" for name in ("key", "pid", "seed")]
        start_daemon("munged", "--foreground", f"--socket={directory}/munge.socket", *files)
        wait_until((directory / "munge.socket").exists)
        daemons = [start_daemon("slurmctld", "-D"), start_daemon("slurmd", "-D", "-N", "localhost")]
        wait_until(lambda: "idle" in read_output("sinfo"))
        for daemon in daemons:
            sockets = daemon.net_connections()
            assert {s.laddr.ip for s in sockets if s.status == "LISTEN"} == {"127.0.0.1"}
        yield


def list_active_jobs():
    return read_output("squeue --noheader --format=%i").split()


class Workspace:
    """Runs `earmark` in an empty working directory, on clips of which the last can stall."""

    def __init__(self, directory, clips):
        self.directory, self.out = directory, directory / "the run"
        self.working_directory = directory / "working"
        self.working_directory.mkdir()
        self.log_path = directory / "output"
        self.processes = []
        self.arguments = [
            *["--audio", write_clips(directory / "clips", clips, [1.5, 1.6, 1.7])],
            *["--methods", f"{write_plugin(directory, PLUGIN)}:Stalls,qim"],
            *["--attacks", "gaussian_noise", "--metrics", "acc,snr", "--out", self.out],
        ]

    def start_run(self, options="", cache="the cache"):
        """Start a run. `options` replace the defaults of the spec; None runs without Slurm."""
        spec = {"cores": "1", "memory": "1GB"} | dict(o.split("=") for o in (options or "").split())
        scheduler = ":".join(["slurm", *map("=".join, spec.items())])
        placement = ["--jobs", "1"] if options is None else ["--scheduler", scheduler]
        with self.log_path.open("w") as log:
            process = subprocess.Popen(
                build_earmark_command("run", "quick", *self.arguments, *placement),
                cwd=self.working_directory,
                env=os.environ | {"EARMARK_CACHE": str(self.directory / cache)},
                stdout=log,
                stderr=log,
                process_group=0,
                preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
            )
        self.processes.append(process)
        return process

    def start_stalled_run(self, options=""):
        """Return the process, and the ID of the Slurm job that has stalled."""
        (self.directory / "stall").touch()
        process = self.start_run(options)
        wait_until(lambda: not (self.directory / "stall").exists() or process.poll() is not None)
        assert process.poll() is None, self.log_path.read_text()
        return process, (self.directory / "stalled").read_text()

    def finish_run(self, process, exit_code=0):
        """Check the exit code and that no job, log, key or path is left. Return the output."""
        process.wait(300)
        output = self.log_path.read_text()
        assert process.returncode == exit_code, output
        wait_until(lambda: not list_active_jobs())
        assert not list(self.working_directory.iterdir())
        for path in filter(Path.is_file, self.out.rglob("*")):
            content = path.read_bytes()
            assert b"PRIVATE KEY" not in content
            assert bytes(self.directory) not in content
        return output


@pytest.fixture
def workspace(tmp_path, shipped_clips):
    workspace = Workspace(tmp_path, shipped_clips)
    yield workspace
    for process in workspace.processes:
        process.kill()
        process.wait()
    for job_id in list_active_jobs():
        read_output(f"scancel {job_id}")
    wait_until(lambda: not list_active_jobs())


def test_rows_equal_local_rows_when_one_of_two_jobs_is_killed(workspace):
    process, job_id = workspace.start_stalled_run("jobs=2 interface=lo")
    read_output(f"scancel --full --signal=KILL {job_id}")
    assert "Traceback" not in workspace.finish_run(process)
    slurm_rows = earmarkbench.load(workspace.out)
    workspace.finish_run(workspace.start_run(None, cache="local"))
    pd.testing.assert_frame_equal(earmarkbench.load(workspace.out), slurm_rows)


def test_run_stops_at_the_walltime_and_resumes(workspace):
    process, job_id = workspace.start_stalled_run()
    read_output(f"scontrol update JobId={job_id} TimeLimit=1")
    output = workspace.finish_run(process, 1)
    assert "(TIMEOUT TimeLimit). Repeat the command to resume." in output
    assert "Traceback" not in output
    pop_logged_calls(workspace.directory)
    assert "2 of 3 clips need no computation" in workspace.finish_run(workspace.start_run())
    assert pop_logged_calls(workspace.directory).count("embed") == 1
    assert set(earmarkbench.load(workspace.out)["status"]) == {"ok"}


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("queue=unknown", "invalid partition specified: unknown"),
        ("memory=1TB", "Memory specification can not be satisfied"),
        ("cores=64", "PENDING PartitionConfig"),
        ("walltime=10:00:00", "PENDING PartitionTimeLimit"),
    ],
)
def test_unschedulable_job_is_an_error(workspace, options, expected):
    output = workspace.finish_run(workspace.start_run(options), 1)
    assert expected in output.partition("Error: ")[2]
    assert "Traceback" not in output


def test_start_up_failure_shows_the_output_of_the_job(workspace, monkeypatch):
    monkeypatch.setenv("DASK_JOBQUEUE__SLURM__JOB_SCRIPT_PROLOGUE", "['no_such_program || exit']")
    output = workspace.finish_run(workspace.start_run(), 1)
    assert "FAILED NonZeroExitCode" in output
    assert "no_such_program: command not found" in output


def test_interrupt_cancels_pending_jobs(workspace):
    process = workspace.start_run("jobs=2 queue=stopped")
    wait_until(lambda: "PENDING PartitionDown" in workspace.log_path.read_text())
    os.killpg(process.pid, signal.SIGINT)
    assert "Traceback" not in workspace.finish_run(process, 130)


@pytest.mark.parametrize(("number", "exit_code"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_signal_ends_running_jobs(workspace, number, exit_code):
    process, _ = workspace.start_stalled_run()
    os.killpg(process.pid, number)
    assert "Traceback" not in workspace.finish_run(process, exit_code)
