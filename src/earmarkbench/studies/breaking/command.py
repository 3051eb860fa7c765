"""`earmark break`, as a Python function."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

import pandas as pd

from earmarkbench.errors import InputError
from earmarkbench.reporting.terminal import create_plain_console, print_table
from earmarkbench.store.output_directory import OutputDirectory, encode_csv
from earmarkbench.store.overwrite import find_lost_definitions, make_refusal
from earmarkbench.store.run import encode_metadata
from earmarkbench.studies.breaking.measure import PRESENCE_METRICS, BreakFinder, plan_search
from earmarkbench.studies.breaking.metadata import SearchMetadata
from earmarkbench.studies.breaking.report import REPORT_FILES, render_breaking_report
from earmarkbench.sweep.calibration import calibrate_methods
from earmarkbench.sweep.metadata import build_run_metadata
from earmarkbench.sweep.options import QualityTargets, RunOptions, Sources, Specs, parse_spec_list
from earmarkbench.sweep.request import build_sweep_request
from earmarkbench.sweep.session import open_session

DEFAULT_QUALITY_METRICS = ["pesq", "nisqa"]
METADATA_NAME = "breaking.json"
POINTS_NAME = "breaking_points.csv"
PROBES_NAME = "breaking_probes.csv"


def breaking_points(
    suite: str | Path,
    out: str | Path,
    *,
    audio: Sources = None,
    methods: Specs = None,
    attacks: Specs = None,
    metrics: Specs = None,
    tpr: float = 0.5,
    host: str | None = None,
    bit_depth: int | str | None = None,
    match_quality: QualityTargets = None,
    limit: int | None = None,
    seed: int = 0,
    jobs: int | None = None,
    device: str = "auto",
    skip_unavailable: bool = False,
    overwrite: bool = False,
    quiet: bool = False,
) -> pd.DataFrame:
    """Find, for each method and attack, the mildest setting that breaks the watermark.

    Args:
        suite: The suite whose attacks are searched.
        out: The output directory.
        metrics: Quality metrics, of which the first applicable is used. Default: PESQ, NISQA.
        tpr: A watermark is broken below this TPR, or at an FPR far above the nominal one.
        audio, methods, attacks, host, bit_depth, match_quality, limit, seed, jobs, device,
            skip_unavailable, overwrite, quiet: As for `run`.

    Returns:
        The rows of breaking_points.csv.
    """
    if not 0 < tpr <= 1:
        raise InputError(f"--tpr must be > 0 and <= 1, got {tpr}.")
    metrics = [*PRESENCE_METRICS, *(parse_spec_list(metrics) or DEFAULT_QUALITY_METRICS)]
    request = build_sweep_request(suite, RunOptions.from_arguments(locals()))
    plan, grids = plan_search(request.plan, attacks_are_explicit=attacks is not None)
    directory = OutputDirectory(out)
    directory.require_writable([METADATA_NAME, POINTS_NAME, PROBES_NAME, *REPORT_FILES])
    with open_session(replace(request, plan=plan), directory) as session:
        calibrate_methods(session)
        # These metrics were added for calibration and ranking, and not to measure a break.
        session.plan = session.plan.drop_members(("metric", label) for label in plan.clean_only)
        finder = BreakFinder(session, tpr)
        metadata = SearchMetadata(
            **dict(build_run_metadata(session, len(finder.clips))),
            broken_below=tpr,
            clip_digests=sorted(str(source.digest) for source in finder.clips),
            left_out_clips=sorted(s.clip.name for s in set(session.clips) - set(finder.clips)),
        )
        if not overwrite:
            _require_results_kept(directory, metadata)
        available = [grids[s.name] for s in session.plan.scenarios if s.name in grids]
        points = pd.DataFrame(
            point for info in session.plan.methods for point in finder.find_points(info, available)
        )
        metadata = metadata.model_copy(update={"marks": finder.baselines})
        tables, files = render_breaking_report(metadata, points)
        files[METADATA_NAME] = encode_metadata(metadata)
        files[POINTS_NAME] = encode_csv(points)
        files[PROBES_NAME] = encode_csv(pd.DataFrame(finder.probes))
        directory.write_files("breaking", files)
    if not quiet:
        console = create_plain_console()
        for table in tables:
            print_table(console, table)
        console.print("", *tables[-1].notes, f"Tables and the figure are in {out}", sep="\n")
    return points


def _require_results_kept(directory: OutputDirectory, new: SearchMetadata) -> None:
    if (path := directory.path / METADATA_NAME).exists():
        old = SearchMetadata.model_validate_json(path.read_bytes())
        losses = list(find_lost_definitions(old, new))
        if not set(old.clip_digests) <= set(new.clip_digests):
            losses.append("the results on other clips")
        if old.broken_below != new.broken_below:
            losses.append(f"the results for --tpr {old.broken_below:g}")
        if losses:
            raise make_refusal(directory, losses)
