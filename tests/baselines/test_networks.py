"""Weight-independent properties of the reimplemented networks: batching, tiling, gradients."""

import pytest
import torch
from seeded_weights import get_state_shapes, make_seeded_state, make_seeded_tensor

from earmarkbench.baselines.alignmark import network as alignmark
from earmarkbench.baselines.timbre import network as timbre
from earmarkbench.baselines.voicemark import network as voicemark
from earmarkbench.networks import speechtokenizer
from earmarkbench.networks.digits import convert_to_bits, convert_to_digits
from earmarkbench.networks.gated import GatedBlock
from earmarkbench.weights.checkpoints import load_state_strictly

WAVEFORMS = 3 * make_seeded_tensor("waveforms", [2, 1, 1500])
LATENTS = 100 * make_seeded_tensor("latents", [2, 1024, 17])
MESSAGES = convert_to_bits(torch.tensor([[1, 8, 5, 14], [15, 2, 0, 7]]))

NETWORKS = {
    "timbre encoder": (lambda: timbre.Encoder(16), (WAVEFORMS, MESSAGES)),
    "timbre decoder": (lambda: timbre.Decoder(16), (WAVEFORMS,)),
    "alignmark embedder": (alignmark.Embedder, (LATENTS, MESSAGES)),
    "alignmark fusion": (alignmark.Fusion, (WAVEFORMS, WAVEFORMS.flip(-1))),
    "alignmark detector": (alignmark.Detector, (LATENTS,)),
    "voicemark processor": (voicemark.MessageProcessor, (LATENTS, MESSAGES)),
    "voicemark detector": (voicemark.Detector, (LATENTS,)),
}


def load_seeded_weights(network):
    load_state_strictly(
        network, make_seeded_state("test", get_state_shapes(network)), "the seeded state"
    )
    return network


def compute_flat_outputs(network, *inputs):
    result = network(*inputs)
    return torch.cat([x.flatten(1) for x in result], 1) if isinstance(result, tuple) else result


@pytest.mark.parametrize("name", NETWORKS)
def test_batch_rows_are_independent_and_every_parameter_has_a_gradient(name):
    build_network, inputs = NETWORKS[name]
    network = load_seeded_weights(build_network())
    single = compute_flat_outputs(network, *(x[1:] for x in inputs))
    batched = compute_flat_outputs(network.requires_grad_(), *inputs)
    torch.testing.assert_close(batched[1:], single, atol=1e-4, rtol=0)
    batched.square().sum().backward()
    assert [key for key, weight in network.named_parameters() if not weight.grad.any()] == []


@pytest.mark.parametrize(
    "name", ["timbre encoder", "timbre decoder", "alignmark embedder", "alignmark fusion"]
)
def test_tiled_output_matches_untiled_output(name, monkeypatch):
    build_network, inputs = NETWORKS[name]
    inputs = [x[:1].repeat(1, 1, 3) if x.ndim == 3 else x[:1] for x in inputs]
    network = load_seeded_weights(build_network())
    untiled = network(*inputs)
    for module in (timbre, alignmark):
        monkeypatch.setattr(module, "TILE_FRAMES", 9)
    torch.testing.assert_close(network(*inputs), untiled, atol=2e-6, rtol=1e-6)


@pytest.mark.parametrize(("in_channels", "kernel"), [(3, 3), (4, 3), (3, 1)])
def test_fused_gate_matches_two_convolutions(in_channels, kernel):
    block, image = (
        load_seeded_weights(GatedBlock(in_channels, 4, kernel)),
        make_seeded_tensor("image", [2, in_channels, 5, 6]),
    )
    padded = torch.nn.functional.pad(image, [kernel // 2] * 4)
    expected = block.conv(padded) * block.gate(padded).sigmoid() + (
        image if in_channels == 4 else 0
    )
    torch.testing.assert_close(block(image), expected)


def test_digits_put_the_least_significant_bit_first():
    assert MESSAGES[0].tolist() == [1, 0, 0, 0, 0, 0, 0, 1, 1, 0, 1, 0, 0, 1, 1, 1]
    assert convert_to_digits(MESSAGES).tolist() == [[1, 8, 5, 14], [15, 2, 0, 7]]


def test_folding_weight_norm_preserves_the_output():
    trained, reloaded = (
        load_seeded_weights(speechtokenizer.ResidualUnit(8)),
        speechtokenizer.ResidualUnit(8),
    )
    load_state_strictly(reloaded, trained.state_dict(), "the trained state")
    speechtokenizer.fold_weight_norm(reloaded)
    x = make_seeded_tensor("x", [1, 8, 9])
    torch.testing.assert_close(reloaded(x), trained(x))
    assert "shortcut.conv.conv.weight" in reloaded.state_dict()
