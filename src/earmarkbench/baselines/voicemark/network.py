"""VoiceMark's networks. Attribute names match the official checkpoint keys."""

from __future__ import annotations

from pathlib import Path

import torch
from torch import Tensor, nn

from earmarkbench.networks import speechtokenizer
from earmarkbench.networks.digits import DIGIT_COUNT, DIGIT_VALUES, convert_to_digits
from earmarkbench.networks.speechtokenizer import SpeechTokenizer
from earmarkbench.networks.states import get_file_name, read_state_dict, read_state_dicts
from earmarkbench.weights.checkpoints import load_state_strictly
from earmarkbench.weights.files import WeightFile

CODEC_PREFIX = "st_model."


class MessageProcessor(nn.Module):
    """Maps a quantiser stage [B, 1024, frames] and bits [B, 16] to the watermarked stage."""

    def __init__(self, width: int = 256) -> None:
        super().__init__()
        self.msg_embeddings = nn.ModuleList(
            nn.Embedding(DIGIT_VALUES, width) for _ in range(DIGIT_COUNT)
        )
        self.input_projection = nn.Linear(speechtokenizer.WIDTH, width)
        layer = nn.TransformerDecoderLayer(width, 1, 2 * width, activation="gelu", batch_first=True)
        self.transformer_decoder = nn.TransformerDecoder(layer, num_layers=4)
        self.output_projection = nn.Linear(width, speechtokenizer.WIDTH)

    def forward(self, stage: Tensor, message: Tensor) -> Tensor:
        tables = zip(self.msg_embeddings, convert_to_digits(message).unbind(-1), strict=True)
        digits = torch.stack([table(digit) for table, digit in tables], dim=1)
        frames = self.transformer_decoder(self.input_projection(stage.mT), digits)
        return stage + self.output_projection(frames).mT


class Detector(nn.Module):
    """Maps speaker latents to frame logits [B, frames] and digit logits [B, 4, 16]."""

    def __init__(self, width: int = 512) -> None:
        super().__init__()
        self.nchunk_embeddings = nn.Parameter(torch.randn(DIGIT_COUNT, width))
        self.embedding = nn.Conv1d(speechtokenizer.WIDTH, width, 1)
        layer = nn.TransformerEncoderLayer(width, 1, 2 * width, activation="gelu", batch_first=True)
        self.transformer = nn.TransformerEncoder(layer, num_layers=8, enable_nested_tensor=False)
        self.watermark_head = nn.Linear(width, 1)
        self.message_heads = nn.ModuleList(
            nn.Linear(width, DIGIT_VALUES) for _ in range(DIGIT_COUNT)
        )

    def forward(self, latent: Tensor) -> tuple[Tensor, Tensor]:
        queries = self.nchunk_embeddings.expand(len(latent), -1, -1)
        tokens = self.transformer(torch.cat([queries, self.embedding(latent).mT], dim=1))
        digit_logits = [head(tokens[:, digit]) for digit, head in enumerate(self.message_heads)]
        return self.watermark_head(tokens[:, DIGIT_COUNT:])[..., 0], torch.stack(
            digit_logits, dim=1
        )


class WatermarkModel(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.msg_processor = MessageProcessor()
        self.detector = Detector()

    def embed_in_latent(self, stages: Tensor, message: Tensor) -> Tensor:
        """Watermark all `stages` except the first, which is semantic, and return their sum."""
        return sum((self.msg_processor(stage, message) for stage in stages[1:]), stages[0])


def compute_speaker_latent(codec: SpeechTokenizer, waveform: Tensor) -> Tensor:
    """Return the residual of the codec's first quantiser stage, [B, 1024, frames]."""
    latent = codec.encoder(waveform)
    return latent - codec.quantizer(latent, codebooks=1)[0]


def load_voicemark(
    file: WeightFile | Path, codec_file: WeightFile | Path, device: str = "cpu"
) -> tuple[WatermarkModel, SpeechTokenizer]:
    """Return the model and codec on `device`. Codec keys in `file` override `codec_file`."""
    (state,) = read_state_dicts(file, "model_state_dict")
    model = WatermarkModel()
    # The official file is 2 MB larger than these tensors, and upstream ignores the extra keys.
    expected_keys = model.state_dict()
    load_state_strictly(
        model, {key: state[key] for key in state if key in expected_keys}, get_file_name(file)
    )
    codec_state = {
        key.removeprefix(CODEC_PREFIX): state[key] for key in state if key.startswith(CODEC_PREFIX)
    }
    if codec_state:
        codec = speechtokenizer.build_speechtokenizer(
            read_state_dict(codec_file) | codec_state, get_file_name(file)
        )
    else:
        codec = speechtokenizer.load_speechtokenizer(codec_file, device)
    return model.to(device), codec.to(device)
