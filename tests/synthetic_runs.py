"""Run directories that are written from synthetic rows, without a sweep."""

import hashlib

import numpy as np
import pandas as pd

from earmarkbench.analysis.aggregation import create_built_in_estimator
from earmarkbench.core.messages import format_bits
from earmarkbench.store import schema
from earmarkbench.store.metadata import RunMetadata
from earmarkbench.store.output_directory import OutputDirectory
from earmarkbench.store.run import Run, RunContents, write_run

BIT_ERROR_RATES = {"strong": 0.05, "medium": 0.2, "weak": 0.35}
ATTACKS = ("none", "duck", "overwrite")


def make_rows(methods=tuple(BIT_ERROR_RATES), clip_count=10):
    """Return rows whose outcomes depend only on the method and on the clip's digest."""
    records = []
    for method in methods:
        for clip in range(clip_count):
            rng = np.random.default_rng([clip, *method.encode()])
            message = rng.integers(2, size=16)
            for attack in ATTACKS:
                for is_watermarked in (True, False):
                    flips = rng.random(16) < (BIT_ERROR_RATES[method] if is_watermarked else 0.5)
                    records.append(
                        {
                            "method": method,
                            "host": "none",
                            "attack": attack,
                            "clip": f"{clip}.wav",
                            "corpus": "corpus",
                            "marked": is_watermarked,
                            "clip_digest": hashlib.sha256(bytes([clip])).hexdigest(),
                            "status": schema.OK,
                            "params": "{}",
                            "seconds": 1.0,
                            "message": format_bits(message),
                            "decoded": format_bits(message ^ flips),
                            "acc": 1 - flips.mean(),
                            "snr": 25 + rng.normal(),
                        }
                    )
    dtypes = {**schema.ROW_COLUMNS, "snr": "double", "snr_reason": "string"}
    dtypes = {name: "str" if dtype == "string" else dtype for name, dtype in dtypes.items()}
    return pd.DataFrame(records, columns=list(dtypes)).astype(dtypes)


def fail_rows(rows, query, status, reason="failed"):
    """Return `rows` with those that match `query` failed before their attack completed."""
    rows, mask = rows.copy(), rows.eval(query)
    rows.loc[mask, ["params", "decoded", "acc", "snr"]] = None
    rows.loc[mask, ["status", "reason"]] = status, reason
    return rows


def make_metadata(rows, **fields):
    def describe_plugin(name):
        return {"name": name, "plugin": name, "spec": name, "identity": name}

    metrics = {"acc": "set", "fpr": "set", "snr": "clip"}
    suite = {
        "name": "synthetic",
        "rate": 16000,
        "pool_size": 600,
        "alpha": 0.01,
        "scenarios_requested": 2,
        "methods": [
            {**describe_plugin(name), "bits": 16, "provenance": "classical"}
            for name in rows["method"].unique()
        ],
        "attacks": [
            {
                "name": name,
                "title": name,
                "group": "other",
                "averaged": name != "none",
                "forges": False,
                "metrics": list(metrics),
                "unmarked_metrics": [],
                "levels": [describe_plugin(name)],
            }
            for name in rows["attack"].unique()
        ],
        "metrics": [
            {**describe_plugin(m), "title": m.upper(), "per": per, "higher_is_better": m != "fpr"}
            for m, per in metrics.items()
        ],
    }
    clips = rows["clip"].nunique()
    return RunMetadata.model_validate({"seed": 0, "suite": suite, "clips": clips, **fields})


def write_synthetic_run(directory, rows, **fields):
    metadata = make_metadata(rows, **fields)
    estimator = create_built_in_estimator(metadata)
    summary, comparison = map(estimator.to_frame, estimator.summarise(rows))
    write_run(OutputDirectory(directory), RunContents(metadata, rows, summary, comparison))
    return Run.open(directory)
