"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Option

Out = Annotated[Path, Option(metavar="DIR", help="The output directory.", show_default=False)]
Audio = Annotated[
    list[str] | None,
    Option(
        metavar="PATH",
        help="A directory, a file, a CSV manifest, or vctk, librispeech, ljspeech or libritts. "
        "May be repeated. Default: the shipped clips.",
    ),
]
Methods = Annotated[
    list[str] | None,
    Option(metavar="A,B", help="Replaces the suite's: name:option=value, or file.py:Class."),
]
Attacks = Annotated[
    list[str] | None, Option(metavar="A,B", help="Replaces the suite's. a+b is a chain.")
]
Metrics = Annotated[list[str] | None, Option(metavar="A,B", help="Replaces the default metrics.")]
Host = Annotated[
    str | None,
    Option(metavar="NAME", help="Watermark this generator's speech instead of recordings."),
]
BitDepth = Annotated[
    str | None,
    Option(
        metavar="BITS",
        help="16, 24 or float, after embedding and each attack. Default: the suite's.",
    ),
]
MatchQuality = Annotated[
    str | None,
    Option(
        metavar="METRIC=X,Y", help="Calibrate each method's strength to this mean, as in pesq=4.0."
    ),
]
Limit = Annotated[int | None, Option(metavar="N", help="Draw at most this many clips, by seed.")]
Seed = Annotated[int, Option(metavar="N", help="The seed of all random draws.")]
Jobs = Annotated[
    int | None, Option(metavar="N", help="Worker processes. Default: what cores and memory allow.")
]
Device = Annotated[
    str, Option(metavar="D", help="Where networks run: auto, cpu, cuda, cuda:N or mps.")
]
SkipUnavailable = Annotated[
    bool, Option("--skip-unavailable", help="Omit plugins that lack a package or weights.")
]
Overwrite = Annotated[
    bool, Option("--overwrite", help="Replace results in --out that this run would not reproduce.")
]
IncludeAudio = Annotated[
    bool,
    Option("--include-audio", help="Store excerpts of your clips, for the report and ABX tests."),
]
