"""The script that another interpreter runs to serve plugins."""

import importlib.util
import os
import sys
from pathlib import Path

if __name__ == "__main__":
    # Duplicate the pipes first, so that a plugin's own input and output cannot corrupt them.
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)

    # Expose only this package to the interpreter, not the libraries that are installed beside it.
    script_directory = Path(__file__).resolve().parent
    sys.path[:] = [entry for entry in sys.path if Path(entry) != script_directory]
    spec = importlib.util.spec_from_file_location(
        "earmarkbench", script_directory.parent / "__init__.py"
    )
    assert spec is not None
    assert spec.loader is not None
    sys.modules["earmarkbench"] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules["earmarkbench"])

    from earmarkbench.isolation.server import serve_requests

    serve_requests(requests, replies)
