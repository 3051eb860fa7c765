"""AlignMark's nine losses, each against a library or a worked example."""

import math

import librosa
import numpy as np
import pytest
import torch

from earmarkbench.training.alignmark import losses
from earmarkbench.training.alignmark.loss_networks import Discriminator, SpeakerEncoder
from earmarkbench.training.alignmark.settings import PAPER_WEIGHTS


@pytest.fixture
def noise():
    return 0.1 * torch.randn(2, 1, 16000, generator=torch.Generator().manual_seed(0))


def make_tone(frequency):
    return torch.sin(2 * math.pi * frequency * torch.arange(16000) / 16000)[None, None]


def test_loss_weights_match_paper_section_4_3():
    assert list(PAPER_WEIGHTS.values()) == [0.01, 0.1, 0.5, 0.01, 0.1, 0.1, 0.1, 1, 4]


def test_l1_loss_is_mean_absolute_error():
    assert losses.compute_l1_loss(torch.tensor([[[1.0, -2.0]]]), torch.tensor([[[0.0, 1.0]]])) == 2


def test_mel_loss_matches_librosa(speech):
    def compute_mel_power(samples, size, bands):
        settings = {"n_fft": size, "hop_length": size // 4, "n_mels": bands, "pad_mode": "reflect"}
        return librosa.feature.melspectrogram(y=samples, sr=16000, htk=True, norm=None, **settings)

    original, distances = speech.samples, []
    watermarked = original + 0.3 * np.roll(original, 5)
    for scale in [(256, 32), (1024, 64)]:
        first, second = compute_mel_power(watermarked, *scale), compute_mel_power(original, *scale)
        floor = 1e-4 * second.mean()
        distances.append(np.abs(np.log(first + floor) - np.log(second + floor)).mean())
    actual = losses.compute_mel_loss(
        *(torch.tensor(samples)[None, None] for samples in (watermarked, original))
    )
    assert actual == pytest.approx(np.mean(distances), rel=1e-3)


def test_si_snr_loss_is_scale_invariant():
    assert losses.compute_si_snr_loss(
        3 * (make_tone(100) + 0.1 * make_tone(300)), make_tone(100)
    ) == pytest.approx(-20, abs=0.01)


def test_loudness_loss_of_proportional_watermark_equals_its_level(noise):
    assert losses.compute_loudness_loss(1.1 * noise, noise) == pytest.approx(-20, abs=0.01)


def test_loudness_loss_is_dominated_by_highest_ratio(noise):
    louder_early = noise * torch.where(torch.arange(16000) < 9000, 1.1, 1.001)
    assert losses.compute_loudness_loss(louder_early, noise) == pytest.approx(-20, abs=0.3)


def test_cosine_loss_is_computed_per_frame():
    first, second = torch.tensor([[[1.0, 1], [0, 0]]]), torch.tensor([[[5.0, 0], [0, 2]]])
    assert losses.compute_cosine_loss(first, second) == pytest.approx(0.5)


def test_vad_labels_and_loss_match_worked_example():
    steps = torch.tensor([1, 0.1, 0.01, 0]).repeat_interleave(320)[None, None]
    labels = losses.compute_voice_activity(steps)
    assert labels.tolist() == [[1, 1, 0, 0]]
    three_to_one = torch.full((1, 4), math.log(3))
    assert losses.compute_vad_loss(three_to_one, labels) == pytest.approx(
        -math.log(3 / 4 * 1 / 4) / 2
    )


def test_decoding_loss_classifies_hexadecimal_digits():
    message = torch.tensor([[1, 0, 0, 0, 0, 1, 0, 0, 1, 1, 1, 1, 0, 0, 0, 0]])
    logits = torch.zeros(1, 4, 16)
    logits[0, 0, 1] = logits[0, 1, 2] = logits[0, 2, 15] = math.log(15)  # a probability of a half
    assert losses.compute_decoding_loss(logits, message) == pytest.approx(
        (3 * math.log(2) + math.log(16)) / 4
    )


def test_speaker_loss_matches_resemblyzer_computation(speech):
    torch.manual_seed(0)
    encoder = SpeakerEncoder().requires_grad_(False)
    for weight in encoder.parameters():
        weight.normal_(0, 0.1)
    original = speech.samples[:16000]
    watermarked = 3 * original[::-1].copy()

    def compute_embedding(samples):
        samples = samples * 10 ** (-30 / 20) / np.sqrt(np.mean(original**2))
        mel = librosa.feature.melspectrogram(
            y=samples, sr=16000, n_fft=400, hop_length=160, n_mels=40
        )
        outputs, _ = encoder.layers["lstm"](torch.tensor(mel.T).float())
        vector = encoder.layers["linear"](outputs[-1]).relu()
        return vector / vector.norm()

    expected = 1 - compute_embedding(watermarked) @ compute_embedding(original)
    assert expected > 1e-3
    actual = encoder.compute_loss(
        *(torch.tensor(samples)[None, None] for samples in (watermarked, original))
    )
    assert actual == pytest.approx(expected.item(), rel=0.01)


def test_each_hinge_loss_has_gradient_only_for_its_network(noise):
    discriminator, watermarked = Discriminator((256,), 4), (2 * noise).requires_grad_()
    generator_loss = discriminator.compute_generator_loss(watermarked)
    generator_loss.backward()
    assert watermarked.grad.any()
    assert all(weight.grad is None for weight in discriminator.parameters())

    watermarked.grad, last = None, discriminator.scales[0][-1]
    discriminator.compute_discriminator_loss(watermarked, noise.flip(-1)).backward()
    assert watermarked.grad is None
    assert last.weight.grad.any()

    last.weight.data.zero_()
    for logit, generator_loss, discriminator_loss in [(0.25, 0.75, 2), (3, 0, 4)]:
        last.bias.data.fill_(logit)
        assert discriminator.compute_generator_loss(watermarked).item() == pytest.approx(
            generator_loss
        )
        assert discriminator.compute_discriminator_loss(watermarked, noise).item() == pytest.approx(
            discriminator_loss
        )
