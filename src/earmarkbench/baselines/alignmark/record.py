"""Reads the training record of a full-size checkpoint without importing torch."""

from __future__ import annotations

import json
import pickletools
import zipfile
from itertools import pairwise
from pathlib import Path
from typing import Any

RECORD_KEY = "earmarkbench_record"


def read_full_record(path: Path) -> dict[str, Any]:
    """Return the record that `earmark train alignmark` stored in `path`, or {} if there is none.

    A plugin's declarations are read before torch is imported. The record is the JSON string after
    `RECORD_KEY` in the archive's pickle, which is disassembled and never executed. A damaged file
    also gives {}; loading the network then reports it.
    """
    try:
        with zipfile.ZipFile(path) as archive:
            (pickle_name,) = (name for name in archive.namelist() if name.endswith("/data.pkl"))
            operations = pickletools.genops(archive.read(pickle_name))
        strings = (argument for _, argument, _ in operations if isinstance(argument, str))
        text = next((value for key, value in pairwise(strings) if key == RECORD_KEY), "{}")
        record: dict[str, Any] = json.loads(text)
    except (zipfile.BadZipFile, ValueError):
        return {}
    return record
