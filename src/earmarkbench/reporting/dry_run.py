"""Printing the result of a dry run."""

from __future__ import annotations

import pandas as pd
from rich.console import Console

MAX_STEPS_SHOWN = 8


def print_dry_run(steps: pd.DataFrame, console: Console) -> None:
    """Print the frame that `earmarkbench.run(..., dry_run=True)` returns."""
    totals = steps.attrs
    console.print(f"{totals['cells_to_compute']} of {totals['cells']} cells need computing.")
    for step in steps.head(MAX_STEPS_SHOWN).itertuples():
        duration = _format_duration(step.seconds)
        console.print(f"  {duration:>9}  {step.step} {step.plugin}, {step.calls} calls")
    if totals["skipped"]:
        console.print(f"Unavailable: {', '.join(totals['skipped'])}.")
    console.print("Downloads:" if totals["downloads"] else "Downloads: none.")
    for url in totals["downloads"]:
        console.print(f"  {url}", soft_wrap=True)
    if totals["seconds"] is not None:
        duration = _format_duration(totals["seconds"])
        console.print(f"Estimated time: {duration} on {totals['workers']} workers.")
    if totals["not_timed"]:
        names = ", ".join(totals["not_timed"])
        console.print(f"Not timed, since their weights or environments are missing: {names}.")


def _format_duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.1f} s" if seconds < 10 else f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"
