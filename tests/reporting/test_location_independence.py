"""Merging and comparing runs whose inputs were in different directories."""

import pytest
from synthetic_runs import make_rows, write_synthetic_run

from earmarkbench.analysis.merging import merge_runs
from earmarkbench.analysis.regression import compare_runs
from earmarkbench.audio_files import read_audio
from earmarkbench.core.hashing import hash_audio
from earmarkbench.core.paths import SHIPPED_CLIPS_DIRECTORY
from earmarkbench.errors import InputError
from earmarkbench.store.run import Example


def write_noise_run(directory, method, noise_directory, content_digest):
    name = f"background_noise:path={noise_directory}"
    run = write_synthetic_run(directory, make_rows([method]).replace({"attack": {"duck": name}}))
    run.metadata.suite.attacks[1].levels[0] = (
        run.metadata.suite.attacks[1].levels[0].model_copy(update={"identity": content_digest})
    )
    return run


def test_attacks_are_matched_by_content_and_not_by_directory_name(tmp_path):
    first = write_noise_run(tmp_path / "first", "strong", "noise", "content-1")
    second = write_noise_run(tmp_path / "second", "weak", "copy", "content-1")
    merged = merge_runs([first, second])
    expected = {"none", "background_noise:path=noise", "overwrite"}
    assert [set(rows["attack"]) for _, rows in merged.rows.groupby("method")] == [expected] * 2
    assert not merged.summary["attack"].str.contains("copy").any()

    repeated = write_noise_run(tmp_path / "repeated", "strong", "copy", "content-1")
    changes = compare_runs(first, repeated, None)
    assert (set(changes["attack"]) >= expected, set(changes["change"])) == (True, {0})

    other = write_noise_run(tmp_path / "other", "weak", "copy", "content-2")
    with pytest.raises(InputError, match="the attacks differ"):
        merge_runs([first, other])


@pytest.mark.parametrize(
    ("fields", "expected_clips"), [({}, ["0.wav"]), ({"duplicates": {}}, ["0.wav", "1.wav"])]
)
def test_merge_copies_no_unrequested_audio_of_a_format_1_run(fields, expected_clips, tmp_path):
    audio = read_audio(min(SHIPPED_CLIPS_DIRECTORY.glob("*.flac")))
    rows = make_rows(["strong"])
    rows.loc[rows["clip"] == "0.wav", "clip_digest"] = hash_audio(audio)
    run = write_synthetic_run(tmp_path, rows, **fields)
    run.examples = [Example(clip, None, "none", audio) for clip in ("0.wav", "1.wav")]
    assert [example.clip for example in merge_runs([run]).examples] == expected_clips
