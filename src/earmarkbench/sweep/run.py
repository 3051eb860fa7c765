"""Running a request into a run directory."""

from __future__ import annotations

from earmarkbench.errors import InputError
from earmarkbench.store.output_directory import OutputDirectory
from earmarkbench.store.overwrite import check_replacement, require_rows_kept
from earmarkbench.store.run import RUN_FILES, Run, RunContents, write_run
from earmarkbench.store.schema import HOST_ERROR
from earmarkbench.sweep.calibration import calibrate_methods
from earmarkbench.sweep.examples import collect_audio
from earmarkbench.sweep.metadata import build_run_metadata, create_estimator
from earmarkbench.sweep.request import SweepRequest
from earmarkbench.sweep.session import open_session
from earmarkbench.sweep.stopping import compute_rows_until


def run_sweep(request: SweepRequest, directory: OutputDirectory) -> Run:
    """Compute the rows and estimates of `request`, store them in `directory`, and open that."""
    options = request.options
    directory.require_writable(RUN_FILES)
    with open_session(request, directory) as session:
        digests = {source.digest for source in session.clips}
        if session.plan.calibrations and not options.overwrite:  # refuse before the search
            check_replacement(directory, build_run_metadata(session), digests)
        calibrate_methods(session)
        if not options.overwrite:
            for notice in check_replacement(directory, build_run_metadata(session), digests):
                session.console.print(notice)
        if options.until_ci:
            rows = compute_rows_until(session, options.until_ci)
        else:
            rows = session.compute_rows(session.plan, session.clips, show_progress=True)
        if not options.overwrite:
            require_rows_kept(directory, rows)
        if (rows["status"] == HOST_ERROR).all():
            raise InputError(f"The host failed on every clip: {rows['reason'].iloc[0]}")
        examples, listening = collect_audio(session, rows)
        session.pool.close()
        metadata = build_run_metadata(session, clip_count=rows["clip"].nunique())
        estimator = create_estimator(session.plan, metadata)
        summary, comparison = map(estimator.to_frame, estimator.summarise(rows))
        write_run(directory, RunContents(metadata, rows, summary, comparison, examples, listening))
    return Run.open(directory.path)
