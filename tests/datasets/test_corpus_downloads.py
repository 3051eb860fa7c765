import io
import random
import tarfile
import zipfile
from collections import Counter

import pytest
from corpus_archives import LAYOUTS, build_archive, list_corpus_files, serve_corpus
from loopback_server import start_server

from earmarkbench.datasets import corpus_downloads, find_clips
from earmarkbench.datasets.corpora import CORPORA
from earmarkbench.datasets.corpus_downloads import (
    fetch_corpus,
    get_corpus_download_size,
    is_corpus_cached,
)
from earmarkbench.errors import UnavailableError
from earmarkbench.weights import transfer

MEMBER_BYTES = 20_000


def make_members(name):
    return {path: random.Random(path).randbytes(MEMBER_BYTES) for path in list_corpus_files(name)}


@pytest.fixture
def server(tmp_path, monkeypatch):
    """A server with all four corpora, which replaces their real addresses."""
    monkeypatch.setenv("EARMARK_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(transfer, "RETRY_DELAYS_SECONDS", (0,))
    with start_server() as running_server:
        for name in LAYOUTS:
            archive = build_archive(name, make_members(name))
            monkeypatch.setitem(CORPORA, name, serve_corpus(running_server, name, archive))
        yield running_server


def read_clips(source, **options):
    return {clip.name: clip.path.read_bytes() for clip in find_clips([source], **options)}


def test_named_corpora_are_downloaded_once(server):
    sources = ["VCTK,LibriSpeech, ljspeech", "libritts"]
    clips = find_clips(sources, per_corpus=3)
    assert Counter(clip.corpus for clip in clips) == dict.fromkeys(LAYOUTS, 3)
    server.requests.clear()
    assert find_clips(sources, per_corpus=3) == clips
    assert not server.requests


@pytest.mark.parametrize("supports_ranges", [True, False])
def test_downloaded_sample_equals_sample_of_full_copy(tmp_path, server, supports_ranges):
    server.supports_ranges = supports_ranges
    zipfile.ZipFile(io.BytesIO(server.files["/vctk"])).extractall(tmp_path / "full")
    for options in ({"per_corpus": 3}, {"per_corpus": 3, "seed": 1}, {"limit": 2, "seed": 2}):
        assert read_clips("vctk", **options) == read_clips(tmp_path / "full", **options)


def test_sample_downloads_only_its_members(server, capsys):
    expected_size = get_corpus_download_size("vctk", seed=0, clip_count=3)
    assert 3 * MEMBER_BYTES < expected_size < 3.1 * MEMBER_BYTES
    server.sent_byte_count = 0
    directory = fetch_corpus("vctk", seed=0, clip_count=3)
    assert expected_size < server.sent_byte_count < 3.5 * MEMBER_BYTES
    assert "Downloading 3 clips of vctk (60." in capsys.readouterr().err
    # The sample that version 0.1.0 draws from a full copy.
    assert sorted(path.name for path in directory.rglob("*.flac")) == [
        "p225_000_mic1.flac",
        "p225_003_mic1.flac",
        "p225_005_mic1.flac",
    ]
    assert is_corpus_cached("vctk", seed=0, clip_count=2)
    assert not is_corpus_cached("vctk", seed=0, clip_count=4)

    server.sent_byte_count = 0
    fetch_corpus("vctk", seed=0, clip_count=4)
    assert MEMBER_BYTES < server.sent_byte_count < 1.5 * MEMBER_BYTES


def test_zip64_archive_is_sampled(server, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(zipfile, "ZIP64_LIMIT", 1000)
        archive = build_archive("vctk", make_members("vctk"))
    assert b"PK\x06\x06" in archive[-200:]
    monkeypatch.setitem(CORPORA, "vctk", serve_corpus(server, "vctk", archive))
    server.faults = [("truncate", 10)] * 12
    directory = fetch_corpus("vctk", seed=0, clip_count=12)
    assert {
        path.relative_to(directory).as_posix(): path.read_bytes()
        for path in directory.rglob("*.flac")
    } == {path: content for path, content in make_members("vctk").items() if "mic1" in path}


def test_member_with_wrong_crc_is_not_kept(tmp_path, server):
    archive = server.files["/vctk"]
    corrupt_path = LAYOUTS["vctk"][0].format(5)
    original_bytes = make_members("vctk")[corrupt_path][100:116]
    server.files["/vctk"] = archive.replace(original_bytes, bytes(16))
    with pytest.raises(UnavailableError, match="CRC-32"):
        fetch_corpus("vctk", seed=0, clip_count=12)
    assert not list(tmp_path.rglob("p225_005*"))
    assert not is_corpus_cached("vctk", seed=0, clip_count=12)
    server.files["/vctk"] = archive
    assert len(find_clips(["vctk"])) == 12


def test_large_sample_downloads_archive_in_one_request(server, monkeypatch):
    monkeypatch.setattr(corpus_downloads, "MAX_SAMPLE_CLIP_COUNT", 5)
    fetch_corpus("vctk", seed=0, clip_count=6)
    assert [request.range_header for request in server.requests] == ["bytes=0-0", None]


def test_failed_download_gives_manual_fix_and_resumes(server):
    server.faults = [("truncate", 50_000), ("status", 503)]
    with pytest.raises(UnavailableError, match=r"ljspeech cannot be downloaded.*503.*manually"):
        find_clips(["ljspeech"])
    assert len(find_clips(["ljspeech"])) == 12
    assert server.sent_byte_count == CORPORA["ljspeech"].size


@pytest.mark.parametrize(("end", "expected_message"), [(None, "SHA-256"), (1, "bytes, expected")])
def test_archive_that_differs_from_pin_is_rejected(server, end, expected_message):
    server.files["/libritts"] = server.files["/libritts"][:end:-1]
    with pytest.raises(UnavailableError, match=expected_message):
        find_clips(["libritts"])
    assert not is_corpus_cached("libritts", seed=0, clip_count=1)


def test_interrupted_extraction_is_repeated_without_download(tmp_path, server, monkeypatch):
    def interrupt_copy(source, destination):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr("shutil.copyfileobj", interrupt_copy)
        with pytest.raises(KeyboardInterrupt):
            find_clips(["ljspeech"])
    unrelated_file = tmp_path / "cache" / "corpora" / "LJSpeech-1.1.tar.bz2"
    unrelated_file.write_text("a user's file")
    assert [len(content) for content in read_clips("ljspeech").values()] == [MEMBER_BYTES] * 12
    assert server.sent_byte_count == CORPORA["ljspeech"].size
    assert unrelated_file.exists()
    assert not list(tmp_path.rglob("*.archive"))


@pytest.mark.parametrize("name", ["vctk", "ljspeech"])
@pytest.mark.parametrize("is_absolute", [True, False])
def test_member_outside_root_is_rejected(tmp_path, server, monkeypatch, name, is_absolute):
    prefix = tmp_path / "outside" if is_absolute else "../../../outside"
    archive = build_archive(name, {f"{prefix}/{LAYOUTS[name][0].format(1)}": b"audio"})
    monkeypatch.setitem(CORPORA, name, serve_corpus(server, name, archive))
    with pytest.raises(UnavailableError, match="outside the archive's root"):
        find_clips([name])
    assert not (tmp_path / "outside").exists()


def test_links_in_archive_are_not_created(tmp_path, server, monkeypatch):
    (tmp_path / "outside").mkdir()
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        link = tarfile.TarInfo("wavs")
        link.type, link.linkname = tarfile.SYMTYPE, str(tmp_path / "outside")
        archive.addfile(link)
        member = tarfile.TarInfo("wavs/LJ001-0001.wav")
        member.size = 5
        archive.addfile(member, io.BytesIO(b"audio"))
    monkeypatch.setitem(CORPORA, "ljspeech", serve_corpus(server, "ljspeech", buffer.getvalue()))
    assert len(find_clips(["ljspeech"])) == 1
    assert not list((tmp_path / "outside").iterdir())
