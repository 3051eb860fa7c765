import os
import subprocess
import sys
from collections import Counter

import pytest

from earmarkbench.core.paths import SHIPPED_CLIPS_DIRECTORY
from earmarkbench.datasets import Clip, discover_clips, find_clips, pair_clips, scan
from earmarkbench.datasets.prompts import read_prompts
from earmarkbench.errors import InputError


def find_clip_names(*sources, **options):
    return [clip.name for clip in find_clips(sources, **options)]


def test_default_source_is_shipped_clips():
    clips = find_clips([])
    assert [clip.path for clip in clips] == sorted(SHIPPED_CLIPS_DIRECTORY.glob("*.flac"))
    assert {clip.corpus for clip in clips} == {"shipped"}


def test_directory_scan_selects_only_audio_files(make):
    audio = ["B.WAV", "a/x.flac", "b/x.flac", "c.Mp3", "d.ogg", "e.m4a", "f.wav/g.wav", "語 é.opus"]
    other_files = [
        "._B.WAV",
        "B.txt",
        ".git/y.wav",
        "__MACOSX/y.wav",
        "out/run.json",
        "out/a/y.wav",
    ]
    root = make(*audio, *other_files)
    assert find_clips([root]) == [Clip(name, root.name, root / name) for name in audio]


def test_symlinks_are_followed_once_and_not_to_ancestors(make):
    root = make("audio/real/a.wav", "elsewhere/b.wav", "neighbour/c.wav")
    links = {"alias": "real", "far": "../elsewhere", "real/loop": "..", "up": "..", "me": "me"}
    for link, target in {**links, "gone.wav": "nothing.wav"}.items():
        (root / "audio" / link).symlink_to(target)
    assert find_clip_names(root / "audio") == ["far/b.wav", "gone.wav", "real/a.wav"]


def test_non_utf8_file_name_is_escaped(make):
    (clip,) = find_clips([make(os.fsdecode(b"caf\xe9.wav"))], limit=1)
    assert clip.name == r"caf\xe9.wav"
    assert clip.path.exists()


def test_working_directory_and_single_file_give_same_clip(make, monkeypatch):
    root = make("talks/a.wav", "talks/b.wav") / "talks"
    monkeypatch.chdir(root)
    assert (
        find_clips(["a.wav"]) == find_clips(["."])[:1] == [Clip("a.wav", "talks", root / "a.wav")]
    )


def test_only_colliding_sources_get_name_prefix(make):
    root = make("x/test/a.wav", "y/test/a.wav", "z/b.wav")
    expected = ["b.wav", "x/test/a.wav", "y/test/a.wav"]
    assert find_clip_names(root / "x/test", root / "y/test", root / "z") == expected
    assert find_clip_names(f"{root}/z, {root}/y/test/a.wav,{root}/x/test") == expected


def test_file_in_several_sources_is_listed_once(make):
    root = make("a/b.wav")
    assert find_clip_names(root, root / "a", root / "a/b.wav", root) == ["a/b.wav"]


def test_existing_path_has_priority_over_list_and_corpus_name(make, monkeypatch):
    monkeypatch.chdir(make("vctk/a.wav", "x,y/b.wav"))
    assert find_clip_names("vctk", "x,y") == ["a.wav", "b.wav"]


def test_limit_sample_is_seeded_nested_and_balanced(make):
    sizes = {"big": 30, "mid": 20, "tiny": 2}
    root = make(*(f"{name}/{name}{i}.wav" for name, size in sizes.items() for i in range(size)))
    sources = [root / name for name in sizes]
    assert (
        len(find_clip_names(*sources, per_corpus=1))
        == len(find_clip_names(*sources, limit=99))
        == 52
    )
    corpus_counts = Counter(clip.corpus for clip in find_clips(sources, limit=12))
    assert corpus_counts == {"big": 5, "mid": 5, "tiny": 2}
    assert set(find_clip_names(*sources, limit=7)) < set(
        find_clip_names(*reversed(sources), limit=8)
    )
    assert find_clip_names(*sources, limit=7) != find_clip_names(*sources, limit=7, seed=1)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (".", r"No audio in .*found 2 \.txt \(no audio extension\), 1 \.zip"),
        ("c.zip", "neither audio .* nor a manifest"),
        ("librispeach", "Did you mean librispeech"),
        ("vctk,no/such", "no file or directory 'no/such'"),
        ("", "source is empty"),
    ],
)
def test_source_without_audio_reports_cause(make, monkeypatch, source, message):
    monkeypatch.chdir(make("a.txt", "b.txt", "c.zip"))
    monkeypatch.setattr("earmarkbench.datasets.sources.fetch_corpus", pytest.fail)
    with pytest.raises(InputError, match=message):
        find_clips([source])


@pytest.mark.parametrize("option", ["limit", "per_corpus"])
def test_non_positive_counts_are_rejected(option):
    with pytest.raises(InputError, match=f"{option} must be at least 1"):
        find_clips([], **{option: 0})


def test_import_loads_no_heavy_library():
    code = "import sys, earmarkbench.datasets; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"torch", "pandas", "av", "soundfile"}.intersection(loaded)


def test_files_pair_by_relative_path_without_extension(make):
    root = make(
        "o/s/a.1.flac", "m/s/a.1.WAV", "o/\xe9.wav", "m/e\u0301.wav", "o/b.wav", "m/s/b.wav"
    )
    clips, unpaired = pair_clips(root / "o", root / "m")
    assert clips == [
        Clip("s/a.1", "o", root / "o/s/a.1.flac", root / "m/s/a.1.WAV"),
        Clip("\xe9", "o", root / "o/\xe9.wav", root / "m/e\u0301.wav"),
    ]
    assert unpaired == ["marked/s/b.wav (no original)", "original/b.wav (no watermarked file)"]


