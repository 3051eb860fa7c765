"""Running jobs on a Dask cluster, where each thread keeps one monitored worker process."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, CancelledError, Future, wait
from pathlib import Path
from typing import Any

from rich.console import Console

from earmarkbench.errors import EarmarkError, UnavailableError
from earmarkbench.sweep import cache
from earmarkbench.sweep.plan import Plan
from earmarkbench.sweep.workers import dask_worker
from earmarkbench.sweep.workers.pool import Job
from earmarkbench.sweep.workers.slurm import SlurmJobs, is_slurm_spec, start_slurm_jobs

CONNECT_TIMEOUT_SECONDS = 10
POLL_SECONDS = 0.5
JOBS_PER_THREAD = 2


class DaskPool:
    def __init__(self, scheduler: str, plan: Plan, log_path: Path, console: Console) -> None:
        try:
            import distributed
        except ImportError:
            raise UnavailableError("--scheduler needs Dask: pip install distributed") from None
        self._log_path, self._console = log_path, console
        self._environment = dask_worker.describe_environment(plan)
        self._slurm_jobs: SlurmJobs | None = None
        self._waiting_message = ""
        with contextlib.ExitStack() as stack:
            address = scheduler
            if is_slurm_spec(scheduler):
                self._slurm_jobs = stack.enter_context(start_slurm_jobs(scheduler))
                address = self._slurm_jobs.cluster
            try:
                client = distributed.Client(
                    address, timeout=CONNECT_TIMEOUT_SECONDS, set_as_default=False
                )
            except (OSError, ValueError) as error:
                raise EarmarkError(f"Cannot connect to Dask at {scheduler}: {error}") from None
            self._client = stack.enter_context(client)
            stack.callback(self._stop_workers)
            self._stack = stack.pop_all()

    def __len__(self) -> int:
        return max(1, self._count_threads())

    def _count_threads(self) -> int:
        return sum(self._client.nthreads().values())

    def _report_waiting(self) -> None:
        message = "Waiting for a Dask worker."
        if self._slurm_jobs:
            message += f" Slurm jobs: {self._slurm_jobs.poll_status()}."
        if message != self._waiting_message:
            self._waiting_message = message
            self._console.print(message)

    def close(self) -> None:
        self._stack.close()

    def _stop_workers(self) -> None:
        with contextlib.suppress(OSError, CancelledError):
            self._client.run(dask_worker.stop_workers, self._environment.run_id, on_error="ignore")

    def run_jobs(
        self, jobs: Sequence[Job], on_progress: Callable[[float], None] = lambda count: None
    ) -> Iterator[tuple[int, Any]]:
        executor = self._client.get_executor(pure=False)
        queue = enumerate(jobs)
        running: dict[Future[Any], int] = {}
        finished_count = 0
        while finished_count < len(jobs):
            if not (thread_count := self._count_threads()):
                self._report_waiting()
            capacity = max(0, JOBS_PER_THREAD * max(1, thread_count) - len(running))
            for index, job in itertools.islice(queue, capacity):
                files = {name: cache.read_cache_lines(name) for name in job.cache_files}
                running[executor.submit(dask_worker.run_job, self._environment, job, files)] = index
            for future in wait(running, POLL_SECONDS, FIRST_COMPLETED).done:
                finished_count += 1
                yield running.pop(future), self._receive_result(future)
            on_progress(finished_count)

    def _receive_result(self, future: Future[Any]) -> Any:
        from distributed import KilledWorker

        try:
            result, files, log = future.result()
        except (KilledWorker, CancelledError) as error:
            raise EarmarkError(
                f"The cluster lost a job. Repeat the command to resume. {error}"
            ) from None
        for name, lines in files.items():
            cache.merge_cache_records(name, lines)
        with self._log_path.open("ab") as file:
            file.write(log)
        return result
