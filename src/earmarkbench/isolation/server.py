"""The request loop of a plugin process."""

from __future__ import annotations

import contextlib
import dataclasses
import importlib.util
import json
import os
import sys
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any

import numpy as np

from earmarkbench.audio import Audio
from earmarkbench.contracts.validation import (
    validate_audio,
    validate_batch,
    validate_detection,
    validate_number,
)
from earmarkbench.core.hashing import seed_global_generators
from earmarkbench.core.paths import PACKAGE_DIRECTORY, get_cache_directory
from earmarkbench.errors import EarmarkError
from earmarkbench.isolation import declarations, protocol, sources
from earmarkbench.isolation.processes import exit_with_parent
from earmarkbench.isolation.targets import import_class

_SYSTEM_DIRECTORIES = ("/proc/", "/sys/", "/dev/", "/etc/")


class FileReadTracker:
    """Records the files that Python code reads, so that undeclared ones invalidate the cache."""

    def __init__(self) -> None:
        self._pending: set[str] = set()
        self._ignored: set[str] = set()
        sys.addaudithook(self._handle_audit_event)

    def _handle_audit_event(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and not isinstance(arguments[0], int):
            is_write = arguments[2] & (os.O_WRONLY | os.O_RDWR)
            (self._ignored if is_write else self._pending).add(os.fsdecode(arguments[0]))

    def pop_new_paths(self) -> list[str]:
        """Return the user's files that were first read since the last call, and never written."""
        paths, self._pending = self._pending - self._ignored, set()
        self._ignored |= paths
        return [path for path in map(_get_source_path, sorted(paths)) if _is_user_file(path)]


def _get_source_path(path: str) -> str:
    with contextlib.suppress(ValueError):
        return importlib.util.source_from_cache(path)
    return path


def _is_user_file(name: str) -> bool:
    path = Path(name).absolute()
    is_internal = PACKAGE_DIRECTORY in path.parents or get_cache_directory() in path.parents
    is_system = name.startswith(_SYSTEM_DIRECTORIES) or sources.is_installed(path)
    return not is_internal and not is_system and os.path.isfile(path)  # noqa: PTH113


# The handlers validate types, so that results can be serialized. The parent validates the rest.


def _handle_embed(plugin: Any, audio: Audio, message: list[int]) -> Audio:
    return validate_audio(plugin.embed(audio, np.array(message, dtype=np.int64)), "embed")


def _handle_embed_batch(plugin: Any, clips: list[Audio], messages: list[list[int]]) -> list[Audio]:
    outputs = plugin.embed_batch(clips, [np.array(bits, dtype=np.int64) for bits in messages])
    outputs = validate_batch(outputs, len(messages), "embed_batch")
    return [validate_audio(output, "embed_batch") for output in outputs]


def _handle_detect(plugin: Any, audio: Audio) -> dict[str, Any]:
    return vars(validate_detection(plugin.detect(audio), plugin))


def _handle_detect_batch(plugin: Any, clips: list[Audio]) -> list[dict[str, Any]]:
    outputs = validate_batch(plugin.detect_batch(list(clips)), len(clips), "detect_batch")
    return [vars(validate_detection(output, plugin)) for output in outputs]


def _handle_apply(plugin: Any, audio: Audio, rng_state: dict[str, Any]) -> list[Any]:
    rng = np.random.default_rng()
    rng.bit_generator.state = rng_state
    plugin.validate(audio.rate)
    params = plugin.draw(rng)
    attacked = validate_audio(plugin.apply(audio, params, rng), "apply")
    return [attacked, params, rng.bit_generator.state]


def _handle_apply_batch(plugin: Any, clips: list[Audio]) -> list[Audio]:
    for rate in {audio.rate for audio in clips}:
        plugin.validate(rate)
    outputs = validate_batch(plugin.apply_batch(list(clips)), len(clips), "apply_batch")
    return [validate_audio(output, "apply_batch") for output in outputs]


def _handle_score(plugin: Any, audio: Audio, reference: Audio) -> float:
    return validate_number(plugin.score(audio, reference), "score")


def _handle_score_batch(plugin: Any, clips: list[Audio]) -> list[float]:
    outputs = validate_batch(plugin.score_batch(list(clips)), len(clips), "score_batch")
    return [validate_number(output, "score_batch") for output in outputs]


REQUEST_HANDLERS: dict[str, Callable[..., Any]] = {
    "load": lambda plugin: None,
    "embed": _handle_embed,
    "embed_batch": _handle_embed_batch,
    "detect": _handle_detect,
    "detect_batch": _handle_detect_batch,
    "apply": _handle_apply,
    "apply_batch": _handle_apply_batch,
    "score": _handle_score,
    "score_batch": _handle_score_batch,
}


def _handle_request(request: dict[str, Any], loaded_plugins: dict[str, Any]) -> Any:
    sys.path += [entry for entry in request["search_path"] if entry not in sys.path]
    target, options = request["target"], request["options"]
    if request["call_name"] == "inspect":
        return vars(declarations.inspect_plugin(target, options, **request["arguments"]))
    key = json.dumps([target, options])
    if key not in loaded_plugins:
        import_class(target)  # it may import torch, whose generator is then seeded too
        seed_global_generators(0)
        plugin = declarations.instantiate_plugin(target, options)
        plugin.device = request["device"]
        plugin.load()
        loaded_plugins[key] = plugin
    seed_global_generators(request["seed"])
    return REQUEST_HANDLERS[request["call_name"]](loaded_plugins[key], **request["arguments"])


def _format_error_location(error: BaseException) -> str:
    frames = traceback.extract_tb(error.__traceback__)
    user_frames = [frame for frame in frames if _is_user_file(frame.filename)]
    if isinstance(error, EarmarkError) or not user_frames:
        return ""
    return f" ({Path(user_frames[-1].filename).name}, line {user_frames[-1].lineno})"


def serve_requests(requests: IO[bytes], replies: IO[bytes]) -> None:
    """Answer each message on the pipe `requests` on the pipe `replies`, until the first closes."""
    exit_with_parent(os.getppid())
    sys.dont_write_bytecode = True
    loaded_plugins: dict[str, Any] = {}
    tracker = FileReadTracker()
    while True:
        try:
            request = protocol.receive_message(requests)
        except EOFError:
            os._exit(0)  # a plugin's threads must not keep the process alive
        try:
            reply = {"result": _handle_request(request, loaded_plugins)}
        except (Exception, SystemExit) as error:
            record = protocol.encode_error(error, _format_error_location(error))
            reply = {"error": dataclasses.asdict(record)}
            if not isinstance(error, EarmarkError):
                with contextlib.suppress(OSError):  # the log may be on a full disk
                    traceback.print_exc()
        with contextlib.suppress(OSError):
            sys.stdout.flush()
        protocol.send_message(replies, {**reply, "read_files": tracker.pop_new_paths()})
