from collections import Counter

import pytest
from corpus_archives import LAYOUTS, list_corpus_files

from earmarkbench.datasets import find_clips
from earmarkbench.errors import InputError


def list_clip_names(source, **options):
    return [clip.name for clip in find_clips([source], **options)]


def test_each_corpus_under_parent_directory_is_sampled(make):
    root = make(
        *(file for corpus in LAYOUTS for file in list_corpus_files(corpus)),
        "custom/a.wav",
        "custom/b.wav",
    )
    clips = find_clips([root], per_corpus=1)
    assert Counter(clip.corpus for clip in clips) == {**dict.fromkeys(LAYOUTS, 1), root.name: 2}
    all_clips = find_clips([root])
    assert len(all_clips) == 50
    assert all(clip.path.is_file() and "mic2" not in clip.name for clip in all_clips)


@pytest.mark.parametrize("corpus", LAYOUTS)
def test_sample_is_independent_of_corpus_location(make, corpus):
    root = make(*list_corpus_files(corpus, "a/"), *list_corpus_files(corpus, "b/deep/"))
    sample = list_clip_names(root / "a", per_corpus=4)
    assert len(sample) == 4
    leaf_directory = (root / "b/deep" / LAYOUTS[corpus][0]).parent
    for source in (root / "b", leaf_directory.parent, leaf_directory):
        assert list_clip_names(source, per_corpus=4) == sample
    assert set(sample) < set(list_clip_names(root / "a", per_corpus=5))
    assert sample != list_clip_names(root / "a", per_corpus=4, seed=1)


def test_both_vctk_releases_yield_same_utterances(make):
    root = make(
        *list_corpus_files("vctk", "new/"), *(f"old/wav48/p225/p225_{i:03}.wav" for i in range(12))
    )
    expected_names = [
        name.replace("_mic1.flac", ".wav") for name in list_clip_names(root / "new", per_corpus=4)
    ]
    assert list_clip_names(root / "old", per_corpus=4) == expected_names
    with pytest.raises(InputError, match="two copies of a corpus"):
        find_clips([root])


def test_utterance_in_several_formats_is_counted_once(make):
    flac_files = list_corpus_files("librispeech")
    root = make(
        *flac_files,
        *(file.replace(".flac", suffix) for file in flac_files for suffix in (".wav", ".aac")),
    )
    assert [clip.path for clip in find_clips([root])] == [root / file for file in flac_files]


def test_flat_directory_of_corpus_files_is_not_sampled(make):
    root = make("p225_001_mic2.flac", "LJ001-0001.wav", "LJ001-0002.wav", "61-70970-0001.flac")
    assert [clip.corpus for clip in find_clips([root], per_corpus=1)] == [root.name] * 4


def test_vctk_without_mic1_raises_input_error(make):
    with pytest.raises(InputError, match="only VCTK's mic2"):
        find_clips([make(LAYOUTS["vctk"][1].format(1))])


def test_limit_sets_total_and_overrides_smaller_per_corpus(make):
    root = make(*list_corpus_files("vctk"), *list_corpus_files("ljspeech"))
    clips = find_clips([root], per_corpus=2, limit=10)
    assert Counter(clip.corpus for clip in clips) == {"vctk": 5, "ljspeech": 5}
    assert clips == find_clips([root], per_corpus=5)
    assert set(list_clip_names(root, per_corpus=5, limit=3)) < set(
        list_clip_names(root, per_corpus=5)
    )
