"""Checking whether a run's plugins and corpora are ready, and preparing them for offline use."""

from __future__ import annotations

import shlex
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from earmarkbench.core.devices import resolve_device
from earmarkbench.datasets.sources import list_named_corpora
from earmarkbench.errors import InputError, format_error
from earmarkbench.registry import catalog
from earmarkbench.registry.catalog import Kind
from earmarkbench.registry.plugin_info import describe_plugin
from earmarkbench.studies.diagnoses import Diagnosis, diagnose_corpus, diagnose_plugins
from earmarkbench.sweep.options import Sources, Specs, parse_spec_list
from earmarkbench.sweep.plan import plan_suite
from earmarkbench.sweep.suite_file import Suite, load_suite

COLUMNS = ["kind", "name", "ready", "problem", "command", "download_bytes", "device", "versions"]
OPTION_NAMES = {
    "host": "--host",
    "method": "--methods",
    "attack": "--attacks",
    "metric": "--metrics",
    "corpus": "--audio",
}


def diagnose(
    suite: str | Path | None = None,
    *,
    audio: Sources = None,
    methods: Specs = None,
    attacks: Specs = None,
    metrics: Specs = None,
    host: str | None = None,
    limit: int | None = None,
    seed: int = 0,
    device: str = "auto",
    download: bool = False,
) -> pd.DataFrame:
    """Check that the packages, environments, weights and corpora of a run are on this machine.

    Args:
        suite: A built-in suite's name or a YAML file. Without one, only what the other arguments
            name is checked, or every installed plugin if they name nothing.
        audio: The audio sources of the run. Those that name a corpus are checked.
        methods: Method specs that replace the suite's.
        attacks: Attack specs that replace the suite's.
        metrics: Metric specs that replace the suite's.
        host: The spec of a speech generator.
        limit: The run's maximum clip count. With `seed`, it determines a corpus's sample.
        seed: The run's seed.
        device: The run's device: "auto", "cpu", "cuda", "cuda:N" or "mps".
        download: Whether to download weights and corpora and build environments first.

    Returns:
        One row per host, method, attack, metric and corpus, with the columns `kind`, `name`,
        `ready`, `problem`, `command` (the shell command that makes it ready), `download_bytes`
        (missing if a size is unknown), `device` and `versions`. `attrs["download_bytes"]` is the
        total of the known sizes, in which a shared file counts once.

    Raises:
        InputError: A name or an option is invalid.
    """
    if limit is not None and limit < 1:
        raise InputError(f"--limit must be >= 1, got {limit}.")
    device = resolve_device(device)
    sources = [audio] if isinstance(audio, str | Path) else list(audio or [])
    corpus_names = list(dict.fromkeys(list_named_corpora(sources)))
    specs: dict[Kind, list[str] | None] = {
        "host": [host] if host else None,
        "method": parse_spec_list(methods),
        "attack": parse_spec_list(attacks),
        "metric": parse_spec_list(metrics),
    }
    named_specs = [(kind, spec) for kind in specs for spec in specs[kind] or ()]

    settings = Suite.model_validate({"name": "doctor"}) if suite is None else load_suite(suite)
    if suite is not None:
        plan = plan_suite(settings, specs["method"], specs["attack"], specs["metric"], host)
        members = list(plan.list_members())
    else:
        members = [(kind, spec, [describe_plugin(kind, spec)]) for kind, spec in named_specs]
    if members or sources:
        diagnoses = [diagnose_plugins(*member, device, download) for member in members]
    else:
        diagnoses = [
            _diagnose_installed_plugin(kind, name, device, download)
            for kind in catalog.KINDS
            for name in catalog.list_names(kind)
        ]
    clip_count = limit or settings.clips_per_corpus
    diagnoses += [diagnose_corpus(name, seed, clip_count, download) for name in corpus_names]

    def format_download_command(diagnosis: Diagnosis) -> str:
        # Scenario names are defined by their suite, so its command repeats the whole selection.
        selection = [*named_specs, *(("corpus", name) for name in corpus_names)]
        words = ["earmark", "doctor", *([] if suite is None else [str(suite)])]
        for kind, spec in [(diagnosis.kind, diagnosis.name)] if suite is None else selection:
            words += [OPTION_NAMES[kind], spec]
        for option, value in (("--limit", limit), ("--seed", seed)):
            words += [option, str(value)] if value else []
        return shlex.join([*words, "--download"])

    return _build_frame(diagnoses, [format_download_command(entry) for entry in diagnoses])


def _diagnose_installed_plugin(kind: Kind, name: str, device: str, download: bool) -> Diagnosis:
    try:
        plugin = describe_plugin(kind, name, quick=True)
    except Exception as error:  # a broken third-party package must not hide the other plugins
        return Diagnosis(kind, name, [format_error(error)])
    return diagnose_plugins(kind, name, [plugin], device, download)


def _build_frame(diagnoses: Sequence[Diagnosis], download_commands: Sequence[str]) -> pd.DataFrame:
    rows, sizes_by_source = [], {}
    for diagnosis, download_command in zip(diagnoses, download_commands, strict=True):
        commands = diagnosis.setup_commands + [download_command] * diagnosis.requires_download
        sizes = list(diagnosis.download_sizes.values())
        sizes_by_source.update(diagnosis.download_sizes)
        rows.append(
            {
                "kind": diagnosis.kind,
                "name": diagnosis.name,
                "ready": not diagnosis.problems,
                "problem": "\n".join(dict.fromkeys(diagnosis.problems)),
                "command": " && ".join(dict.fromkeys(commands)),
                "download_bytes": None if None in sizes else sum(filter(None, sizes)),
                "device": diagnosis.device,
                "versions": ", ".join(map(" ".join, diagnosis.versions.items())),
            }
        )
    frame = pd.DataFrame(rows, columns=COLUMNS).astype({"ready": bool, "download_bytes": "Int64"})
    frame.attrs["download_bytes"] = sum(filter(None, sizes_by_source.values()))
    return frame
