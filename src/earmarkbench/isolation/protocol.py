"""The messages between a plugin process and its parent: one line of JSON each."""

from __future__ import annotations

import base64
import json
from dataclasses import dataclass
from typing import IO, Any

import numpy as np

import earmarkbench.errors as errors
from earmarkbench.audio import Audio

# Distinguishes messages from other output on the pipe, such as an interpreter's start-up banner.
MARKER = b"\x00earmark "


def send_message(pipe: IO[bytes], message: dict[str, Any]) -> None:
    """Write `message`, whose values may include `Audio` and arrays, to `pipe`."""
    pipe.write(b"\n" + MARKER + json.dumps(message, default=_encode_value).encode() + b"\n")
    pipe.flush()


def receive_message(pipe: IO[bytes]) -> dict[str, Any]:
    """Return the next message on `pipe`, or raise `EOFError` if it is closed."""
    for line in pipe:
        if line.startswith(MARKER) and line.endswith(b"\n"):
            return dict(json.loads(line[len(MARKER) :], object_hook=_decode_object))
    raise EOFError


def to_json_value(value: Any) -> Any:
    """Return a JSON value for a `value` that `json` cannot encode, such as an array or a path."""
    return value.tolist() if isinstance(value, (np.ndarray, np.generic)) else str(value)


def _encode_value(value: Any) -> Any:
    if isinstance(value, Audio):
        return {"$audio": base64.b64encode(value.samples.data).decode(), "rate": value.rate}
    return to_json_value(value)


def _decode_object(fields: dict[str, Any]) -> Any:
    if "$audio" not in fields:
        return fields
    samples = np.frombuffer(base64.b64decode(fields["$audio"]), dtype=np.float32)
    return Audio(samples.copy(), fields["rate"])


@dataclass(frozen=True)
class ErrorRecord:
    """An exception, as it crosses the process boundary."""

    type_name: str
    """The name of a class in `errors`, "OSError" or "MemoryError"."""

    message: str
    code: int | None = None
    """The errno of an `OSError`, or the exit code of a `ProcessCrashError`."""


def encode_error(error: BaseException, location: str = "") -> ErrorRecord:
    """Return the record of `error`, with the source `location` appended to its message."""
    cause: BaseException | None = error
    while cause is not None and not errors.is_machine_error(cause):
        cause = cause.__cause__
    error = cause or error
    if errors.is_out_of_memory(error):
        return ErrorRecord("MemoryError", f"{error}{location}")
    if isinstance(error, OSError) and isinstance(error.errno, int):
        file_name = f": {error.filename!r}" if error.filename else ""
        return ErrorRecord("OSError", f"{error.strerror}{file_name}{location}", error.errno)
    type_names = (cls.__name__ for cls in type(error).__mro__ if cls.__module__ == errors.__name__)
    return ErrorRecord(
        next(type_names, "PluginError"),
        errors.format_error(error) + location,
        error.exit_code if isinstance(error, errors.ProcessCrashError) else None,
    )


def decode_error(record: ErrorRecord) -> Exception:
    """Return the exception that `record` describes."""
    if record.type_name == "MemoryError":
        return MemoryError(record.message)
    if record.type_name == "OSError":
        return OSError(record.code, record.message)
    if record.type_name == "ProcessCrashError":
        return errors.ProcessCrashError(record.message, record.code)
    error: Exception = getattr(errors, record.type_name)(record.message)
    return error
