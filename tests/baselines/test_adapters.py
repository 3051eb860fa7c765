"""Behaviour shared by the methods that have a checkpoint, on seeded weights."""

import subprocess
import sys
from pathlib import PurePosixPath

import numpy as np
import pytest
import torch
from seeded_methods import (
    CHECKPOINT_WRITERS,
    extract_loudest_segment,
    get_method_class,
    import_method_module,
    install_seeded_weights,
    load_method_in_process,
    make_message,
    write_audioseal_checkpoint,
    write_timbre_checkpoint,
    write_voicemark_checkpoint,
)
from seeded_weights import install_weight_file, use_empty_weight_stores

from earmarkbench.audio import Audio
from earmarkbench.authoring import conformance
from earmarkbench.contracts import calls
from earmarkbench.errors import InputError, UnavailableError

# Method name -> (option for a custom checkpoint, `WeightFile` constant that it replaces).
CUSTOM_CHECKPOINT_OPTIONS = dict.fromkeys(CHECKPOINT_WRITERS, ("checkpoint", "CHECKPOINT")) | {
    "audioseal": ("generator", "GENERATOR")
}


@pytest.fixture(autouse=True)
def _empty_stores(monkeypatch, tmp_path):
    use_empty_weight_stores(monkeypatch, tmp_path)


def write_plain_checkpoint(name):
    return (
        write_audioseal_checkpoint("generator", True)
        if name == "audioseal"
        else CHECKPOINT_WRITERS[name]["CHECKPOINT"]()
    )


def extract_shortest_clip(method, speech):
    speech = speech.resampled(method.rate)
    return extract_loudest_segment(speech, round(method.min_seconds * method.rate))


@pytest.mark.parametrize("name", CHECKPOINT_WRITERS)
def test_official_and_custom_checkpoints_embed_identically(name, speech, monkeypatch, capfd):
    install_seeded_weights(name, monkeypatch)
    option, pin = CUSTOM_CHECKPOINT_OPTIONS[name]
    official, custom = (
        load_method_in_process(name),
        load_method_in_process(name, **{option: write_plain_checkpoint(name)}),
    )
    assert official.provenance.startswith("official")
    assert (custom.provenance, custom.files) == ("custom", (write_plain_checkpoint(name),))
    assert set(official.weights) - set(custom.weights) == {getattr(import_method_module(name), pin)}

    clip, message = extract_shortest_clip(official, speech), make_message(official)
    watermarked = calls.embed(official, clip, message)
    np.testing.assert_array_equal(calls.embed(custom, clip, message).samples, watermarked.samples)
    assert not np.array_equal(calls.embed(official, clip, 1 - message).samples, watermarked.samples)
    assert calls.detect(official, watermarked).bits.shape == (official.bits,)
    assert capfd.readouterr() == ("", "")

    with pytest.raises(InputError, match="s of audio"):
        calls.embed(official, clip.fitted(len(clip) - 1), message)
    for undetectable in (clip.fitted(0), clip.fitted(100), Audio(np.zeros(32000), clip.rate)):
        detection = calls.detect(official, undetectable)
        assert (detection.bits, detection.score) == (None, None)


@pytest.mark.parametrize("name", CHECKPOINT_WRITERS)
def test_conforms(name, monkeypatch):
    install_seeded_weights(name, monkeypatch)
    report = conformance.check(get_method_class(name), real_weights=False, seconds=0.25)
    assert not report.failures, report
    assert [result.outcome for result in report.results].count(conformance.PASSED) >= 4


@pytest.mark.parametrize("name", ["audioseal", "timbre", "voicemark", "wavmark"])
@pytest.mark.parametrize("is_truncated", [False, True])
def test_wrong_or_truncated_file_is_rejected(name, is_truncated, monkeypatch, tmp_path):
    constant = CUSTOM_CHECKPOINT_OPTIONS[name][1]
    pin, path = getattr(import_method_module(name), constant), CHECKPOINT_WRITERS[name][constant]()
    if is_truncated:
        install_seeded_weights(name, monkeypatch)
        (tmp_path / "truncated.pth").write_bytes(path.read_bytes()[:-1000])
        path = tmp_path / "truncated.pth"
    install_weight_file(pin, path)
    with pytest.raises(UnavailableError, match="hash differs"):
        load_method_in_process(name)


