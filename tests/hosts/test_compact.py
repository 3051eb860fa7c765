import numpy as np
import pytest
import torch

from earmarkbench.audio import Audio
from earmarkbench.contracts import Prompt, calls
from earmarkbench.errors import InputError
from earmarkbench.hosts import grad_sampler, mel
from earmarkbench.hosts.compact import Compact, vocoder
from earmarkbench.hosts.compact.network import compute_block_means
from earmarkbench.hosts.compact.voices import VOICES
from earmarkbench.registry.loading import load_host, load_metric


@pytest.fixture(scope="module")
def host():
    return load_host("compact")


@pytest.fixture(scope="module")
def clip(speech):
    return speech.resampled(mel.RATE).fitted(192 * mel.HOP)


def generate_speech(host, audio, seed=0, hook=None):
    return host.generate(Prompt(audio), np.random.default_rng(seed), hook)


def test_sampler_recovers_gaussian_from_exact_score():
    def compute_score(state, time):
        signal, noise = grad_sampler.compute_marginal_scales(time)
        return -(state - 1 - signal * 2) / ((signal * 0.5) ** 2 + noise**2)

    mean = torch.ones(1, 80, 200)
    initial_state = mean + grad_sampler.draw_noise_like(mean, np.random.default_rng(0))
    sampled = grad_sampler.run_reverse_diffusion(compute_score, mean, initial_state, 200)
    assert sampled.mean().item() == pytest.approx(3, abs=0.03)
    assert sampled.std().item() == pytest.approx(0.5, abs=0.02)


def test_log_mel_matches_librosa(clip):
    import librosa

    padded = np.pad(clip.samples, 384, mode="reflect")
    frames = np.lib.stride_tricks.sliding_window_view(padded, 1024)[::256]
    magnitude = np.sqrt(np.abs(np.fft.rfft(frames * np.hanning(1025)[:-1])) ** 2 + 1e-9)
    bank = librosa.filters.mel(sr=22050, n_fft=1024, n_mels=80, fmax=8000)
    expected = np.log(np.maximum(bank @ magnitude.T, 1e-5))
    np.testing.assert_allclose(
        mel.compute_log_mel(torch.tensor(clip.samples)[None])[0], expected, atol=0.01
    )


def test_diffusion_improves_stoi_over_conditioning(host, clip):
    stoi = load_metric("stoi")
    conditioning = compute_block_means(mel.compute_log_mel(torch.tensor(clip.samples)[None]))
    without_diffusion = clip.with_samples(
        vocoder.run_griffin_lim(conditioning, np.random.default_rng(0))[0]
    )
    score = calls.score(stoi, generate_speech(host, clip), clip)
    assert score >= 0.85
    assert score > calls.score(stoi, without_diffusion, clip) + 0.03


def test_hook_runs_at_every_step_and_seed_determines_output(host, clip):
    clip, hook_calls = clip.fitted(10_000), []

    def record_step(state, completed_steps):
        hook_calls.append((completed_steps, state.shape[:2]))
        return state

    hooked = generate_speech(host, clip, hook=record_step)
    assert hook_calls == [(completed_steps, (1, 80)) for completed_steps in range(51)]
    assert np.array_equal(hooked.samples, generate_speech(host, clip).samples)
    assert not np.allclose(hooked.samples, generate_speech(host, clip, seed=1).samples, atol=1e-3)


def test_output_is_continuous_in_sampler_state(host, clip):
    clip = clip.fitted(20_000)
    reference = generate_speech(host, clip)
    doubled = generate_speech(
        host, clip, hook=lambda state, completed_steps: state + np.log(2) * (completed_steps == 50)
    )
    np.testing.assert_allclose(doubled.samples, 2 * reference.samples, atol=0.01 * reference.peak)
    perturbed = generate_speech(
        host,
        clip,
        hook=lambda x, completed_steps: x + 0.01 * torch.sin(99 * x) * (completed_steps == 45),
    )
    assert 0 < np.std(perturbed.samples - reference.samples) < 0.03 * reference.rms


@pytest.mark.parametrize("length", [1, 1025])
@pytest.mark.parametrize("level", [0, 0.5])
def test_short_or_constant_prompts_keep_their_length(host, length, level):
    output = generate_speech(host, Audio(np.full(length, level), mel.RATE))
    assert len(output) == length
    assert np.isfinite(output.samples).all()


def test_text_prompt_requires_voice(host):
    assert (tuple(host.prompts), tuple(host.weights)) == (("audio",), ())
    with pytest.raises(InputError, match="compact:voice=john"):
        host.generate(Prompt(text="Hello."), np.random.default_rng(0))
    with_voice = Compact(voice="john")
    assert "text" in with_voice.prompts
    assert "piper-tts" in with_voice.packages
    assert [file.has_known_hash for file in with_voice.weights] == [True, True]


def test_text_synthesis_is_deterministic():
    pytest.importorskip("piper")
    if not all(file.find() for file in VOICES["john"]):
        pytest.skip("Piper's voice john has not been downloaded")
    host = load_host("compact:voice=john")
    first, second = (
        host.generate(Prompt(text="Good morning."), np.random.default_rng(0)) for _ in range(2)
    )
    assert 0.4 < first.seconds < 2
    assert first.rms > 0.01
    assert np.array_equal(first.samples, second.samples)


def test_invalid_options_are_rejected(tmp_path):
    with pytest.raises(InputError, match="temperature"):
        Compact(temperature=0)
    with pytest.raises(InputError, match="earmark train host"):
        Compact(checkpoint=tmp_path)
