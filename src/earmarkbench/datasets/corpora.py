"""The known speech corpora: their directory layouts and their archives."""

from __future__ import annotations

import re
from dataclasses import dataclass


@dataclass(frozen=True)
class Corpus:
    """A speech corpus.

    Attributes:
        layout: Matches the end of an utterance's path. The group `id` is the utterance id, and
            `tail` is the part of the path that is equal in every copy.
        suffix: The extension of the audio files as distributed.
        url: The address of the archive.
        size: The size of the archive in bytes.
        sha256: The SHA-256 of the archive.
        is_zip: Whether the archive is a ZIP file, whose members can be read individually. Otherwise
            it is a compressed tar file.
    """

    layout: re.Pattern[str]
    suffix: str
    url: str
    size: int
    sha256: str
    is_zip: bool = False


def _compile_chapter_layout(id_pattern: str) -> re.Pattern[str]:
    return re.compile(rf"/(?P<tail>(?P<reader>\d+)/(?P<chapter>\d+)/(?P<id>{id_pattern})\.\w+)$")


CORPORA = {
    "vctk": Corpus(
        re.compile(
            r"/wav\d\d\w*/(?P<tail>(?P<speaker>p\d{3}|s5)/"
            r"(?P<id>(?P=speaker)_\d{3})(?:_mic[12])?\.\w+)$"
        ),
        ".flac",
        "https://datashare.ed.ac.uk/server/api/core/bitstreams/"
        "535f4286-e54c-4038-838c-a02285e32cb2/content",
        11_747_302_977,
        "f96258be9fdc2cbff6559541aae7ea4f59df3fcaf5cf963aae5ca647357e359c",
        is_zip=True,
    ),
    "librispeech": Corpus(
        _compile_chapter_layout(r"(?P=reader)-(?P=chapter)-\d{4}"),
        ".flac",
        "https://www.openslr.org/resources/12/test-clean.tar.gz",
        346_663_984,
        "39fde525e59672dc6d1551919b1478f724438a95aa55f874b576be21967e6c23",
    ),
    "ljspeech": Corpus(
        re.compile(r"/wavs/(?P<tail>(?P<id>LJ\d{3}-\d{4})\.\w+)$"),
        ".wav",
        "https://data.keithito.com/data/speech/LJSpeech-1.1.tar.bz2",
        2_748_572_632,
        "be1a30453f28eb8dd26af4101ae40cbf2c50413b1bb21936cbcdc6fae3de8aa5",
    ),
    "libritts": Corpus(
        _compile_chapter_layout(r"(?P=reader)_(?P=chapter)_\d{6}_\d{6}"),
        ".wav",
        "https://www.openslr.org/resources/60/test-clean.tar.gz",
        1_230_670_113,
        "234ea5b25859102a87024a4b9b86641f5b5aaaf1197335c95090cde04fe9a4f5",
    ),
}


def match_corpus_layout(posix_path: str) -> tuple[str, re.Match[str]] | None:
    """Return the name of the corpus whose layout matches `posix_path`, and the match."""
    for name, corpus in CORPORA.items():
        if match := corpus.layout.search(posix_path):
            return name, match
    return None
