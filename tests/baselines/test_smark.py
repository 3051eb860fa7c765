import shutil

import numpy as np
import pytest
import torch

from earmarkbench.attacks.chain import SMARK_ATTACKS
from earmarkbench.audio import Audio
from earmarkbench.baselines.smark import MODEL_FILE, Smark
from earmarkbench.baselines.smark.layout import Layout
from earmarkbench.baselines.smark.network import SmarkNetwork
from earmarkbench.baselines.smark.wavelet import BANDS, dwt, inverse_dwt
from earmarkbench.contracts import Prompt, calls
from earmarkbench.errors import InputError, UnavailableError
from earmarkbench.hosts.compact import Compact
from earmarkbench.registry.loading import load_attack, load_method, load_metric

MESSAGE = np.random.default_rng(0).integers(2, size=100)


@pytest.fixture(scope="module")
def smark():
    return load_method("smark", host="compact")


@pytest.fixture(scope="module")
def pairs(smark, shipped_clips):
    """Unwatermarked and watermarked speech of two held-out speakers."""
    return [
        [
            calls.generate(smark, Prompt(clip), np.random.default_rng(1), message)
            for message in (None, MESSAGE)
        ]
        for clip in shipped_clips[:2]
    ]


def compute_accuracy(smark, audio):
    return np.mean(calls.detect(smark, audio).bits == MESSAGE)


def test_dwt_matches_haar_transform():
    mel = torch.tensor([[[1.0, 2], [4, 8]]])
    assert dwt(mel).flatten().tolist() == [7.5, -2.5, -4.5, 1.5]
    assert torch.equal(inverse_dwt(dwt(mel)), mel)


@pytest.mark.parametrize("band", [*BANDS, "full"])
def test_only_selected_band_changes(band):
    torch.manual_seed(0)
    state = torch.randn(1, 80, 70)
    watermarked, _ = SmarkNetwork(100, band).embed_in_state(state, torch.tensor(MESSAGE)[None])
    changed = dwt(watermarked - state).abs().amax((0, 2, 3)) > 1e-4
    assert changed.tolist() == [band in (name, "full") for name in BANDS]


@pytest.mark.parametrize("bits", [1, 100, 333, 5000])
def test_initial_code_assigns_disjoint_cells(bits):
    layout = Layout(bits, "LL")
    code, signs = layout.make_initial_code(), torch.randn(1, bits).sign()
    image = layout.repeat_tiles(layout.split_into_tiles(signs) @ code.T, block_count=70)
    decoded = (layout.pool_tiles(image) @ code).flatten(1)[:, :bits]
    assert torch.equal(decoded.sign(), signs)


def test_message_decodes_only_from_watermarked_speech(smark, pairs):
    assert np.mean([compute_accuracy(smark, watermarked) for _, watermarked in pairs]) >= 0.99
    assert np.mean(
        [compute_accuracy(smark, unwatermarked) for unwatermarked, _ in pairs]
    ) == pytest.approx(0.5, abs=0.12)


def test_message_survives_paper_attacks(smark, pairs):
    rng = np.random.default_rng(0)
    for specs, minimum in ((SMARK_ATTACKS, 0.97), (["random_chain:length=4"] * 6, 0.95)):
        attacked = [
            calls.apply_attack(load_attack(spec), watermarked, rng)[0]
            for spec in specs
            for _, watermarked in pairs
        ]
        assert np.mean([compute_accuracy(smark, audio) for audio in attacked]) >= minimum


@pytest.mark.parametrize(("name", "minimum"), [("pesq", 3.8), ("stoi", 0.97)])
def test_quality_meets_minimum(pairs, name, minimum):
    metric = load_metric(name)
    assert (
        np.mean(
            [
                calls.score(metric, watermarked, unwatermarked)
                for unwatermarked, watermarked in pairs
            ]
        )
        >= minimum
    )


def test_no_message_returns_host_output(smark, pairs, shipped_clips):
    host_output = calls.generate(smark.host, Prompt(shipped_clips[0]), np.random.default_rng(1))
    assert np.array_equal(host_output.samples, pairs[0][0].samples)


def test_message_survives_gain_and_truncation(smark, pairs):
    watermarked = pairs[0][1]
    assert (
        compute_accuracy(smark, watermarked.with_samples(watermarked.samples[:-5001] * 0.1)) >= 0.99
    )


def test_silence_is_a_miss_and_one_sample_decodes(smark):
    assert calls.detect(smark, Audio(np.zeros(9000), 22050)).bits is None
    assert calls.detect(smark, Audio(np.ones(1), 22050)).bits.shape == (100,)


def test_declarations_come_from_the_checkpoint():
    smark = Smark()
    assert (smark.bits, smark.hosts, smark.provenance) == (100, ("compact",), "trained-here")
    assert set(smark.trained_against) == {spec.split(":")[0] for spec in SMARK_ATTACKS}
    assert sum(file.stat().st_size for file in (*smark.files, *Compact().files)) < 15e6


@pytest.mark.parametrize("option", ["band=LH", "band=full", "step=10", "capacity=500"])
def test_untrained_variant_error_names_training_command(option):
    flag = "--" + option.replace("=", " ")
    with pytest.raises(UnavailableError, match=f"earmark train smark.* {flag} "):
        load_method(f"smark:{option}", host="compact")


def test_options_select_variant_subdirectory(tmp_path):
    for variant in ("100-LL-45", "100-HL-45"):
        (tmp_path / variant).mkdir()
        shutil.copy(Smark().files[0], tmp_path / variant)
    assert Smark(checkpoint=tmp_path).files == (tmp_path / "100-LL-45" / MODEL_FILE,)
    for missing_or_misnamed in ("LH", "HL"):
        with pytest.raises(UnavailableError, match=f"--out {tmp_path}/100-{missing_or_misnamed}"):
            Smark(checkpoint=tmp_path, band=missing_or_misnamed).load()


def test_invalid_options_and_message_are_rejected(smark, speech, tmp_path):
    (tmp_path / MODEL_FILE).write_text("not a model")
    for options in (
        {"capacity": 0},
        {"capacity": 10**6},
        {"step": -1},
        {"strength": float("nan")},
        {"checkpoint": tmp_path},
        {"checkpoint": Compact().files[0]},
    ):
        with pytest.raises(InputError):
            Smark(**options)
    with pytest.raises(InputError, match="100 zeros and ones"):
        calls.generate(smark, Prompt(speech), np.random.default_rng(0), MESSAGE[:16])
