"""`--until-ci`: giving each cell only as many clips as its interval needs."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import TYPE_CHECKING

from earmarkbench.datasets.selection import shuffle_by_hash
from earmarkbench.errors import InputError
from earmarkbench.store.schema import AVERAGE
from earmarkbench.sweep.metadata import build_run_metadata, create_estimator
from earmarkbench.sweep.plan import FORGERY
from earmarkbench.sweep.session import Session

if TYPE_CHECKING:
    import pandas as pd

INITIAL_CLIP_COUNT = 20
GROWTH_FACTOR = 1.2


def compute_rows_until(session: Session, width: float) -> pd.DataFrame:
    """Sweep the clips in a seeded random order, until each cell's interval is at most `width`."""
    import pandas as pd

    plan = session.plan
    monitored = {info.label: "acc" if info.declared.bits else "tpr_score" for info in plan.methods}
    if missing := set(monitored.values()) - {info.name for info in plan.detection_metrics}:
        raise InputError(f"--until-ci monitors the metric {min(missing)}. Add it to --metrics.")
    metrics = tuple(m for m in plan.metrics if m.name in {*monitored.values(), FORGERY})
    estimator = create_estimator(replace(plan, metrics=metrics), build_run_metadata(session))
    by_key = {
        f"{source.digest}{source.marked_digest}{source.failure and source.clip.name}": source
        for source in session.clips
    }
    clips = [by_key[key] for key in shuffle_by_hash(by_key, plan.seed)]
    cells = {(method, scenario.name) for method in monitored for scenario in plan.scenarios}
    frames: list[pd.DataFrame] = []
    count = 0
    while count < len(clips) and plan.converged_cells != cells:
        end = max(INITIAL_CLIP_COUNT, math.ceil(count * GROWTH_FACTOR))
        frames.append(session.compute_rows(plan, clips[count:end]))
        count, rows = min(end, len(clips)), pd.concat(frames, ignore_index=True)
        is_narrow = {
            (entry.method, entry.attack): entry.estimate.ci_high - entry.estimate.ci_low <= width
            for entry in estimator.summarise(rows)[1]
            if entry.metric in (monitored.get(entry.method), FORGERY)
        }
        # The ranking needs every cell of a clip, so no cell stops before the averages converge.
        averages = [narrow for (_, attack), narrow in is_narrow.items() if attack == AVERAGE]
        if plan.converged_cells or all(averages):
            narrow_cells = {cell for cell in cells if is_narrow.get(cell)}
            plan = replace(plan, converged_cells=plan.converged_cells | narrow_cells)
        session.console.print(
            f"{count} clips: {len(plan.converged_cells)} of {len(cells)} cells have converged."
        )
    return rows
