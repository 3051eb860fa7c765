import hashlib
import shutil

import numpy as np
import pytest
import soundfile
from attack_measures import (
    RATE,
    apply_attack,
    convert_to_decibels,
    get_residual,
    load_attack_or_skip,
    make_tone,
    measure_pitch,
    run_attack,
)

from earmarkbench.attacks.recordings import find_recordings
from earmarkbench.errors import InputError

BACKGROUND_ATTACKS = ["background_noise", "music_mix"]


def write_tone(path, frequency):
    """Write one second at 44.1 kHz, and return the identifier that `params` records for it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, make_tone(frequency, rate=44100).samples, 44100, format="WAV")
    return f"sha256:{hashlib.sha256(path.read_bytes()).hexdigest()[:16]}"


@pytest.mark.parametrize("name", BACKGROUND_ATTACKS)
def test_recordings_are_drawn_resampled_and_looped(name, tmp_path, speech):
    frequencies = {
        write_tone(tmp_path / "low.wav", 300): 300,
        write_tone(tmp_path / "high.WAV", 900): 900,
    }
    spec = f"{name}:path={tmp_path}"
    assert {path.name for path in load_attack_or_skip(spec).files} == {"low.wav", "high.WAV"}
    drawn_sources = set()
    for seed in range(6):
        output, params = run_attack(spec, speech, seed)
        background = get_residual(output, speech)
        tail = background.with_samples(background.samples[-RATE:])
        assert measure_pitch(tail) == pytest.approx(frequencies[params["source"]], abs=1)
        assert convert_to_decibels(tail.rms / background.rms) == pytest.approx(0, abs=0.1)
        drawn_sources.add(params["source"])
    assert drawn_sources == set(frequencies)


@pytest.mark.parametrize("name", BACKGROUND_ATTACKS)
def test_result_is_independent_of_directory_and_file_names(name, tmp_path, speech):
    original, renamed = tmp_path / "original", tmp_path / "renamed"
    (renamed / "nested").mkdir(parents=True)
    new_names = {"a.wav": "z.wav", "b.wav": "nested/y.wav", "c.wav": "b.wav"}
    for index, (file_name, new_name) in enumerate(new_names.items(), start=1):
        write_tone(original / file_name, 300 * index)
        shutil.copy(original / file_name, renamed / new_name)
    for seed in range(4):
        expected, expected_params = run_attack(f"{name}:path={original}", speech, seed)
        output, params = run_attack(f"{name}:path={renamed}", speech, seed)
        assert np.array_equal(output.samples, expected.samples)
        assert params == expected_params


def test_skipped_entries_are_reported_once(tmp_path, caplog):
    write_tone(tmp_path / "street.wav", 300)
    write_tone(tmp_path / ".trash" / "old.wav", 400)
    (tmp_path / "._street.wav").write_text("metadata")
    (tmp_path / "notes.txt").write_text("not audio")
    for _ in range(2):
        assert find_recordings(tmp_path) == [tmp_path / "street.wav"]
    (message,) = caplog.messages
    assert message.endswith(": ._street.wav, .trash, notes.txt.")


def test_linked_directories_are_followed_without_cycles(tmp_path, caplog):
    root = tmp_path / "noise"
    write_tone(root / "street.wav", 300)
    write_tone(tmp_path / "corpus" / "cafe.wav", 400)
    (root / "linked").symlink_to(tmp_path / "corpus")
    (root / "cycle").symlink_to(root)
    assert find_recordings(root) == [root / "linked" / "cafe.wav", root / "street.wav"]
    assert caplog.messages[0].endswith(": cycle.")


def test_missing_corrupt_and_silent_recordings_are_rejected(tmp_path, speech):
    with pytest.raises(InputError, match="no audio file"):
        load_attack_or_skip(f"music_mix:path={tmp_path}")
    (tmp_path / "broken.wav").write_text("not audio")
    with pytest.raises(InputError, match=r"broken\.wav"):
        load_attack_or_skip(f"music_mix:path={tmp_path}")
    soundfile.write(tmp_path / "silent.wav", np.zeros(RATE), RATE)
    with pytest.raises(InputError, match="silent"):
        apply_attack(f"music_mix:path={tmp_path / 'silent.wav'}", speech)
