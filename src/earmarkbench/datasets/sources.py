"""Resolution of `--audio` sources into the clips of a run."""

from __future__ import annotations

import functools
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from earmarkbench.core.paths import SHIPPED_CLIPS_DIRECTORY
from earmarkbench.datasets.clip import (
    Clip,
    escape_file_name,
    expand_path,
    find_unique_suffixes,
    get_directory_name,
)
from earmarkbench.datasets.corpora import CORPORA, match_corpus_layout
from earmarkbench.datasets.corpus_downloads import fetch_corpus, is_corpus_cached
from earmarkbench.datasets.manifest import MANIFEST_SUFFIXES, read_manifest
from earmarkbench.datasets.scan import (
    format_ignored_files,
    get_rejection_reason,
    has_audio_suffix,
    scan_directory,
)
from earmarkbench.datasets.selection import sample_round_robin, shuffle_by_hash
from earmarkbench.errors import InputError, make_unknown_name_error


@dataclass(frozen=True)
class ClipSelection:
    """The result of `discover_clips`."""

    clips: list[Clip]
    """Sorted by name."""
    ignored_files: list[str]
    """Directory entries that are not read as audio, each as `relative/name (reason)`."""


class _Utterance(NamedTuple):
    name: str
    path: str
    speaker: str


@dataclass
class _ScanState:
    utterances: dict[str, dict[str, _Utterance]] = field(default_factory=dict)
    """The files of known corpora, by corpus name and utterance ID."""
    ignored: list[tuple[str, str]] = field(default_factory=list)
    """Pairs of relative name and reason."""


def find_clips(
    sources: Sequence[str | Path], *, seed: int = 0, per_corpus: int = 200, limit: int | None = None
) -> list[Clip]:
    """Return the clips that `discover_clips` selects with the same arguments, sorted by name."""
    return discover_clips(sources, seed=seed, per_corpus=per_corpus, limit=limit).clips


def discover_clips(
    sources: Sequence[str | Path], *, seed: int = 0, per_corpus: int = 200, limit: int | None = None
) -> ClipSelection:
    """Select clips from files, directories, manifests and known corpora, without decoding them.

    Args:
        sources: Paths or corpus names. A string may join several with commas. An empty sequence
            selects the shipped clips.
        seed: The seed for sampling.
        per_corpus: The number of clips sampled from each known corpus. Other sources give all
            their clips.
        limit: The total number of clips, spread evenly over the corpora. It overrides a smaller
            `per_corpus`.

    Returns:
        The clips, and the directory entries that are not read as audio.

    Raises:
        InputError: A source is missing, malformed, over a limit or without audio.
    """
    for option, count in (("per_corpus", per_corpus), ("limit", limit)):
        if count is not None and count < 1:
            raise InputError(f"{option} must be at least 1, got {count}.")
    # Every source is validated before any download starts.
    locations = _resolve_sources(sources) or [SHIPPED_CLIPS_DIRECTORY]
    paths = [
        fetch_corpus(location, seed=seed, clip_count=limit or per_corpus)
        if isinstance(location, str)
        else location
        for location in locations
    ]

    state = _ScanState()
    listed = _merge_sources({path: _list_clips(path, state) for path in dict.fromkeys(paths)})
    if duplicates := _find_duplicate_names(listed):
        raise InputError(f"Two clips are both named {min(duplicates)}. Rename one of them.")
    clips = {clip.name: clip for clip in listed}
    for corpus, utterances in state.utterances.items():
        for utterance_id in shuffle_by_hash(utterances, seed)[: max(per_corpus, limit or 0)]:
            name, path, speaker = utterances[utterance_id]
            if name in clips:
                raise InputError(f"Two clips are both named {name}. Rename one of them.")
            clips[utterance_id] = Clip(name, corpus, Path(path), speaker=speaker)
    selected = list(clips.values()) if limit is None else sample_round_robin(clips, limit, seed)
    return ClipSelection(
        sorted(selected, key=lambda clip: clip.name), format_ignored_files(state.ignored)
    )


def list_named_corpora(sources: Sequence[str | Path]) -> list[str]:
    """Return the corpus names among `sources`."""
    return [location for location in _resolve_sources(sources) if isinstance(location, str)]


def list_missing_corpora(
    sources: Sequence[str | Path], *, seed: int = 0, per_corpus: int = 200, limit: int | None = None
) -> list[str]:
    """Return the corpora that `discover_clips` would download with the same arguments."""
    return [
        name
        for name in list_named_corpora(sources)
        if not is_corpus_cached(name, seed=seed, clip_count=limit or per_corpus)
    ]


def _resolve_sources(sources: Sequence[str | Path]) -> list[Path | str]:
    """Return the existing paths as `Path` values, and the corpus names as strings."""
    if isinstance(sources, str | Path):
        sources = [sources]
    return [location for source in sources for location in _resolve_source(source)]


