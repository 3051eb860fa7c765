"""Starting a Dask cluster as Slurm jobs, for the duration of one run."""

from __future__ import annotations

import contextlib
import logging
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

from earmarkbench.core.paths import get_cache_directory
from earmarkbench.errors import EarmarkError, InputError, UnavailableError
from earmarkbench.isolation import options
from earmarkbench.registry.spec import parse_spec

LOOPBACK = "127.0.0.1"
DASHBOARD_ADDRESS = f"{LOOPBACK}:0"
QUEUE_POLL_SECONDS = 10
LOG_TAIL_LINE_COUNT = 10
# These match "STATE REASON PARTITIONS" from squeue. With several partitions, a reason may hold for
# only one of them.
ENDED_STATUS = re.compile(
    r"(BOOT_FAIL|CANCELLED|COMPLETED|DEADLINE|FAILED|NODE_FAIL|OUT_OF_MEMORY|PREEMPTED|TIMEOUT) .*"
)
UNSCHEDULABLE_STATUS = re.compile(
    r"PENDING (Partition(Config|TimeLimit)|BadConstraints|MaxMemPerLimit|\w+NotAllowed"
    r"|\w+Max\w+Per(Job|Node)\w*) [^,]+"
)


@dataclass
class SlurmOptions:
    jobs: int = 1
    cores: int = 4
    memory: str = "16GB"
    walltime: str = "04:00:00"
    gpus: int = 0
    queue: str | None = None
    account: str | None = None
    interface: str | None = None

    def __post_init__(self) -> None:
        if min(self.jobs, self.cores) < 1 or self.gpus < 0:
            raise InputError(f"Slurm needs jobs >= 1, cores >= 1 and gpus >= 0, got {self}.")
        for name, value in vars(self).items():
            # These go into a shell script.
            if isinstance(value, str) and not re.fullmatch(r"[\w.:,-]+", value):
                raise InputError(f"'{value}' is not a valid {name} for Slurm.")
        # Dask would read a number without a unit as bytes, and Slurm as megabytes.
        if not re.fullmatch(r"\d+(\.\d+)?[MGT](i?B)?", self.memory, re.IGNORECASE):
            raise InputError(f"memory needs a unit, as in 16GB or 500MB, got '{self.memory}'.")
        if self.interface and self.interface not in (interfaces := sorted(psutil.net_if_addrs())):
            raise InputError(f"interface must be one of {interfaces}, got '{self.interface}'.")


def is_slurm_spec(scheduler: str) -> bool:
    return bool(re.match(r"slurm($|:\w+=)", scheduler))


