"""Any audiomentations transform, by name.

The class is inspected in the main interpreter, which lacks the package, and runs in its own
environment. This module keeps Python 3.8 syntax, and imports the package only from `load` on.
"""

from __future__ import annotations

import contextlib
import functools
import inspect
import json
import random
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from earmarkbench.attacks.bridge import Bridge
from earmarkbench.attacks.options import MIN_STRETCH_FACTOR, require_closed_interval
from earmarkbench.attacks.recordings import (
    Recording,
    find_recordings,
    format_names,
    has_leading_delay,
    sort_by_content,
)
from earmarkbench.audio import Audio
from earmarkbench.contracts import Environment, Params
from earmarkbench.errors import InputError, make_unknown_name_error

# An allowlist, which excludes Lambda and the compositions because they run other code.
_ALIGNED_TRANSFORMS = """
    AddBackgroundNoise AddColorNoise AddGaussianNoise AddGaussianSNR AddShortNoises AirAbsorption
    Aliasing ApplyImpulseResponse BandPassFilter BandStopFilter BitCrush Clip ClippingDistortion
    Gain GainTransition HighPassFilter HighShelfFilter Limiter LoudnessNormalization LowPassFilter
    LowShelfFilter Mp3Compression Normalize Padding PeakingFilter PitchShift PolarityInversion
    Resample SevenBandParametricEQ TanhDistortion TimeMask
"""
_UNALIGNED_TRANSFORMS = "AdjustDuration RepeatPart Reverse RoomSimulator Shift TimeStretch Trim"
TRANSFORMS = (*_ALIGNED_TRANSFORMS.split(), *_UNALIGNED_TRANSFORMS.split())

# The first two take callables, and a backend can start a subprocess.
EXCLUDED_OPTIONS = ("noise_transform", "part_transform", "backend", "p", "kwargs")
RECORDING_OPTIONS = ("sounds_path", "ir_path")
# The library drops files with other suffixes silently, or needs a system FFmpeg for them.
READABLE_SUFFIXES = (".aif", ".aiff", ".flac", ".mp3", ".ogg", ".opus", ".wav")


class AudiomentationsBridge(Bridge):
    """Any audiomentations transform with its own options, seeded and always applied.

    For example, `audiomentations:transform=AddGaussianSNR:min_snr_db=5:max_snr_db=5`. It runs in
    its own environment, which is built on first use. The parameters that the transform draws are
    recorded, and a recording is identified by its SHA-256. The output of `Resample` is converted
    back to the input's rate. An output that equals the input is an error.

    Args:
        transform: The name of the transform class. `Lambda` and the compositions are excluded.
        **options: The arguments of that class, in its units, except `p`, `backend` and those that
            take another transform.
    """

    environment = Environment(
        "audiomentations",
        # Without a lower bound, the resolver backtracks to a numba that no longer builds.
        ("audiomentations[extras]==0.43.1", "pyroomacoustics>=0.9", "numba>=0.63", "av"),
        python="3.14",
    )

    def __init__(self, transform: str = "AddGaussianSNR", **options: Any) -> None:
        if transform not in TRANSFORMS:
            raise make_unknown_name_error("transform", transform, TRANSFORMS)
        if "p" in options:
            raise InputError(f"p cannot be set: an attack is always applied. Got p={options['p']}.")
        super().__init__(transform, options)
        self._is_loaded = False
        self._paths: list[Path] = []
        for name in options.keys() & RECORDING_OPTIONS:
            self._paths = self.files = _find_readable_recordings(name, Path(str(options[name])))
        self.changes_timeline = self._breaks_alignment()

    @functools.cached_property
    def _recordings(self) -> list[Recording]:
        return sort_by_content(self._paths)

    def list_option_names(self) -> Collection[str]:
        return inspect.signature(self._import_class()).parameters.keys() - EXCLUDED_OPTIONS

    def load(self) -> None:
        super().load()
        with self.convert_library_errors():
            transform = self._create_transform()
        if self.effect == "TimeStretch" and transform.method == "signalsmith_stretch":
            require_closed_interval("min_rate", transform.min_rate, MIN_STRETCH_FACTOR, 10)
        self._is_loaded = True

    def validate(self, rate: int) -> None:
        super().validate(rate)
        if self._is_loaded:
            self.probe_effect(rate)

    def draw(self, rng: np.random.Generator) -> Params:
        return {"seed": int(rng.integers(2**32))}

    def apply_effect(self, audio: Audio, params: Params) -> Audio:
        with _seed_global_generators(params["seed"]):
            transform = self._create_transform()
            if self.effect == "RoomSimulator":
                _seed_room_simulation(params["seed"])
            samples = transform(audio.samples.copy(), audio.rate)
        content_ids = {str(path): content_id for content_id, path in self._recordings}
        params.update(_replace_paths(_get_drawn_parameters(transform), content_ids))
        return Audio(samples, params.get("target_sample_rate", audio.rate))

    def _import_class(self) -> Any:
        import audiomentations

        return getattr(audiomentations, self.effect)

    def _create_transform(self) -> Any:
        options = dict(self.options)
        for name in options.keys() & RECORDING_OPTIONS:
            options[name] = [str(recording.path) for recording in self._recordings]
        return self._import_class()(**options, p=1)

    def _breaks_alignment(self) -> bool:
        if self.effect == "ApplyImpulseResponse":
            keeps_length = self.options.get("leave_length_unchanged", True)
            return not keeps_length or has_leading_delay(self._paths)
        if self.effect == "Mp3Compression":
            return bool(self.options.get("preserve_delay"))
        if self.effect == "RepeatPart":
            return self.options.get("mode") != "replace"
        return self.effect in _UNALIGNED_TRANSFORMS.split()


