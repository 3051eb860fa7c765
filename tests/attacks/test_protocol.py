from dataclasses import dataclass

import numpy as np
import pytest
from attack_conformance import assert_attack_conforms

from earmarkbench import Audio, InputError, load_attack
from earmarkbench.contracts import calls


@dataclass
class OffsetAttackerStub:
    original: Audio

    def mark(self, audio, rng, method=None):
        return audio.with_samples(audio.samples + rng.uniform(0.01, 0.02))


def measure_remaining_watermark(spec, speech, seed=0):
    watermarked = speech.with_samples(speech.samples + 0.1)
    rng = np.random.default_rng(seed)
    attacked, params = calls.apply_attack(
        load_attack(spec), watermarked, rng, OffsetAttackerStub(speech)
    )
    return attacked.samples - speech.samples, params


@pytest.mark.parametrize("spec", ["overwrite", "collusion", "splice", "copy_mark", "splice+duck"])
def test_protocol_attack_is_seeded_and_requires_attacker(spec, speech):
    first, repeated, other_seed = (
        measure_remaining_watermark(spec, speech, seed)[0] for seed in (0, 0, 1)
    )
    assert np.array_equal(first, repeated)
    assert not np.array_equal(first, other_seed)
    assert np.isfinite(
        measure_remaining_watermark(spec, speech.fitted(1600).with_samples(np.zeros(1600)))[0]
    ).all()
    with pytest.raises(InputError, match="sweep"):
        calls.apply_attack(load_attack(spec), speech, np.random.default_rng(0))


def test_collusion_averages_watermarks(speech):
    watermark, _ = measure_remaining_watermark("collusion:copies=5", speech)
    assert (0.1 + 4 * 0.01) / 5 < watermark.mean() < (0.1 + 4 * 0.02) / 5


def test_splice_removes_one_contiguous_watermark_segment(speech):
    watermark, params = measure_remaining_watermark("splice:fraction=0.3", speech)
    (unwatermarked_indices,) = np.nonzero(watermark < 0.05)
    assert np.all(np.diff(unwatermarked_indices) == 1)
    assert len(unwatermarked_indices) / len(speech) == pytest.approx(0.3, abs=0.005)
    assert unwatermarked_indices[0] / len(speech) == pytest.approx(params["start"], abs=0.005)


def test_copy_mark_adds_watermark_to_other_speech(speech):
    for seed in range(24):
        difference, _ = measure_remaining_watermark("copy_mark", speech, seed)
        forged = difference + speech.samples
        assert forged.mean() == pytest.approx(0.1, abs=0.005)
        assert abs(np.corrcoef(forged, speech.samples)[0, 1]) < 0.1


def test_block_replacement_preserves_periodic_signal_but_not_noise(speech):
    attack = load_attack("block_replacement:neighbours=2")
    assert_attack_conforms(attack, speech)

    def measure_relative_error(samples):
        audio = Audio(samples, 16000)
        reconstructed, _ = calls.apply_attack(attack, audio, np.random.default_rng(0))
        return np.std(reconstructed.samples - samples) / np.std(samples)

    assert measure_relative_error(np.sin(np.arange(32000) * 0.2)) < 0.1
    assert measure_relative_error(np.random.default_rng(0).normal(size=32000)) > 0.7