def test_two_single_files_pair_regardless_of_name(make):
    root = make("a.wav", "b.mp3")
    expected = Clip("a", root.name, root / "a.wav", root / "b.mp3")
    assert pair_clips(root / "a.wav", root / "b.mp3") == ([expected], [])


@pytest.mark.parametrize(
    ("marked", "message"),
    [
        (["m/a.wav", "m/a.mp3"], "differ only in extension"),
        (["m/a_marked.wav"], "names are like 'a_marked' and 'a'"),
        ([], "no file or directory"),
    ],
)
def test_ambiguous_or_empty_pairing_is_rejected(make, marked, message):
    root = make("o/a.wav", *marked)
    with pytest.raises(InputError, match=message):
        pair_clips(root / "o", root / "m")


def test_reference_clips_are_found_and_paired(shared_data):
    speech = shared_data / "speech"
    assert [clip.corpus for clip in find_clips([speech / "original"], per_corpus=1)] == [
        "original"
    ] * 18
    clips, unpaired = pair_clips(speech / "original", speech / "timbre")
    assert (len(clips), unpaired) == (18, [])


def test_every_directory_entry_is_a_clip_or_reported(make):
    root = make("a.wav", "v.mkv", "w.MOV", "notes.txt", ".b.wav", ".git/c.wav", "out/run.json")
    (root / "empty.wav").touch()
    (root / "loop").symlink_to(".")
    os.mkfifo(root / "fifo.wav")
    selection = discover_clips([root])
    assert [clip.name for clip in selection.clips] == ["a.wav", "v.mkv", "w.MOV"]
    assert selection.ignored_files == [
        ".b.wav (hidden or system entry)",
        ".git/ (hidden or system entry)",
        "empty.wav (empty file)",
        "fifo.wav (not a regular file)",
        "loop/ (symlink to a parent or to a directory that is already listed)",
        "notes.txt (no audio extension)",
        "out/ (run directory)",
    ]


def test_ignored_files_beyond_listing_limit_are_counted(make, monkeypatch):
    monkeypatch.setattr(scan, "MAX_LISTED_FILES_PER_REASON", 1)
    assert discover_clips([make("a.wav", "a.txt", "b.txt", "c.txt")]).ignored_files == [
        "a.txt (no audio extension)",
        "2 more files (no audio extension)",
    ]


def test_pairing_reports_ignored_files_and_retains_empty_outputs(make):
    root = make("o/a.wav", "o/b.wav", "m/a.wav", "m/log.txt")
    (root / "m/b.wav").touch()
    clips, unpaired = pair_clips(root / "o", root / "m")
    assert [clip.name for clip in clips] == ["a", "b"]
    assert unpaired == ["marked/log.txt (no audio extension)"]


def test_selection_is_independent_of_location_and_spelling(make, monkeypatch):
    parents = ("first", "second/x", "second/y/z")
    root = make(*(f"{p}/{name}/{i}.wav" for p in parents for name in "ab" for i in range(9)))
    (root / "link").symlink_to("first/a")
    monkeypatch.setenv("HOME", str(root))
    monkeypatch.chdir(root / "first/b")
    selections = [
        [(clip.name, clip.corpus) for clip in find_clips(sources, limit=5)]
        for sources in (
            [root / "first/a", root / "first/b"],
            [root / "second/x/a", root / "second/y/z/b"],
            ["~/link", "."],
            ["../b/../a/", "../b"],
        )
    ]
    assert all(selection == selections[0] for selection in selections)
    assert all(name.startswith(f"{corpus}/") for name, corpus in selections[0])


def test_known_corpora_give_speaker_ids(make):
    root = make("wav48/p225/p225_001.wav", "61/70970/61-70970-0028.flac", "wavs/LJ001-0001.wav")
    assert [clip.speaker for clip in find_clips([root])] == ["61", "ljspeech", "p225"]


def test_limit_beyond_machine_integers_selects_all_clips(make):
    assert find_clip_names(make("a.wav", "b.wav"), limit=10**23) == ["a.wav", "b.wav"]


def test_directory_of_empty_files_is_rejected(tmp_path):
    for index in range(2000):
        (tmp_path / f"{index}.wav").touch()
    with pytest.raises(InputError, match=r"found 2000 \.wav \(empty file\)"):
        find_clips([tmp_path])


def test_file_count_and_depth_are_limited(make, monkeypatch):
    root = make("deep/" * 102 + "a.wav", "wide/a.wav", "wide/b.wav", "wide/c.wav")
    with pytest.raises(InputError, match="more than 100 levels"):
        find_clips([root])
    monkeypatch.setattr(scan, "MAX_FILE_COUNT", 2)
    with pytest.raises(InputError, match="more than 2 files"):
        find_clips([root / "wide"])


@pytest.mark.parametrize("name", ["fifo.wav", "fifo.csv"])
def test_fifo_is_rejected_without_being_opened(tmp_path, name):
    os.mkfifo(fifo := tmp_path / name)
    for read_source in (find_clips, read_prompts, lambda path: pair_clips(path, path)):
        with pytest.raises(InputError, match="not a regular file"):
            read_source(fifo)


def test_symlink_loop_as_source_is_rejected(tmp_path):
    (tmp_path / "loop").symlink_to("loop")
    with pytest.raises(InputError, match="no file or directory"):
        find_clips([tmp_path / "loop"])


def test_prompts_saved_on_windows_are_normalized(tmp_path):
    (tmp_path / "p.txt").write_bytes("\ufeffOne  two.\r\n\r\n\ufeffThree.\xa0\r\n".encode())
    assert [clip.text for clip in read_prompts(tmp_path / "p.txt")] == ["One two.", "Three."]
