"""Direct calls to the AWARE and SilentCipher packages.

Usage, in the method's environment: python upstream_calls.py NAME DIRECTORY

DIRECTORY contains case.npz, and receives expected.npz and any seeded checkpoints.
"""

import argparse
import sys
from pathlib import Path

import numpy as np
import torch
import yaml

from earmarkbench.core.compatibility import patch_imports

SILENTCIPHER_CONFIG = {
    "SR": 44100,
    "N_FFT": 4096,
    "HOP_LENGTH": 2048,
    "message_band_size": 1024,
    "message_dim": 5,
    "message_len": 21,
    "message_sdr": 47,
    "n_messages": 1,
    "enc_n_layers": 3,
    "dec_c_n_layers": 4,
    "model_type": "seeded",
    "ensure_negative_message": True,
    "utterance_level_normalization": True,
    "ensure_constrained_message": False,
    "frame_level_normalization": False,
    "no_normalization": False,
}


def call_aware(samples, message, directory):
    from aware.service import detect_watermark, embed_watermark
    from aware.utils.models import load

    embedder, detector = load("AWARE")
    watermarked = embed_watermark(samples, 16000, message.astype(np.int32), embedder)
    bits, score = detect_watermark(watermarked, 16000, detector)
    return {"watermarked": watermarked, "bits": bits, "score": score}


def write_silentcipher_files(directory, prepare_model=lambda model: None):
    """Write seeded checkpoints and their config, after `prepare_model` has edited the model."""
    with patch_imports("silentcipher"):
        import silentcipher

    class SeededModel(silentcipher.server.Model):
        def load_models(self, directory):
            pass

    torch.manual_seed(0)
    model = SeededModel(argparse.Namespace(**SILENTCIPHER_CONFIG, load_ckpt=None))
    prepare_model(model)
    networks = {"enc_c": model.enc_c, "dec_c": model.dec_c, "dec_m_0": model.dec_m[0]}
    for name, network in networks.items():
        state = {f"module.{key}": value for key, value in network.state_dict().items()}
        torch.save(state, directory / f"{name}.ckpt")
    (directory / "hparams.yaml").write_text(yaml.dump(SILENTCIPHER_CONFIG))


def call_silentcipher(samples, message, directory):
    with patch_imports("silentcipher"):
        import silentcipher

    def prepare_model(model):
        bias_decoder_to_one_end_symbol(model, model.encode_wav(samples, 44100, payload)[0])

    payload = [int("".join(map(str, byte)), 2) for byte in message.reshape(-1, 8)]
    write_silentcipher_files(directory, prepare_model)
    model = silentcipher.get_model("44.1k", str(directory), str(directory / "hparams.yaml"))
    watermarked, _ = model.encode_wav(samples, 44100, payload)
    (decoded,) = model.decode_wav(watermarked, 44100, False)["messages"]
    return {
        "watermarked": watermarked,
        "bits": [int(bit) for byte in decoded for bit in f"{byte:08b}"],
    }


def bias_decoder_to_one_end_symbol(model, watermarked):
    """Bias the random decoder so that decoding `watermarked` returns a message."""
    (decoder,), outputs = model.dec_m, []
    hook = decoder.register_forward_hook(lambda _module, _input, output: outputs.append(output))
    model.decode_wav(watermarked, 44100, False)
    hook.remove()
    logits = outputs[0][0, 0, :, :21]
    margin = (logits[0] - logits[1:].amax(0)).topk(2).values.mean()
    with torch.no_grad():
        decoder.main[-1].bn.bias[0] -= margin / decoder.linear.weight.sum()


if __name__ == "__main__":
    call = {"aware": call_aware, "silentcipher": call_silentcipher}[sys.argv[1]]
    directory = Path(sys.argv[2])
    np.savez(
        directory / "expected.npz", **call(**np.load(directory / "case.npz"), directory=directory)
    )
