"""Small archives in the layouts of the known corpora."""

import dataclasses
import hashlib
import io
import tarfile
import zipfile

from earmarkbench.datasets.corpora import CORPORA

LAYOUTS = {
    "vctk": [
        "wav48_silence_trimmed/p225/p225_{:03}_mic1.flac",
        "wav48_silence_trimmed/p225/p225_{:03}_mic2.flac",
        "txt/p225/p225_{:03}.txt",
    ],
    "librispeech": ["LibriSpeech/test-clean/61/70970/61-70970-{:04}.flac"],
    "ljspeech": ["LJSpeech-1.1/wavs/LJ001-{:04}.wav", "LJSpeech-1.1/metadata.csv"],
    "libritts": ["LibriTTS/test-clean/121/127105/121_127105_000004_{:06}.wav"],
}


def list_corpus_files(corpus, prefix=""):
    return sorted({prefix + layout.format(i) for layout in LAYOUTS[corpus] for i in range(12)})


def build_archive(name, members):
    """Return an archive of `members`, a mapping from path to bytes, in the corpus's format."""
    buffer = io.BytesIO()
    if CORPORA[name].is_zip:
        with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
            for path, content in members.items():
                archive.writestr(path, content)
    else:
        compression = "bz2" if name == "ljspeech" else "gz"
        with tarfile.open(fileobj=buffer, mode=f"w:{compression}") as archive:
            for path, content in members.items():
                member = tarfile.TarInfo(path)
                member.size = len(content)
                archive.addfile(member, io.BytesIO(content))
    return buffer.getvalue()


def serve_corpus(server, name, archive):
    """Serve `archive`, and return the corpus with its address, size and hash replaced."""
    return dataclasses.replace(
        CORPORA[name],
        url=server.add_file(f"/{name}", archive),
        size=len(archive),
        sha256=hashlib.sha256(archive).hexdigest(),
    )