def _resolve_source(source: str | Path) -> Iterator[Path | str]:
    text = os.fspath(source)
    if not text.strip():
        raise InputError("An audio source is empty. Pass a directory, file, manifest or corpus.")
    if os.path.exists(path := expand_path(text)):  # noqa: PTH110 (never raises)
        yield path
    elif text.lower() in CORPORA:
        yield text.lower()
    elif isinstance(source, str) and "," in text.strip(", "):
        for part in filter(str.strip, text.split(",")):
            yield from _resolve_source(part.strip())
    else:
        hint = f" {make_unknown_name_error('corpus', text, CORPORA)}" if text.isalnum() else ""
        raise InputError(f"There is no file or directory '{escape_file_name(text)}'.{hint}")


def _list_clips(source: Path, state: _ScanState) -> list[Clip]:
    """Return the clips of one source. Files of known corpora go to `state` instead."""
    if source.is_dir():
        return _list_directory_clips(source, state)
    if source.suffix.lower() in MANIFEST_SUFFIXES:
        return read_manifest(source)
    if not has_audio_suffix(source.name):
        raise InputError(
            f"{source} is neither audio (such as .wav, .flac, .mp3 or .mkv) nor a manifest "
            f"({', '.join(MANIFEST_SUFFIXES)}). Unpack an archive; save a spreadsheet as CSV."
        )
    if reason := get_rejection_reason(source):
        raise InputError(f"Cannot read {source}: {reason}.")
    return [Clip(escape_file_name(source.name), get_directory_name(source.parent), source)]


def _list_directory_clips(directory: Path, state: _ScanState) -> list[Clip]:
    root = directory.resolve()
    corpus = "shipped" if root == SHIPPED_CLIPS_DIRECTORY.resolve() else get_directory_name(root)
    listing = scan_directory(directory)
    if root != SHIPPED_CLIPS_DIRECTORY.resolve():
        state.ignored += listing.ignored.items()
    clips, mic2_count, posix_root = [], 0, root.as_posix()
    for relative in listing.audio_files:
        if not (layout := match_corpus_layout(f"{posix_root}/{relative}")):
            clips.append(Clip(escape_file_name(relative), corpus, directory / relative))
            continue
        name, match = layout
        if "_mic2." in match["tail"]:
            mic2_count += 1
            state.ignored.append((relative, "VCTK's second microphone"))
            continue
        groups = match.groupdict()
        # A layout without a speaker group is a single-speaker corpus.
        speaker = groups.get("speaker") or groups.get("reader") or name
        utterance = _Utterance(escape_file_name(f"{name}/{match['tail']}"), match.string, speaker)
        utterances = state.utterances.setdefault(name, {})
        if (previous := utterances.get(match["id"])) and previous != utterance:
            utterance, duplicate = _order_copies(previous, utterance, CORPORA[name].suffix)
            state.ignored.append((duplicate.name, "converted copy of a corpus file"))
        utterances[match["id"]] = utterance
    if mic2_count == len(listing.audio_files):
        raise InputError(
            f"{directory} holds only VCTK's mic2 recordings, and clips are sampled from mic1. "
            "To use them, list them in a manifest."
        )
    return clips


def _order_copies(
    first: _Utterance, second: _Utterance, suffix: str
) -> tuple[_Utterance, _Utterance]:
    """Order two files of one utterance so that the one with the corpus's `suffix` is first."""
    if not Path(first.path).parent.samefile(Path(second.path).parent):
        raise InputError(
            f"The same utterance is in two copies of a corpus: {first.path} and {second.path}. "
            "Pass the directory of one copy."
        )
    return (second, first) if second.path.endswith(suffix) else (first, second)


def _merge_sources(clips_by_source: dict[Path, list[Clip]]) -> list[Clip]:
    """List each file once, and prefix clip names with their source where names collide."""
    if len(clips_by_source) == 1:
        return next(iter(clips_by_source.values()))
    resolve_directory = functools.cache(os.path.realpath)
    distinct: dict[object, tuple[Path, Clip]] = {}
    for source, clips in clips_by_source.items():
        for clip in clips:
            directory, file_name = os.path.split(str(clip.marked or clip.path))
            key = resolve_directory(directory), file_name, clip.marked is None, clip.message
            distinct.setdefault(key, (source, clip))
    duplicates = _find_duplicate_names([clip for _, clip in distinct.values()])
    roots = {
        source: (source.parent if has_audio_suffix(source.name) else source).resolve().as_posix()
        for source in {source for source, clip in distinct.values() if clip.name in duplicates}
    }
    prefixes = find_unique_suffixes(roots.values())
    return [
        replace(clip, name=f"{escape_file_name(prefixes[roots[source]])}/{clip.name}")
        if source in roots
        else clip
        for source, clip in distinct.values()
    ]


def _find_duplicate_names(clips: list[Clip]) -> set[str]:
    return {name for name, count in Counter(clip.name for clip in clips).items() if count > 1}
