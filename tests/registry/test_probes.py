import random

import numpy as np
import pytest
from sweeping import write_plugin

import earmarkbench
from earmarkbench import Attack, Detection, Method, Metric, ProtocolAttack
from earmarkbench.core.hashing import hash_audio
from earmarkbench.errors import ContractError
from earmarkbench.registry.probes import probe_plugin


class Offsets(Method):
    rate = 16000
    amplitude = 0.02
    decision_level = 0.0

    def embed(self, audio, message):
        offsets = self.amplitude * np.resize(2 * message - 1, len(audio))
        return audio.with_samples(audio.samples + offsets)

    def detect(self, audio):
        return Detection(self.get_means(audio) > self.decision_level)

    def get_means(self, audio):
        return np.array([audio.samples[index::16].mean() for index in range(16)])


def make_plugin(base, **attributes):
    return type(base.__name__, (base,), attributes)()


def test_digest_is_repeatable_and_depends_on_embedder_and_detector():
    digest = probe_plugin(Offsets(), 16000)
    assert probe_plugin(Offsets(), 16000) == digest
    assert probe_plugin(make_plugin(Offsets, amplitude=0.0201), 16000) != digest
    # Both detectors decode clean watermarked audio identically.
    assert probe_plugin(make_plugin(Offsets, decision_level=0.01), 16000) != digest


def test_detect_only_method_is_probed_on_extra_clips(speech):
    def make_detector(min_mean):
        def detect(self, audio):
            means = self.get_means(audio)
            return Detection(means > 0 if abs(means).min() > min_mean else None)

        return make_plugin(Offsets, embed=Method.embed, detect=detect)

    clips = [Offsets().embed(speech, np.arange(16) % 2)]
    digests = {probe_plugin(make_detector(value), None, clips) for value in (0.003, 0.01)}
    assert len(digests) == 2


def test_min_seconds_is_respected():
    durations = []

    class Long(Offsets):
        min_seconds = 4.5

        def embed(self, audio, message):
            durations.append(audio.seconds)
            return super().embed(audio, message)

    probe_plugin(Long(), 22050)
    assert min(durations) >= 4.5


def test_ordinary_exception_enters_digest_and_machine_error_propagates():
    def make_failing(error):
        def detect(self, audio):
            raise error

        return make_plugin(Offsets, detect=detect)

    assert probe_plugin(make_failing(KeyError()), None) != probe_plugin(Offsets(), None)
    with pytest.raises(MemoryError):
        probe_plugin(make_failing(MemoryError()), None)


class StoresMessages(Offsets):
    def __init__(self, get_key, flip_probability=0.0):
        self.get_key, self.flip_probability, self.messages = get_key, flip_probability, {}
        self.rng = np.random.default_rng(0)

    def embed(self, audio, message):
        self.messages[self.get_key(audio)] = message
        return super().embed(audio, message)

    def detect(self, audio):
        message = self.messages.get(self.get_key(audio), np.zeros(16, int))
        return Detection(message ^ (self.rng.random(16) < self.flip_probability))


class StoresAllOriginals(Offsets):
    def __init__(self):
        self.originals = []

    def embed(self, audio, message):
        self.originals.append(audio.samples)
        return super().embed(audio, message)

    def detect(self, audio):
        residuals = [audio.samples - other for other in self.originals if len(other) == len(audio)]
        residual = min(residuals, key=np.std, default=audio.samples)
        return super().detect(audio.with_samples(residual))


@pytest.mark.parametrize(
    "method",
    [
        StoresMessages(lambda audio: None),
        StoresMessages(len),
        StoresMessages(len, flip_probability=0.03),
        StoresAllOriginals(),
    ],
)
def test_state_from_embed_is_rejected(method):
    with pytest.raises(ContractError, match="keep no state from embed"):
        probe_plugin(method, 16000)


def test_lookup_by_output_is_rejected_and_fragile_watermark_is_accepted(tmp_path):
    path = write_plugin(
        tmp_path,
        """
        class Lookup(Offsets):
            messages = {}

            def embed(self, audio, message):
                watermarked = super().embed(audio, message)
                self.messages[watermarked.samples.tobytes()] = message
                return watermarked

            def detect(self, audio):
                return Detection(self.messages.get(audio.samples.tobytes()))

        class Fragile(Offsets):
            def embed(self, audio, message):
                return audio.with_samples(np.r_[message / 2, audio.samples[16:]])

            def detect(self, audio):
                return Detection(audio.samples[:16] == 0.5)
        """,
    )
    with pytest.raises(ContractError, match="keep no state from embed"):
        probe_plugin(earmarkbench.load_method(f"{path}:Lookup"), None)
    assert len(probe_plugin(earmarkbench.load_method(f"{path}:Fragile"), None)) == 32


