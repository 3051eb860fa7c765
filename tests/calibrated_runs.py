"""A synthetic run with calibrated methods, a presence detector and methods without a rank."""

import numpy as np
import pandas as pd
from synthetic_runs import fail_rows, make_metadata, make_rows, write_synthetic_run

from earmarkbench.store import schema

# Maps each method's SNR targets to the bit error rates of `synthetic_runs`.
CURVES = {
    "first": {10: "strong", 20: "medium", 30: "weak"},
    "second": {10: "medium", 20: "weak", 30: "medium"},
}
UNREACHABLE_METHOD = "second@snr=30"


def write_calibrated_run(directory):
    """Write the run. `presence` has a low TPR under duck, and an FPR of 1 under overwrite."""
    frames, records = [], {}
    for base_method, targets in CURVES.items():
        for target, error_rate in targets.items():
            name = f"{base_method}@snr={target}"
            rows = make_rows([error_rate])
            frames.append(rows.assign(method=name, snr=rows["snr"] - rows["snr"].mean() + target))
            calibration = {"base_method": base_method, "metric": "snr", "target": target}
            records[name] = {"calibration": calibration | {"reached": name != UNREACHABLE_METHOD}}
    rows = make_rows(["weak"])
    decoded = rows["message"].where(rows["marked"], rows["decoded"])
    accuracy = rows["acc"].mask(rows["marked"], 1.0)
    frames.append(rows.assign(method="tones", snr=-5.0, decoded=decoded, acc=accuracy))
    frames.append(fail_rows(rows.assign(method="skipper"), "seconds > 0", schema.SKIPPED))
    is_detected = rows.eval(
        "attack == 'overwrite' or marked and (attack == 'none' or clip < '3.wav')"
    )
    scores = 0.1 + 0.5 * is_detected + 0.2 * rows["marked"]
    frames.append(
        rows.assign(method="presence", score=scores, message=None, decoded=None, acc=np.nan)
    )
    records["presence"] = {"bits": 0, "threshold": 0.5}
    rows = pd.concat(frames, ignore_index=True).astype(rows.dtypes)
    suite = make_metadata(rows).suite.model_dump()
    suite["methods"] = [record | records.get(record["name"], {}) for record in suite["methods"]]
    suite["metrics"] += [
        suite["metrics"][0] | dict.fromkeys(["name", "plugin", "spec", "identity"], metric)
        for metric in ("auc", "tpr_score", "fpr_score")
    ]
    for attack in suite["attacks"]:
        attack["metrics"] = [metric["name"] for metric in suite["metrics"]]
    return write_synthetic_run(directory, rows, suite=suite)
