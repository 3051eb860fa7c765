"""AlignMark's training step: embed, attack, detect, and sum the nine weighted losses."""

from __future__ import annotations

from dataclasses import asdict
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from earmarkbench.attacks.neural.codecs import Mimi
from earmarkbench.baselines.alignmark.checkpoint import save_full_checkpoint
from earmarkbench.baselines.alignmark.config import COMPACT_FILE, FULL_FILE, RATE
from earmarkbench.baselines.alignmark.network import BITS, AlignMarkNetwork
from earmarkbench.networks.digits import convert_to_bits
from earmarkbench.networks.mimi import MimiCodec
from earmarkbench.networks.pinned import SPEECHTOKENIZER
from earmarkbench.networks.speechtokenizer import SpeechTokenizer, build_speechtokenizer
from earmarkbench.networks.states import read_state_dict
from earmarkbench.training.alignmark import attacks, initialization, loss_networks, losses
from earmarkbench.training.alignmark.settings import AlignMarkSettings
from earmarkbench.training.models import list_attack_names, write_model
from earmarkbench.training.speech import SpeechDataset

EXCERPT_SAMPLES = 25_600  # a multiple of both codecs' frame length
GROUP_SIZE = 4
MAX_CACHED_GROUPS = 2500
INITIAL_GROUP_COUNT = 50
WARM_UP_FRACTION = 0.2
CALIBRATION_GROUPS = 32
DETECTION_LOSSES = ("vad", "dec")


