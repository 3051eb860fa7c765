"""The columns and status values of a run's rows and summary."""

OK = "ok"
SKIPPED = "skipped"
UNREADABLE = "unreadable"
METHOD_ERROR = "method_error"
ATTACK_ERROR = "attack_error"
HOST_ERROR = "host_error"
NOT_APPLICABLE = "not applicable"
NO_HOST = "none"
AVERAGE = "average"
UNMARKED = "unmarked"

ROW_COLUMNS = {
    **dict.fromkeys(
        ["method", "host", "attack", "level", "clip", "clip_digest", "corpus", "speaker"], "string"
    ),
    "marked": "bool",
    **dict.fromkeys(["status", "reason", "params", "message", "decoded"], "string"),
    **dict.fromkeys(["score", "acc", "seconds"], "double"),
}
# Timings are stored in a separate file, so that the rows are identical from run to run.
TIMING_COLUMNS = ["embed_seconds", "detect_seconds"]
SPECTRUM_COLUMN = "mark_spectrum"
SUMMARY_COLUMNS = [
    "method",
    "host",
    "attack",
    "metric",
    "value",
    "ci_low",
    "ci_high",
    "n",
    "n_failed",
]


def get_reason_column(metric: str) -> str:
    """Return the name of the column that says why `metric` has no value."""
    return f"{metric}_reason"
