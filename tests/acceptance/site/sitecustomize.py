"""Redirects the pins of earmarkbench to a loopback server, in each process that a test starts.

The product has no setting that replaces a pin, so this module patches the pins when they are
imported. It is on PYTHONPATH only for the acceptance tests' subprocesses, and reads the JSON file
that ACCEPTANCE_CONFIG names.
"""

import dataclasses
import json
import os
import sys
from importlib.machinery import PathFinder
from pathlib import Path

CONFIG = json.loads(Path(os.environ["ACCEPTANCE_CONFIG"]).read_text())


def patch_weight_pins(module):
    initialize = module.WeightPin.__init__

    def initialize_with_overrides(pin, *arguments, **keywords):
        initialize(pin, *arguments, **keywords)
        vars(pin).update(CONFIG["weights"].get(f"{pin.folder}/{pin.name}", {}))

    module.WeightPin.__init__ = initialize_with_overrides
    module.HUB_URL = CONFIG.get("hub_url", module.HUB_URL)


def patch_corpora(module):
    for name, overrides in CONFIG["corpora"].items():
        module.CORPORA[name] = dataclasses.replace(module.CORPORA[name], **overrides)


PATCHES = {
    "earmarkbench.weights.pins": patch_weight_pins,
    "earmarkbench.datasets.corpora": patch_corpora,
}


class PatchingFinder:
    @staticmethod
    def find_spec(name, path=None, target=None):
        if name not in PATCHES:
            return None
        spec = PathFinder.find_spec(name, path)
        execute_module = spec.loader.exec_module

        def execute_and_patch(module):
            execute_module(module)
            PATCHES[name](module)

        spec.loader.exec_module = execute_and_patch
        return spec


def reject_other_hosts(event, arguments):
    if event == "socket.getaddrinfo":
        host = arguments[0]
    elif event == "socket.connect" and isinstance(arguments[1], tuple):
        host = arguments[1][0]
    else:
        return
    if host not in CONFIG["allowed_hosts"]:
        raise SystemExit(f"Unexpected network access to {host}.")


sys.meta_path.insert(0, PatchingFinder)
sys.addaudithook(reject_other_hosts)