class AlignMarkRecipe:
    def __init__(
        self, settings: AlignMarkSettings, speech: SpeechDataset, seed: int = 0, device: str = "cpu"
    ) -> None:
        self._settings, self._speech, self._seed, self._device = settings, speech, seed, device
        self._loss_weights, specs = settings.parse_loss_weights(), settings.get_attack_specs()
        torch.manual_seed(seed)
        self.network = AlignMarkNetwork(settings.config)
        compact = settings.config.compact
        scales = ((512,), 8) if compact else ((128, 256, 512, 1024, 2048), 32)
        self.discriminator = loss_networks.Discriminator(*scales)
        self.codec = (
            MimiCodec(Mimi.build(*Mimi.weights)) if compact else self._load_speechtokenizer()
        ).to(device)
        self._speaker_encoder = loss_networks.load_speaker_encoder().to(device)
        codec_name = "mimi" if compact else "speechtokenizer"
        built_in = attacks.DIFFERENTIABLE_ATTACKS | {
            codec_name: attacks.make_codec_attack(self.codec, self._make_autocast)
        }
        self._attacks = [
            built_in.get(spec) or attacks.make_plugin_attack(spec, device) for spec in specs
        ]
        if compact:
            batches = (
                self._draw_excerpts(group_index) for group_index in range(CALIBRATION_GROUPS)
            )
            initialization.initialize_matched_pair(
                self.network,
                initialization.estimate_latent_directions(self._encode_waveforms, batches),
            )
        self.networks: nn.Module = nn.ModuleList([self.network, self.discriminator]).to(device)
        self._get_group = lru_cache(MAX_CACHED_GROUPS)(self._encode_group)
        self.model_files = {COMPACT_FILE if compact else FULL_FILE: "alignmark"}
        self.description = asdict(settings.config) | {
            "model": "alignmark",
            **{name: vars(settings)[name] for name in ("views", "excerpts", "bfloat16")},
            "attacks": specs,
            "weights": self._loss_weights,
            "trained_against": list_attack_names(set(specs) - {"replace", "mask", "shuffle"}),
            "data": speech.description,
        }

    def _load_speechtokenizer(self) -> SpeechTokenizer:
        """Load the frozen codec, and initialise the detector's encoder from its encoder."""
        state = read_state_dict(SPEECHTOKENIZER)
        codec = build_speechtokenizer(state, SPEECHTOKENIZER.base_name)
        encoder_state = {
            k.removeprefix("encoder."): v for k, v in state.items() if k.startswith("encoder.")
        }
        self.network.model.encoder.load_state_dict(encoder_state)
        return codec.train()  # cuDNN has no backward pass for an LSTM in evaluation mode

    def _make_autocast(self) -> torch.autocast:
        device_type = torch.device(self._device).type
        return torch.autocast(device_type, torch.bfloat16, enabled=self._settings.bfloat16)

    def _draw_excerpts(self, group_index: int) -> Tensor:
        rng = np.random.default_rng([self._seed, group_index, 1])
        samples = np.stack(
            [
                self._speech.draw_excerpt(EXCERPT_SAMPLES, RATE, rng).samples
                for _ in range(GROUP_SIZE)
            ]
        )
        return torch.from_numpy(samples)[:, None]

    def _encode_waveforms(self, waveforms: Tensor) -> Tensor:
        with torch.no_grad(), self._make_autocast():
            latents = self.codec.encode(waveforms.to(self._device), self._settings.config.quantised)
        return latents.float().cpu()

    def _encode_group(self, group_index: int) -> tuple[Tensor, Tensor]:
        return (waveforms := self._draw_excerpts(group_index)), self._encode_waveforms(waveforms)

    def _draw_batch(
        self, batch_size: int, progress: float, rng: np.random.Generator
    ) -> list[Tensor]:
        """Draw waveforms and latents from a window of groups that advances with `progress`."""
        group_count = -(-self._settings.excerpts // GROUP_SIZE)
        available_count = min(group_count, INITIAL_GROUP_COUNT + int(progress * group_count))
        group_indices = rng.integers(
            max(0, available_count - MAX_CACHED_GROUPS),
            available_count,
            -(-batch_size // GROUP_SIZE),
        )
        groups = [self._get_group(int(group_index)) for group_index in group_indices]
        return [torch.cat(part)[:batch_size].to(self._device) for part in zip(*groups, strict=True)]

    def compute_losses(
        self, batch_size: int, progress: float, rng: np.random.Generator
    ) -> dict[str, Tensor]:
        original, latent = self._draw_batch(batch_size, progress, rng)
        message = torch.from_numpy(rng.integers(2, size=(batch_size, BITS))).to(self._device)
        with self._make_autocast():
            embedding = self.network.embed(self.codec, original, latent, message)
            watermarked = embedding.waveform
            # The loss networks would take a third of a compact step, so they get one clip.
            subset_size = 1 if self._settings.config.compact else batch_size
            subset = watermarked[:subset_size], original[:subset_size]
            adversarial = self.discriminator.compute_generator_loss(subset[0])
            discriminator = self.discriminator.compute_discriminator_loss(*subset)
        terms = {
            "l1": losses.compute_l1_loss(watermarked, original),
            "mel": losses.compute_mel_loss(watermarked, original),
            "adv": adversarial,
            "si_snr": losses.compute_si_snr_loss(watermarked, original),
            "loud": losses.compute_loudness_loss(watermarked, original),
            "spk": self._speaker_encoder.compute_loss(*subset),
            "cos": losses.compute_cosine_loss(embedding.latent, latent),
            **self._compute_detection_losses(watermarked, original, message, rng),
        }
        # Without warm-up, the mask would suppress the watermark before the detector learns.
        warm_up_factor = 1 if self._settings.config.compact else min(1, progress / WARM_UP_FRACTION)
        weighted = (
            terms[name] * weight * (1 if name in DETECTION_LOSSES else warm_up_factor)
            for name, weight in self._loss_weights.items()
            if name in terms
        )
        return {"loss": sum(weighted, discriminator), **terms, "disc": discriminator}

    def _compute_detection_losses(
        self, watermarked: Tensor, original: Tensor, message: Tensor, rng: np.random.Generator
    ) -> dict[str, Tensor]:
        parts = (
            tensor.split(1)
            for tensor in (watermarked, original, losses.compute_voice_activity(original))
        )
        examples = list(map(attacks.TrainingExample, *parts)) * self._settings.views
        attacked = [
            self._attacks[rng.integers(len(self._attacks))](example, rng) for example in examples
        ]
        with self._make_autocast():
            frame_logits, digit_logits = self.network.compute_logits(
                torch.cat([example.watermarked for example in attacked])
            )
        message = message.repeat(self._settings.views, 1)
        terms = {"dec": losses.compute_decoding_loss(digit_logits, message)}
        if self._settings.config.temporal_mask:
            terms["vad"] = losses.compute_vad_loss(
                frame_logits, torch.cat([example.labels for example in attacked])
            )
        return terms | {"acc": (convert_to_bits(digit_logits.argmax(-1)) == message).float().mean()}

    def save_model(self, name: str, path: Path, record: dict[str, Any]) -> None:
        save = save_full_checkpoint if name == FULL_FILE else write_model
        save(path, self.network, record)
