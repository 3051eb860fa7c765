"""Writing a blinded test from a run."""

from __future__ import annotations

import io
import json
import uuid
from collections import defaultdict
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
import soundfile

from earmarkbench.audio import Audio
from earmarkbench.errors import InputError
from earmarkbench.store.run import Run

MAX_TRIALS = 1000
KEY_NAME = "key.json"
PAGE_DIRECTORY = "page"
TEMPLATE = Path(__file__).with_name("page.html")


def abx_make(
    run: str | Path, out: str | Path, *, trials: int = 10, seed: int | None = None
) -> Path:
    """Write a blind ABX test: `out`/page/ for listeners, and `out`/key.json, which is secret.

    Args:
        run: A run directory that holds audio.
        out: The output directory. It may not hold a test already.
        trials: The number of trials for each method.
        seed: The seed of the trial order. Default: random.

    Returns:
        The path of the page.
    """
    out = Path(out).expanduser()
    if not 1 <= trials <= MAX_TRIALS:
        raise InputError(f"--trials must be from 1 to {MAX_TRIALS}, got {trials}.")
    if (out / KEY_NAME).exists() or (out / PAGE_DIRECTORY).exists():
        raise InputError(f"{out} holds a test whose answers need its key. Choose another --out.")
    pairs = _load_pairs(Run.open(run))
    rng = np.random.default_rng(seed)
    audio_directory = out / PAGE_DIRECTORY / "audio"
    audio_directory.mkdir(parents=True)
    key: dict[str, dict[str, Any]] = {}
    for method, pairs_by_clip in pairs.items():
        # Balanced, so that always pressing one button scores one half.
        answers, x_is_watermarked = (
            rng.permutation(np.arange(trials) + rng.integers(2)) % 2 for _ in "ax"
        )
        clips = np.resize(rng.permutation(sorted(pairs_by_clip)), trials)
        for clip, answer, is_watermarked in zip(clips, answers, x_is_watermarked, strict=True):
            same, other = pairs_by_clip[clip][::-1] if is_watermarked else pairs_by_clip[clip]
            trial, correct_role = rng.bytes(6).hex(), "AB"[answer]
            for role in "ABX":
                audio = same if role in (correct_role, "X") else other
                _write_dithered_wav(audio_directory / f"{trial}-{role}.wav", audio, rng)
            key[trial] = {"method": method, "clip": str(clip), "answer": correct_role}
    test = uuid.uuid4().hex
    template = jinja2.Environment(autoescape=True).from_string(TEMPLATE.read_text(encoding="utf-8"))
    page = out / PAGE_DIRECTORY / "index.html"
    page.write_text(template.render(test=test, trials=sorted(key)), encoding="utf-8")
    (out / KEY_NAME).write_text(json.dumps({"test": test, "trials": key}, indent=1))
    return page


def _load_pairs(run: Run) -> dict[str, dict[str, tuple[Audio, Audio]]]:
    """Return the original and the watermarked copy, of one rate and length, by method and clip."""
    decoded = {
        (entry.method, entry.clip): Audio(*soundfile.read(io.BytesIO(entry.flac)))
        for entry in run.listening
    }
    pairs: dict[str, dict[str, tuple[Audio, Audio]]] = defaultdict(dict)
    for (method, clip), watermarked in decoded.items():
        if method is not None:
            rate = min(watermarked.rate, decoded[None, clip].rate)
            original, watermarked = decoded[None, clip].resampled(rate), watermarked.resampled(rate)
            length = min(len(original), len(watermarked))
            pairs[method][clip] = original.fitted(length), watermarked.fitted(length)
    if not pairs:
        raise InputError(
            f"{run.directory} holds no watermarked clips with their originals. "
            "Repeat its command with --include-audio."
        )
    return pairs


def _write_dithered_wav(path: Path, audio: Audio, rng: np.random.Generator) -> None:
    # Each file has its own dither, so comparing checksums does not reveal X.
    samples = audio.samples * 32767 + rng.triangular(-1, 0, 1, len(audio))
    soundfile.write(path, samples.round().clip(-32768, 32767).astype(np.int16), audio.rate)
