import pytest
import torch
from seeded_weights import (
    install_weight_file,
    load_upstream_speechtokenizer,
    replace_pinned_hash,
    use_empty_weight_stores,
    write_speechtokenizer_checkpoint,
)

from earmarkbench.errors import UnavailableError
from earmarkbench.networks import speechtokenizer
from earmarkbench.networks.pinned import SPEECHTOKENIZER
from earmarkbench.networks.speechtokenizer import build_speechtokenizer, load_speechtokenizer


@pytest.fixture(scope="module")
def codec():
    return load_speechtokenizer(write_speechtokenizer_checkpoint())


@pytest.fixture(scope="module")
def upstream_codec():
    return load_upstream_speechtokenizer()


def make_noise(batch_size, length):
    return 0.1 * torch.randn(batch_size, 1, length, generator=torch.Generator().manual_seed(length))


@pytest.mark.parametrize(("length", "codebooks"), [(1, 8), (321, 8), (2560, 2), (3001, 8)])
def test_matches_the_upstream_package(codec, upstream_codec, length, codebooks):
    waveform = make_noise(2, length)
    torch.testing.assert_close(
        codec.encoder(waveform), upstream_codec.encoder(waveform), atol=1e-4, rtol=0
    )
    expected = upstream_codec.decode(upstream_codec.encode(waveform, n_q=codebooks))[..., :length]
    torch.testing.assert_close(codec.reconstruct(waveform, codebooks), expected, atol=1e-5, rtol=0)


def test_tiled_output_matches_untiled_output(codec, monkeypatch):
    waveform = make_noise(1, 5130)
    latent = codec.encoder(waveform)
    decoded = codec.decoder(latent)
    monkeypatch.setattr(speechtokenizer, "TILE_FRAMES", 8)
    torch.testing.assert_close(codec.encoder(waveform), latent, atol=1e-5, rtol=0)
    torch.testing.assert_close(codec.decoder(latent), decoded, atol=1e-5, rtol=0)


def test_loaded_codec_is_shared_and_its_hash_is_checked(codec, monkeypatch, tmp_path):
    use_empty_weight_stores(monkeypatch, tmp_path)
    install_weight_file(SPEECHTOKENIZER, write_speechtokenizer_checkpoint())
    assert (
        load_speechtokenizer(
            replace_pinned_hash(SPEECHTOKENIZER, write_speechtokenizer_checkpoint())
        )
        is codec
    )
    with pytest.raises(UnavailableError, match="hash differs"):
        load_speechtokenizer(SPEECHTOKENIZER)


def test_unpaired_weight_norm_key_is_rejected():
    state = torch.load(write_speechtokenizer_checkpoint(), mmap=True)
    del state["decoder.model.15.conv.conv.weight_g"]
    with pytest.raises(UnavailableError, match=r"decoder\.model\.15"):
        build_speechtokenizer(state, "a file")