class SlurmJobs:
    """The jobs of one run, each a Dask worker of `cluster`. They share a unique job name."""

    def __init__(self, slurm: SlurmOptions, cluster: Any, log_directory: Path) -> None:
        self.cluster = cluster
        self._slurm, self._log_directory = slurm, log_directory
        self._name = f"earmark-{uuid.uuid4().hex[:12]}"
        self._next_poll_time = 0.0
        self._status = ""

    def submit_jobs(self) -> None:
        # The TLS key travels in the job's environment, so that no file holds it after a kill.
        tls = self.cluster.security.get_tls_config_for_role("worker")
        variables = {
            "DASK_DISTRIBUTED__COMM__TLS__CA_FILE": tls["ca_file"],
            "DASK_DISTRIBUTED__COMM__TLS__WORKER__CERT": tls["cert"],
            "DASK_DISTRIBUTED__COMM__TLS__WORKER__KEY": tls["key"],
        }
        arguments = ["--export=ALL", f"--output={os.devnull}", f"--error={os.devnull}"]
        script = self._build_script()
        for _ in range(self._slurm.jobs):
            result = _run_command(
                ["sbatch", f"--job-name={self._name}", *arguments], script, **variables
            )
            if result.returncode:
                raise EarmarkError(f"Slurm rejected {self._slurm}:\n{result.stderr.strip()}")

    def cancel_jobs(self) -> None:
        _run_command(["scancel", f"--name={self._name}"])

    def poll_status(self) -> str:
        """Return the jobs' states and reasons. Raise `EarmarkError` if none can become a worker."""
        if time.monotonic() < self._next_poll_time:
            return self._status
        self._next_poll_time = time.monotonic() + QUEUE_POLL_SECONDS
        arguments = ["--all", "--states=all", "--noheader", "--format=%T %r %P"]
        result = _run_command(["squeue", f"--name={self._name}", *arguments])
        if result.returncode:  # The jobs outlive an outage of the controller.
            return self._status
        lines = sorted(set(result.stdout.splitlines()))
        statuses = (line.rpartition(" ")[0].removesuffix(" None") for line in lines)
        previous_status, self._status = self._status, ", ".join(statuses) or "not in the queue"
        unfinished = [line for line in lines if not ENDED_STATUS.fullmatch(line)]
        if not unfinished:
            raise EarmarkError(
                f"All Slurm jobs ended before the run did ({self._status}). "
                f"Repeat the command to resume.{self._read_failure_output()}"
            )
        # Directly after a submission, Slurm can report a provisional reason.
        if self._status == previous_status and all(map(UNSCHEDULABLE_STATUS.fullmatch, unfinished)):
            raise EarmarkError(
                f"Slurm cannot schedule {self._slurm}: {self._status}. "
                "Lower cores, memory, gpus or walltime, or choose another queue."
            )
        return self._status

    def _read_failure_output(self) -> str:
        logs = sorted(self._log_directory.iterdir())
        if not logs or "FAILED" not in self._status:
            return ""
        lines = logs[-1].read_text("utf-8", "replace").splitlines()[-LOG_TAIL_LINE_COUNT:]
        hint = "" if self._slurm.interface else " Jobs on other machines need interface=NAME."
        return "\n".join([f"{hint} The output of job {logs[-1].name} ends with:", *lines])

    def _build_script(self) -> str:
        import dask
        from dask_jobqueue.slurm import SLURMJob

        slurm = self._slurm
        host_arguments = [] if slurm.interface else ["--host", LOOPBACK]
        # Unlike with --output, the job continues on a node that lacks this directory.
        redirection = f'exec >{shlex.quote(str(self._log_directory))}/"$SLURM_JOB_ID" 2>&1'
        prologue = dask.config.get("jobqueue.slurm.job-script-prologue") or []
        job = SLURMJob(
            self.cluster.scheduler_address,
            name="$SLURM_JOB_ID",
            cores=slurm.cores,
            processes=1,
            memory=slurm.memory,
            walltime=slurm.walltime,
            queue=slurm.queue,
            account=slurm.account,
            interface=slurm.interface,
            protocol="tls://",
            job_extra_directives=[f"--gpus={slurm.gpus}"] * bool(slurm.gpus),
            job_script_prologue=[redirection, *prologue],
            python=shlex.quote(sys.executable),
            worker_extra_args=[
                *["--no-dashboard", "--dashboard-address", DASHBOARD_ADDRESS],
                *host_arguments,
            ],
        )
        return str(job.job_script())


def _run_command(
    command: list[str], stdin: str = "", **variables: str
) -> subprocess.CompletedProcess[str]:
    # Variables such as SQUEUE_PARTITION would filter out this run's jobs.
    inherited = {k: v for k, v in os.environ.items() if not k.startswith(("SQUEUE_", "SCANCEL_"))}
    return subprocess.run(
        command, input=stdin, env=inherited | variables, capture_output=True, text=True
    )


@contextlib.contextmanager
def start_slurm_jobs(spec: str) -> Iterator[SlurmJobs]:
    """Start a scheduler with a temporary TLS key, submit its jobs, and cancel them at the end."""
    slurm = SlurmOptions(**options.parse_arguments(SlurmOptions, parse_spec(spec).options))
    if not shutil.which("sbatch"):
        raise UnavailableError("Slurm's sbatch is not on the PATH.")
    interrupt_handler = signal.getsignal(signal.SIGINT)
    try:
        import cryptography  # noqa: F401
        import dask_jobqueue  # noqa: F401
        from distributed import LocalCluster
    except ImportError:
        raise UnavailableError("Slurm needs: pip install dask-jobqueue cryptography") from None
    finally:
        # Importing dask-jobqueue installs a handler that exits with code 0, as after a success.
        if signal.getsignal(signal.SIGINT) is not interrupt_handler:
            signal.signal(signal.SIGINT, interrupt_handler)
    from earmarkbench.sweep.workers.tls import ErrorClearingSecurity

    get_cache_directory().mkdir(parents=True, exist_ok=True)
    with (
        tempfile.TemporaryDirectory(
            prefix="slurm-", dir=get_cache_directory(), ignore_cleanup_errors=True
        ) as log_directory,
        LocalCluster(
            n_workers=0,
            host=None if slurm.interface else LOOPBACK,
            interface=slurm.interface,
            security=ErrorClearingSecurity.temporary(),
            silence_logs=logging.CRITICAL,
            scheduler_kwargs={"dashboard": False, "dashboard_address": DASHBOARD_ADDRESS},
        ) as cluster,
    ):
        jobs = SlurmJobs(slurm, cluster, Path(log_directory))
        try:
            jobs.submit_jobs()
            yield jobs
        finally:
            jobs.cancel_jobs()