def test_truncated_alignmark_file_is_rejected_without_a_hash(tmp_path):
    with write_plain_checkpoint("alignmark").open("rb") as file:
        (tmp_path / "truncated.pth").write_bytes(file.read(1 << 20))
    install_weight_file(import_method_module("alignmark").CHECKPOINT, tmp_path / "truncated.pth")
    with pytest.raises(UnavailableError, match="be truncated"):
        load_method_in_process("alignmark")


@pytest.mark.parametrize(
    ("name", "entry", "key"),
    [
        ("alignmark", "fusion_state_dict", "weight_net.6.bias"),
        ("audioseal", "model", "msg_processor.msg_processor.weight"),
        ("timbre", "decoder", "EX.main.5.gate.bias"),
        ("voicemark", "model_state_dict", "module.detector.nchunk_embeddings"),
        ("wavmark", None, "watermark_fc.bias"),
    ],
)
def test_missing_tensor_is_rejected(name, entry, key, tmp_path):
    checkpoint = torch.load(write_plain_checkpoint(name), mmap=True)
    del checkpoint.get(entry, checkpoint)[key]
    torch.save(checkpoint, path := tmp_path / "custom.pth")
    with pytest.raises(UnavailableError, match=f"Missing.*{key.removeprefix('module.')}"):
        load_method_in_process(name, **{CUSTOM_CHECKPOINT_OPTIONS[name][0]: path})
    path.unlink()


@pytest.mark.parametrize("name", CHECKPOINT_WRITERS)
@pytest.mark.parametrize(
    ("contents", "error_pattern"),
    [
        ({"model": PurePosixPath("an object")}, "plain tensors"),
        (torch.zeros(3), "not a state dict"),
        ({"other": torch.zeros(3)}, "not a state dict|does not fit"),
    ],
)
def test_invalid_custom_checkpoint_is_rejected(name, contents, error_pattern, tmp_path):
    torch.save(contents, path := tmp_path / "custom.pth")
    with pytest.raises(UnavailableError, match=error_pattern):
        load_method_in_process(name, **{CUSTOM_CHECKPOINT_OPTIONS[name][0]: path})


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("timbre", {"checkpoint": "absent.pth"}),
        ("timbre", {"bits": 30}),
        ("audioseal", {"strength": 0}),
        ("wavmark", {"min_snr": 40}),
        ("silentcipher", {"sdr": np.inf}),
    ],
)
def test_invalid_options_are_rejected(name, options):
    with pytest.raises(InputError):
        get_method_class(name)(**options)


def test_timbre_checks_its_bit_count_against_the_file(speech):
    with pytest.raises(InputError, match="Set bits=30"):
        load_method_in_process("timbre", checkpoint=write_timbre_checkpoint(30))
    method = load_method_in_process("timbre", checkpoint=write_timbre_checkpoint(30), bits=30)
    watermarked = calls.embed(method, extract_loudest_segment(speech, 1000), make_message(method))
    assert calls.detect(method, watermarked).bits.shape == (30,)


def test_timbre_without_resampling_ignores_the_sample_rate(speech):
    method = load_method_in_process("timbre", checkpoint=write_timbre_checkpoint(), resample=False)
    clip, message = extract_loudest_segment(speech, 2000), make_message(method)
    relabelled = calls.embed(method, Audio(clip.samples, 22050), message)
    np.testing.assert_array_equal(calls.embed(method, clip, message).samples, relabelled.samples)


def test_voicemark_checkpoint_overrides_codec_tensors(speech, monkeypatch, tmp_path):
    install_seeded_weights("voicemark", monkeypatch)
    checkpoint = torch.load(write_voicemark_checkpoint())
    checkpoint["model_state_dict"]["st_model.decoder.model.15.conv.conv.bias"] = torch.ones(1)
    torch.save(checkpoint, path := tmp_path / "fine_tuned.pth")
    fine_tuned, official = (
        load_method_in_process("voicemark", checkpoint=path),
        load_method_in_process("voicemark"),
    )
    clip, message = extract_loudest_segment(speech, 640), make_message(fine_tuned)
    offset = (
        calls.embed(fine_tuned, clip, message).samples
        - calls.embed(official, clip, message).samples
    )
    np.testing.assert_allclose(offset, 1, atol=0.05)


def test_listing_the_adapters_imports_no_torch():
    names = [*CHECKPOINT_WRITERS, "aware", "silentcipher"]
    imports = "; ".join(f"import earmarkbench.baselines.{name}" for name in names)
    script = f"import sys; {imports}; print('torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "False"
