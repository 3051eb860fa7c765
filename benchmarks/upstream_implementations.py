"""Unoptimised reference implementations of the neural methods, on a loaded adapter's weights.

AudioSeal, WavMark and SpeechTokenizer use the upstream packages. Timbre and the rest of AlignMark
have no package, so they use this project's layers as upstream runs them: two convolutions per
gated block, the default memory format, and no tiling.

Each `build_*` function returns an embedding function and a function that computes the logits.
"""

import torch
from seeded_methods import write_audioseal_checkpoint, write_wavmark_checkpoint
from seeded_weights import load_upstream_speechtokenizer
from torch import nn
from torch.nn import functional

from earmarkbench.baselines.timbre.network import FFT_SIZE
from earmarkbench.core.compatibility import patch_imports
from earmarkbench.networks.gated import GatedBlock
from earmarkbench.networks.spectra import istft, stft


def run_unfused(layers, x):
    for block in layers:
        if isinstance(block, GatedBlock):
            conv, gate = (
                functional.conv2d(x, half.weight, half.bias, padding=block.padding)
                for half in (block.conv, block.gate)
            )
            gated = conv * gate.sigmoid()
            x = gated + x if gated.shape == x.shape else gated
        else:
            x = block(x)
    return x


def build_timbre(method):
    encoder, decoder = method._encoder, method._decoder

    def embed(waveform, message):
        spectrum = stft(waveform, FFT_SIZE)
        magnitude = spectrum.abs()
        column = functional.leaky_relu(encoder.msg_linear_in(2.0 * message - 1))[:, None, :, None]
        parts = [
            run_unfused(encoder.ENc["main"], magnitude),
            magnitude,
            column.expand_as(magnitude),
        ]
        watermarked = run_unfused(encoder.EM["main"], torch.cat(parts, 1)) * torch.exp(
            1j * spectrum.angle()
        )
        return istft(watermarked, FFT_SIZE, waveform.shape[-1])

    def compute_logits(waveform):
        extracted = run_unfused(decoder.EX["main"], stft(waveform, FFT_SIZE).abs())
        return decoder.msg_linear_out(extracted[:, 0].mean(-1))

    return embed, compute_logits


def build_audioseal(method):
    with patch_imports("audioseal"):
        from audioseal import AudioSeal
        from audioseal.libs.moshi.utils.compile import no_compile

    generator = (
        AudioSeal.load_generator(str(write_audioseal_checkpoint("generator")), nbits=16)
        .eval()
        .to(method.device)
    )
    detector = (
        AudioSeal.load_detector(str(write_audioseal_checkpoint("detector")), nbits=16)
        .eval()
        .to(method.device)
    )

    def embed(waveform, message):
        with no_compile():
            return generator(waveform, message=message)

    def compute_logits(waveform):
        with no_compile():
            return detector.detector(waveform)

    return embed, compute_logits


def build_wavmark(method):
    import wavmark

    model = wavmark.load_model(write_wavmark_checkpoint()).to(method.device)

    def embed(waveform, message):
        samples = waveform.flatten().cpu().numpy()
        return torch.tensor(wavmark.encode_watermark(model, samples, message[0].cpu().numpy())[0])

    def compute_logits(waveform):
        return torch.cat(
            [model.decode(batch) for batch in split_wavmark_windows(waveform).split(10)]
        )

    return embed, compute_logits


def split_wavmark_windows(waveform):
    return waveform.flatten().unfold(0, 16000, 800)[:-1]


def build_alignmark(method):
    codec = load_upstream_speechtokenizer().to(method.device)
    model, fusion = method._network.model, method._network.fusion
    encoder = load_upstream_speechtokenizer().encoder.to(method.device)
    for name, layer in encoder.named_modules():
        if hasattr(layer, "weight_g"):
            adapter_layer = model.encoder.get_submodule(name)
            layer.weight_g.data = torch.norm_except_dim(adapter_layer.weight)
            layer.weight_v.data, layer.bias.data = (
                adapter_layer.weight.contiguous(),
                adapter_layer.bias,
            )
        elif isinstance(layer, nn.LSTM):
            layer.load_state_dict(model.encoder.get_submodule(name).state_dict())

    def embed(waveform, message):
        latent = codec.quantizer(codec.encoder(waveform), n_q=8)[0]
        embedder = model.embedder
        features = embedder.proj(latent.mT).mT
        column = embedder.msg_embedding(2 * torch.arange(16, device=method.device) + message).sum(
            1
        )[..., None]
        image = torch.stack([features, column.expand_as(features)], dim=1)
        latent = latent + embedder.out_proj(run_unfused(embedder.conv_layers, image)[:, 0])
        resynthesis = codec.decoder(latent)[..., : waveform.shape[-1]]
        spectra = stft(waveform, 256), stft(resynthesis, 256)
        parts = torch.cat(
            [part for spectrum in spectra for part in (spectrum.real, spectrum.imag)], dim=1
        )
        mask = fusion.weight_net(parts).sigmoid()
        blend = torch.complex(*(mask * parts[:, :2] + (1 - mask) * parts[:, 2:]).chunk(2, dim=1))
        return istft(blend, 256, waveform.shape[-1])

    return embed, lambda waveform: model.detector(encoder(waveform))[1]
