"""The commands that process audio."""

import json
from pathlib import Path
from typing import Annotated

import typer

from earmarkbench.cli import options

app = typer.Typer()


@app.command("run")
def run_suite(
    suite: Annotated[str, typer.Argument(help="A built-in suite's name, or a YAML file.")],
    out: options.Out,
    audio: options.Audio = None,
    methods: options.Methods = None,
    attacks: options.Attacks = None,
    metrics: options.Metrics = None,
    host: options.Host = None,
    prompts: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Texts for the host, one per line.")
    ] = None,
    bit_depth: options.BitDepth = None,
    match_quality: options.MatchQuality = None,
    limit: options.Limit = None,
    seed: options.Seed = 0,
    jobs: options.Jobs = None,
    device: options.Device = "auto",
    timeout: Annotated[
        float | None,
        typer.Option(
            metavar="SECONDS",
            help="Time limit of a plugin call. Default: 120, plus 20 per second of audio.",
        ),
    ] = None,
    scheduler: Annotated[
        str | None,
        typer.Option(metavar="ADDRESS", help="Run on this Dask scheduler, or on slurm:jobs=N."),
    ] = None,
    until_ci: Annotated[
        float | None,
        typer.Option(metavar="WIDTH", help="Stop each cell once its interval is this narrow."),
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Only count the work, and estimate its time.")
    ] = False,
    skip_unavailable: options.SkipUnavailable = False,
    ignore_preflight: Annotated[
        bool,
        typer.Option("--ignore-preflight", help="Run an official model that fails its check."),
    ] = False,
    overwrite: options.Overwrite = False,
    include_audio: options.IncludeAudio = False,
) -> None:
    """Sweep methods against attacks. Repeating the command resumes it."""
    arguments = dict(locals())
    from earmarkbench import api

    frame = api.run(**arguments)
    if dry_run:
        from earmarkbench.reporting.dry_run import print_dry_run
        from earmarkbench.reporting.terminal import create_plain_console

        print_dry_run(frame, create_plain_console())
    else:
        _print_results(out)


@app.command("score")
def score_files(
    original: Annotated[Path, typer.Option(metavar="DIR", help="The original files.")],
    marked: Annotated[Path, typer.Option(metavar="DIR", help="Watermarked files, by name.")],
    out: options.Out,
    metrics: options.Metrics = None,
    jobs: options.Jobs = None,
    device: options.Device = "auto",
    skip_unavailable: options.SkipUnavailable = False,
    overwrite: options.Overwrite = False,
    include_audio: options.IncludeAudio = False,
) -> None:
    """Score watermarked files against their originals: PESQ, STOI, SI-SNR, CAD and NISQA."""
    arguments = dict(locals())
    from earmarkbench import api

    api.score(**arguments)
    _print_results(out)


@app.command("attack")
def attack_file(
    spec: Annotated[str, typer.Argument(help="name, name:key=value, or a+b for a chain.")],
    source: Annotated[Path, typer.Argument(metavar="IN", help="An audio file.")],
    out: Annotated[Path, typer.Argument(metavar="OUT", help="A WAV (float) or FLAC file.")],
    seed: options.Seed = 0,
    device: options.Device = "auto",
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace an OUT that earmark did not write.")
    ] = False,
) -> None:
    """Attack one file, and print the parameters that were drawn."""
    from earmarkbench import api
    from earmarkbench.isolation.protocol import to_json_value

    _, params = api.attack(spec, source, out, seed=seed, device=device, overwrite=overwrite)
    print(json.dumps(params, default=to_json_value))


@app.command("cache")
def manage_cache(
    clear: Annotated[
        bool, typer.Option("--clear", help="Delete cached results and audio.")
    ] = False,
) -> None:
    """Show the location and size of the cache, or clear it."""
    from earmarkbench.core.paths import get_cache_directory
    from earmarkbench.sweep import cache

    if clear:
        cache.clear_cache()
    audio_mb = cache.measure_section_bytes("audio") / 1e6
    print(get_cache_directory())
    print(f"results: {cache.measure_section_bytes('results') / 1e6:.0f} MB")
    print(f"audio: {audio_mb:.0f} MB of at most {cache.get_max_audio_cache_bytes() / 1e6:.0f} MB")


def _print_results(directory: Path) -> None:
    from earmarkbench.reporting.terminal import print_run
    from earmarkbench.store.run import Run

    print_run(Run.open(directory))
