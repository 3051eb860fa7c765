"""The commands that go beyond a sweep: breaking points, masks and listening tests."""

from pathlib import Path
from typing import Annotated

import typer

from earmarkbench.cli import options

app = typer.Typer()
abx = typer.Typer(help="Make and score a blind listening test.", no_args_is_help=True)
app.add_typer(abx, name="abx")


@app.command("break")
def find_breaking_points(
    suite: Annotated[str, typer.Argument(help="The suite whose attacks are searched.")],
    out: options.Out,
    audio: options.Audio = None,
    methods: options.Methods = None,
    attacks: options.Attacks = None,
    metrics: Annotated[
        list[str] | None,
        typer.Option(metavar="A,B", help="Quality is the first that applies. Default: pesq,nisqa."),
    ] = None,
    tpr: Annotated[float, typer.Option(metavar="RATE", help="A lower TPR is a break.")] = 0.5,
    host: options.Host = None,
    bit_depth: options.BitDepth = None,
    match_quality: options.MatchQuality = None,
    limit: options.Limit = None,
    seed: options.Seed = 0,
    jobs: options.Jobs = None,
    device: options.Device = "auto",
    skip_unavailable: options.SkipUnavailable = False,
    overwrite: options.Overwrite = False,
) -> None:
    """Find each attack's mildest setting that breaks a watermark, and the remaining quality."""
    arguments = dict(locals())
    from earmarkbench.studies.breaking.command import breaking_points

    breaking_points(**arguments)


@app.command("masks")
def plot_masks(
    method: Annotated[str, typer.Argument(help="alignmark or alignmark_compact, with options.")],
    out: options.Out,
    audio: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Its first 10 s are plotted. Default: a shipped clip."),
    ] = None,
    seed: options.Seed = 0,
) -> None:
    """Plot AlignMark's intermediate audio and spectral masks."""
    from earmarkbench.studies.masks import masks

    print(*masks(method, out, audio=audio, seed=seed), sep="\n")


@abx.command("make")
def make_abx_test(
    run: Annotated[Path, typer.Argument(help="A run directory.")],
    out: options.Out,
    trials: Annotated[int, typer.Option(metavar="N", help="Trials for each method.")] = 10,
    seed: Annotated[
        int | None,
        typer.Option(metavar="N", min=0, help="Seed for the trial order. Default: random."),
    ] = None,
) -> None:
    """Write a static, blinded, randomised ABX test page."""
    from earmarkbench.studies.abx.page import abx_make

    page = abx_make(run, out, trials=trials, seed=seed)
    print(f"Give listeners the directory {page.parent}, and keep {out / 'key.json'} from them.")


@abx.command("score")
def score_abx_test(
    test: Annotated[Path, typer.Argument(help="The directory that abx make wrote.")],
    answers: Annotated[list[Path], typer.Argument(help="Answer files, or directories of them.")],
) -> None:
    """Score the listeners' answers. 0.5 is chance: the watermark was not heard."""
    from earmarkbench.studies.abx.scoring import abx_score

    print(abx_score(test, *answers).to_string(index=False, float_format="%.2f", na_rep="-"))
    print(f"Written to {test / 'abx.csv'}")