def _find_readable_recordings(option_name: str, path: Path) -> list[Path]:
    # The library collapses `..` in the paths that it records, which `_replace_paths` must match.
    paths = [file.parent.resolve() / file.name for file in find_recordings(path)]
    unreadable = [file.name for file in paths if file.suffix.lower() not in READABLE_SUFFIXES]
    if unreadable:
        raise InputError(
            f"{option_name}: audiomentations cannot read {format_names(unreadable)}. "
            f"Expected one of {', '.join(READABLE_SUFFIXES)}."
        )
    return paths


@contextlib.contextmanager
def _seed_global_generators(seed: int) -> Iterator[None]:
    """Seed the global generators of Python and numpy, which the library uses, then restore them."""
    python_state, numpy_state = random.getstate(), np.random.get_state()  # noqa: NPY002
    random.seed(seed)
    np.random.seed(seed)  # noqa: NPY002
    try:
        yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)  # noqa: NPY002


def _seed_room_simulation(seed: int) -> None:
    import pyroomacoustics

    pyroomacoustics.constants.set("num_threads", 1)
    pyroomacoustics.random.seed(seed)


def _get_drawn_parameters(transform: Any) -> Params:
    """Return the parameters of `transform` and of its nested transforms, as JSON values."""
    parameters = {
        name: value for name, value in transform.parameters.items() if name != "should_apply"
    }
    for name, member in vars(transform).items():
        for index, nested in enumerate(member if isinstance(member, list) else [member]):
            if hasattr(nested, "randomize_parameters"):
                key = f"{name}_{index}" if isinstance(member, list) else name
                parameters[key] = _get_drawn_parameters(nested)
    return json.loads(json.dumps(parameters, default=_convert_to_json))


def _convert_to_json(value: Any) -> Any:
    return value.tolist() if isinstance(value, (np.generic, np.ndarray)) else str(value)


def _replace_paths(value: Any, content_ids: dict[str, str]) -> Any:
    """Return the JSON `value` with each path that is a key of `content_ids` replaced."""
    if isinstance(value, dict):
        return {key: _replace_paths(item, content_ids) for key, item in value.items()}
    if isinstance(value, list):
        return [_replace_paths(item, content_ids) for item in value]
    return content_ids.get(value, value)
