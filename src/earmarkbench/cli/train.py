"""`earmark train`: trains the compact host, Smark and AlignMark."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option

app = typer.Typer(
    help="Train a model. Repeat a command to resume it.",
    no_args_is_help=True,
    rich_markup_mode=None,
)

Out = Annotated[
    Path, Option(metavar="DIR", help="Output directory for the model, log and training state.")
]
AUDIO_OPTION = Option(
    metavar="PATH", help="Training speech: a directory, manifest or corpus. Repeatable."
)
Steps = Annotated[int, Option(metavar="N", help="Total number of optimiser steps.")]
Batch = Annotated[int, Option(metavar="N", help="Batch size in clips.")]
LearningRate = Annotated[
    float, Option(metavar="X", help="Adam's learning rate; decays to 0 over the last 40% of steps.")
]
SaveEvery = Annotated[int, Option(metavar="N", help="Steps between checkpoints.")]
Seed = Annotated[int, Option(metavar="N", help="Seed for the initial weights and all batches.")]
Device = Annotated[str, Option(metavar="D", help="Device: auto, cpu, cuda or cuda:N.")]


@app.command("smark")
def train_smark(
    out: Out,
    audio: Annotated[list[str] | None, AUDIO_OPTION] = None,
    prompts: Annotated[
        Path | None, Option(metavar="FILE", help="Text prompts for the host, one per line.")
    ] = None,
    host: Annotated[str, Option(metavar="NAME", help="Host spec, with options.")] = "compact",
    capacity: Annotated[int, Option(metavar="BITS", help="Message length.")] = 100,
    band: Annotated[str, Option(metavar="B", help="LL, LH, HL, HH, or full for no DWT.")] = "LL",
    step: Annotated[
        int | None, Option(metavar="N", help="Embed after this step. Default: 45 of 50.")
    ] = None,
    attack: Annotated[
        list[str] | None,
        Option(metavar="A", help="Training attack, or none. Repeatable. Default: the paper's."),
    ] = None,
    joint: Annotated[
        bool, Option("--joint", help="Train the compact host too, as the paper trains its hosts.")
    ] = False,
    embedder_weight: Annotated[
        float,
        Option(metavar="X", help="Weight of the distortion loss; the extraction loss has 10."),
    ] = 2,
    generations: Annotated[
        int, Option(metavar="N", help="Distinct prompts. With the compact host, fewer is faster.")
    ] = 10_000,
    steps: Steps = 20_000,
    batch: Batch = 4,
    learning_rate: LearningRate = 1e-4,
    save_every: SaveEvery = 100,
    seed: Seed = 0,
    device: Device = "auto",
) -> None:
    """Train Smark's embedder and extractor inside a host."""
    from earmarkbench.attacks.chain import SMARK_ATTACKS
    from earmarkbench.core.devices import resolve_device
    from earmarkbench.datasets.prompts import read_prompts
    from earmarkbench.registry.spec import merge_options
    from earmarkbench.training import loop, speech
    from earmarkbench.training.smark import SmarkRecipe, SmarkSettings

    schedule = loop.Schedule(steps, batch, learning_rate, seed)
    settings = SmarkSettings(
        host, capacity, band, step, attack or SMARK_ATTACKS, generations, embedder_weight, joint
    )
    dataset = speech.SpeechDataset(audio) if audio else None
    texts = [str(clip.text) for clip in read_prompts(prompts)] if prompts else []
    recipe = SmarkRecipe(settings, dataset, texts, seed, resolve_device(device))
    loop.train_model(recipe, schedule, out, save_every)
    host_spec = merge_options(host, {"checkpoint": str(out)}) if joint else host
    print(f"Use it with: --host {host_spec} --methods smark:checkpoint={out}")


@app.command("alignmark")
def train_alignmark(
    out: Out,
    audio: Annotated[list[str], AUDIO_OPTION],
    compact: Annotated[
        bool, Option("--compact", help="Train the small model over Mimi, not the full one.")
    ] = False,
    quantiser: Annotated[
        bool | None, Option(help="Quantise the latent. Default: only the full model does.")
    ] = None,
    offset: Annotated[
        bool, Option(help="Add the adapter's output to the latent, instead of replacing it.")
    ] = True,
    mean_pooling: Annotated[
        bool, Option(help="Average the frame logits, instead of summing them.")
    ] = True,
    temporal_mask: Annotated[bool, Option(help="Weight frames by voice activity.")] = True,
    spectral_mask: Annotated[
        bool, Option(help="Blend the codec's audio with the original.")
    ] = True,
    pyramid: Annotated[
        bool, Option(help="Decode from every pyramid scale, not only the last.")
    ] = True,
    attack: Annotated[
        list[str] | None, Option(metavar="A", help="Training attack. Repeatable.")
    ] = None,
    weight: Annotated[
        list[str] | None,
        Option(metavar="LOSS=X", help="Override the paper's weight of a loss. Repeatable."),
    ] = None,
    views: Annotated[int, Option(metavar="N", help="Attacked copies of each clip.")] = 1,
    excerpts: Annotated[
        int, Option(metavar="N", help="Distinct excerpts of 1.6 s. Fewer is faster.")
    ] = 1_000_000,
    bfloat16: Annotated[
        bool, Option("--bfloat16", help="Mixed precision, which is faster on recent hardware.")
    ] = False,
    steps: Steps = 200_000,
    batch: Batch = 16,
    learning_rate: LearningRate = 5e-5,
    save_every: SaveEvery = 100,
    seed: Seed = 0,
    device: Device = "auto",
) -> None:
    """Train AlignMark over a frozen codec."""
    from earmarkbench.baselines.alignmark.config import FULL_FILE, AlignMarkConfig
    from earmarkbench.core.devices import resolve_device
    from earmarkbench.training import loop, speech
    from earmarkbench.training.alignmark.recipe import AlignMarkRecipe
    from earmarkbench.training.alignmark.settings import AlignMarkSettings

    schedule = loop.Schedule(steps, batch, learning_rate, seed)
    quantised = not compact if quantiser is None else quantiser
    config = AlignMarkConfig(
        compact, quantised, offset, mean_pooling, temporal_mask, spectral_mask, pyramid
    )
    settings = AlignMarkSettings(config, attack or (), weight or (), views, excerpts, bfloat16)
    recipe = AlignMarkRecipe(settings, speech.SpeechDataset(audio), seed, resolve_device(device))
    loop.train_model(recipe, schedule, out, save_every)
    name, model = ("alignmark_compact", out) if compact else ("alignmark", out / FULL_FILE)
    print(f"Use it with: --methods {name}:checkpoint={model}")


@app.command("host")
def train_host(
    out: Out,
    audio: Annotated[list[str], AUDIO_OPTION],
    steps: Steps = 800,
    batch: Batch = 8,
    learning_rate: LearningRate = 3e-3,
    save_every: SaveEvery = 100,
    seed: Seed = 0,
    device: Device = "auto",
) -> None:
    """Train the compact host."""
    from earmarkbench.core.devices import resolve_device
    from earmarkbench.training import loop, speech
    from earmarkbench.training.host import HostRecipe

    schedule = loop.Schedule(steps, batch, learning_rate, seed)
    recipe = HostRecipe(speech.SpeechDataset(audio), seed, resolve_device(device))
    loop.train_model(recipe, schedule, out, save_every)
    print(f"Use it with: --host compact:checkpoint={out}")
