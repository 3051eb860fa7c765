"""The commands, as Python functions."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from earmarkbench.audio import Audio
from earmarkbench.audio_files import read_audio, write_audio
from earmarkbench.contracts import Params, calls
from earmarkbench.core.devices import resolve_device
from earmarkbench.core.hashing import hash_audio, seed_global_generators
from earmarkbench.errors import InputError
from earmarkbench.registry import listing
from earmarkbench.registry.loading import load_attack
from earmarkbench.registry.plugin_info import describe_plugin
from earmarkbench.reporting import rebuild_report, require_report_writable, write_report
from earmarkbench.store.output_directory import OutputDirectory
from earmarkbench.store.run import Run
from earmarkbench.store.single_file import record_written_file, require_replaceable
from earmarkbench.sweep.operations import make_attack_rng
from earmarkbench.sweep.options import QualityTargets, RunOptions, Sources, Specs
from earmarkbench.sweep.request import SweepRequest, build_score_request, build_sweep_request
from earmarkbench.sweep.run import run_sweep

if TYPE_CHECKING:
    import pandas as pd


def run(
    suite: str | Path,
    out: str | Path,
    *,
    audio: Sources = None,
    prompts: str | Path | None = None,
    methods: Specs = None,
    attacks: Specs = None,
    metrics: Specs = None,
    host: str | None = None,
    bit_depth: int | str | None = None,
    match_quality: QualityTargets = None,
    limit: int | None = None,
    seed: int = 0,
    jobs: int | None = None,
    device: str = "auto",
    timeout: float | None = None,
    scheduler: str | None = None,
    until_ci: float | None = None,
    dry_run: bool = False,
    skip_unavailable: bool = False,
    ignore_preflight: bool = False,
    overwrite: bool = False,
    include_audio: bool = False,
    quiet: bool = False,
) -> pd.DataFrame:
    """Sweep a suite's methods against its attacks, and write the run and its report.

    Args:
        suite: The name of a built-in suite, or the path of a YAML file.
        out: The run directory. A run that it holds is resumed or extended.
        audio: Directories, files, manifests or corpus names. Default: the shipped clips.
        prompts: A file with one text per line for `host`, in place of `audio`.
        methods: Specs that replace the suite's methods.
        attacks: Specs that replace the suite's attacks.
        metrics: Specs that replace the suite's metrics.
        host: The spec of a speech generator, whose output is watermarked.
        bit_depth: 16, 24 or "float": the sample format after embedding and after each attack.
            Default: the suite's, which is 16 unless it says otherwise.
        match_quality: A quality metric and its targets, as "pesq=3.5,4.0" or {"pesq": 4.0}. Each
            method is run once per target, at the strength that gives this mean without attack.
        limit: The maximum number of clips, drawn by `seed`.
        seed: The seed of all random draws.
        jobs: The number of worker processes. Default: what the cores and the memory allow.
        device: "auto", "cpu", "cuda", "cuda:N" or "mps".
        timeout: The time limit of one plugin call, in seconds. Default: scaled to the audio.
        scheduler: The address of a Dask scheduler, or a `slurm:` spec.
        until_ci: Stop each cell once its confidence interval is at most this wide.
        dry_run: Only count the missing steps and estimate their time.
        skip_unavailable: Run without the plugins that lack a package or weights.
        ignore_preflight: Run an official model that fails its pre-flight check.
        overwrite: Replace results in `out` that this run does not reproduce.
        include_audio: Store excerpts of the clips in `out`, for the report and for ABX tests.
        quiet: Print no progress.

    Returns:
        The summary, with the columns of summary.csv. For a dry run, the missing steps, with the
        totals in `attrs`.
    """
    options = RunOptions.from_arguments(locals())
    request = build_sweep_request(suite, options)
    if dry_run:
        from earmarkbench.sweep.dry_run import estimate_run

        return estimate_run(request)
    return _run_and_report(request, OutputDirectory(out))


def score(
    original: str | Path,
    marked: str | Path,
    out: str | Path,
    *,
    metrics: Specs = None,
    jobs: int | None = None,
    device: str = "auto",
    skip_unavailable: bool = False,
    overwrite: bool = False,
    include_audio: bool = False,
    quiet: bool = False,
) -> pd.DataFrame:
    """Score the quality of watermarked files against their originals.

    Args:
        original: The directory of the unwatermarked files.
        marked: The directory of the watermarked files, which are paired by name.
        out: The run directory.
        metrics: Specs of quality metrics. Default: PESQ, STOI, SI-SNR, CAD and NISQA.
        jobs, device, skip_unavailable, overwrite, include_audio, quiet: As for `run`.

    Returns:
        The summary, with the columns of summary.csv.
    """
    options = RunOptions.from_arguments(locals())
    request = build_score_request(Path(original).expanduser(), Path(marked).expanduser(), options)
    return _run_and_report(request, OutputDirectory(out))


def _run_and_report(request: SweepRequest, directory: OutputDirectory) -> pd.DataFrame:
    require_report_writable(directory.path)
    finished_run = run_sweep(request, directory)
    with directory.lock():
        write_report(finished_run)
    return finished_run.summary


def attack(
    spec: str,
    source: Audio | str | Path,
    out: str | Path | None = None,
    *,
    seed: int = 0,
    device: str = "auto",
    overwrite: bool = False,
) -> tuple[Audio, Params]:
    """Apply one attack, or a chain, to audio or to a file.

    Args:
        spec: `name:key=value`, or `a+b` for a chain.
        source: The audio, or the path of a file.
        out: A WAV or FLAC file to write. It may not be `source`.
        seed: The seed of the attack's random draws.
        device: As for `run`.
        overwrite: Replace an `out` that exists and that this function did not write.

    Returns:
        The attacked audio at the input's rate, and the parameters that were drawn.
    """
    output_path = Path(out).expanduser() if out else None
    if isinstance(source, Audio):
        audio = source
    else:
        with _prefix_errors(source):
            audio = read_audio(source_path := Path(source).expanduser())
        if output_path and output_path.exists() and output_path.samefile(source_path):
            raise InputError("The output would overwrite the input. Choose another name.")
    if output_path and not overwrite:
        require_replaceable(output_path)
    info = describe_plugin("attack", spec, audio.rate)
    plugin = load_attack(spec, resolve_device(device))
    if not info.is_built_in:
        seed_global_generators(seed % 2**32)
    rng = make_attack_rng(seed, hash_audio(audio), info)
    attacked, params = calls.apply_attack(plugin, audio, rng)
    if output_path:
        with _prefix_errors(out):
            write_audio(output_path, attacked)
        record_written_file(output_path)
    return attacked, params


def load(folder: str | Path) -> pd.DataFrame:
    """Return the per-clip rows of the run in the directory `folder`."""
    return Run.open(folder).rows


def report(
    *folders: str | Path, out: str | Path | None = None, overwrite: bool = False
) -> pd.DataFrame:
    """Rebuild all tables and figures of one run, or of several merged.

    Args:
        folders: The run directories.
        out: Where to write. Default: the one run's directory, or merged/ in the first.
        overwrite: Replace results of an earlier merge in `out` that this one lacks.

    Returns:
        The estimates on the clips that are common to all methods.
    """
    return rebuild_report(folders, out, overwrite=overwrite).comparison


def compare(old: str | Path, new: str | Path, *, tolerance: float | None = None) -> pd.DataFrame:
    """Compare two runs of the same protocol.

    Args:
        old: The directory of the baseline run.
        new: The directory of the run to check.
        tolerance: The loss to accept, in each metric's unit. Default: one for each metric.

    Returns:
        Each method's change in every scenario and metric, and whether it `regressed`.
    """
    from earmarkbench.analysis.regression import compare_runs

    return compare_runs(Run.open(old), Run.open(new), tolerance)


def list_plugins(what: str) -> pd.DataFrame:
    """Return the "methods", "attacks", "metrics", "hosts" or "suites", with their availability."""
    import pandas as pd

    return pd.DataFrame(listing.list_plugins(what))


@contextmanager
def _prefix_errors(path: object) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
