import math

import numpy as np
import pytest
import torch

from earmarkbench.errors import InputError
from earmarkbench.training.alignmark import attacks
from earmarkbench.training.alignmark.attacks import TrainingExample

SAMPLES = 6400


@pytest.fixture
def example():
    watermarked, original = torch.randn(
        2, 1, 1, SAMPLES, generator=torch.Generator().manual_seed(0)
    )
    return TrainingExample(watermarked.requires_grad_(), original, torch.ones(1, SAMPLES // 320))


@pytest.mark.parametrize("name", ["replace", "mask"])
def test_edited_frames_are_labelled_unvoiced(name, example):
    attacked = attacks.DIFFERENTIABLE_ATTACKS[name](example, np.random.default_rng(0))
    edited = (attacked.labels == 0).repeat_interleave(320, 1)[None]
    assert 0 < edited.float().mean() <= 0.4
    assert torch.equal(attacked.watermarked[~edited], example.watermarked[~edited])
    assert torch.equal(attacked.watermarked[edited], example.original[edited] * (name == "replace"))


def test_shuffle_permutes_labels_with_frames(example):
    example = example._replace(labels=example.watermarked[0, :, ::320])
    attacked = attacks.shuffle_segments(example, np.random.default_rng(0))
    assert not torch.equal(attacked.labels, example.labels)
    assert torch.equal(attacked.labels, attacked.watermarked[0, :, ::320])
    assert torch.equal(attacked.watermarked.sort().values, example.watermarked.sort().values)


@pytest.mark.parametrize("seed", [2, 4])
def test_pitch_shift_changes_frequency_and_preserves_length(seed, example):
    tone = torch.sin(2 * math.pi * 2000 * torch.arange(25600) / 16000)[None, None]
    attacked = attacks.shift_pitch(
        example._replace(watermarked=tone), np.random.default_rng(seed)
    ).watermarked
    expected = 2000 * 2 ** (np.random.default_rng(seed).uniform(-1, 1) / 12)
    assert attacked.shape == tone.shape
    assert torch.fft.rfft(attacked).abs().argmax() / 1.6 == pytest.approx(expected, abs=6)


def test_plugin_attack_has_exact_output_and_gain_gradient(example):
    attacked = attacks.make_plugin_attack("gain:factor=0.5", "cpu")(
        example, np.random.default_rng(0)
    ).watermarked
    torch.testing.assert_close(attacked, 0.5 * example.watermarked)
    (gradient,) = torch.autograd.grad(attacked.square().sum(), example.watermarked)
    torch.testing.assert_close(
        gradient[..., 512:-512], 0.5 * example.watermarked[..., 512:-512], atol=1e-3, rtol=0
    )


@pytest.mark.parametrize("name", attacks.DIFFERENTIABLE_ATTACKS)
def test_gradient_is_finite_and_nonzero(name, example):
    attacks.DIFFERENTIABLE_ATTACKS[name](
        example, np.random.default_rng(0)
    ).watermarked.square().sum().backward()
    assert example.watermarked.grad.isfinite().all()
    assert example.watermarked.grad.any()


def test_timeline_changing_attack_is_rejected():
    with pytest.raises(InputError, match="timeline"):
        attacks.make_plugin_attack("crop", "cpu")