@pytest.mark.parametrize("bits", [0, 16])
def test_lookup_in_a_file_is_rejected(bits, tmp_path):
    def embed(self, audio, message):
        watermarked = audio.with_samples(audio.samples * (1 - 0.01 * message[:1].sum()) / 2)
        np.save(tmp_path / f"{hash_audio(watermarked)}.npy", message)
        return watermarked

    def detect(self, audio):
        path = tmp_path / f"{hash_audio(audio)}.npy"
        return Detection(np.load(path) if bits and path.exists() else None, float(path.exists()))

    method = make_plugin(Offsets, embed=embed, detect=detect, bits=bits, threshold=0.5)
    with pytest.raises(ContractError, match="in a file or a database"):
        probe_plugin(method, 16000)


@pytest.mark.parametrize("noise_std", [1e-4, 0.01, 1])
def test_stochastic_detector_is_accepted(noise_std):
    rng = np.random.default_rng(0)

    def detect(self, audio):
        means = self.get_means(audio) + rng.normal(0, noise_std, 16)
        return Detection(means > 0, abs(means).mean())

    assert len(probe_plugin(make_plugin(Offsets, detect=detect, threshold=0.01), None)) == 32


def test_global_generators_are_seeded():
    method = make_plugin(
        Offsets, detect=lambda self, audio: Detection(score=random.random()), threshold=0.5
    )
    assert probe_plugin(method, None) == probe_plugin(method, None)


@pytest.mark.parametrize("bits", [None, np.zeros(16)])
def test_threshold_without_score_is_rejected(bits):
    method = make_plugin(Offsets, detect=lambda self, audio: Detection(bits), threshold=0.5)
    with pytest.raises(ContractError, match="returned no score"):
        probe_plugin(method, None)


@pytest.mark.parametrize(
    ("base", "call_name", "call"),
    [
        (Attack, "apply", lambda self, audio, *_: audio.with_samples(audio.samples * self.gain)),
        (
            ProtocolAttack,
            "apply_as",
            lambda self, attacker, audio, params, rng: audio.with_samples(
                attacker.mark(audio, rng).samples * self.gain
            ),
        ),
        (Metric, "score", lambda self, audio, reference: audio.rms * self.gain),
    ],
)
def test_attack_and_metric_digests_follow_behavior(base, call_name, call):
    first, repeated, changed = (
        probe_plugin(make_plugin(base, gain=gain, **{call_name: call}), 8000)
        for gain in (0.5, 0.5, 0.6)
    )
    assert first == repeated != changed


def test_attack_that_casts_to_integers_is_rejected():
    def apply(self, audio, params, rng):
        return audio.with_samples(audio.samples.clip(-0.99, 0.99).astype(np.int16))

    with pytest.raises(ContractError, match="cast them to integers"):
        probe_plugin(make_plugin(Attack, apply=apply), None)


@pytest.mark.parametrize("is_reversed", [False, True])
@pytest.mark.parametrize("call_name", ["embed_batch", "detect_batch", "apply_batch", "score_batch"])
def test_batch_call_must_agree_with_single_call(call_name, is_reversed):
    single_calls = {
        "apply": lambda self, audio, *_: audio.with_samples(audio.samples / 2),
        "score": lambda self, audio, *_: audio.rms,
    }

    def run_batch(self, *inputs):
        outputs = list(map(getattr(self, call_name.removesuffix("_batch")), *inputs))
        return outputs[::-1] if is_reversed else outputs

    base = {"apply_batch": Attack, "score_batch": Metric}.get(call_name, Offsets)
    plugin = make_plugin(base, needs_reference=False, **single_calls, **{call_name: run_batch})
    if is_reversed:
        with pytest.raises(ContractError, match=f"{call_name} gave a different result"):
            probe_plugin(plugin, None)
    else:
        assert len(probe_plugin(plugin, None)) == 32
