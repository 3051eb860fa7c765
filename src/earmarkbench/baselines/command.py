"""A watermarking program, wrapped by its command lines."""

from __future__ import annotations

import io
import re
import shlex
import shutil
import signal
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from earmarkbench.audio import Audio
from earmarkbench.audio_files import read_audio
from earmarkbench.contracts import Detection, Method
from earmarkbench.errors import (
    ContractError,
    InputError,
    PluginError,
    ProcessCrashError,
    UnavailableError,
)

_PLACEHOLDER = re.compile(r"\{(input|output|bits|hex)\}")
# A wrapper script exits with 128 + N if signal N killed its program.
_KILLED_EXIT_CODES = (128 + signal.SIGKILL, 128 + signal.SIGTERM)
_MAX_PATH_LENGTH = 250
_MIN_FREE_BYTES = 1 << 20


@dataclass
class Command(Method):
    """Any program, by its `embedder` and `detector` command lines. No shell is involved.

    Args:
        embedder: The command line that embeds. {input} and {output} are WAV files, and the
            message is {bits} (0110...) or {hex}.
        detector: The command line that detects in the WAV file {input}.
        bits: The payload size.
        rate: The sample rate of the WAV files in Hz. Default: that of the audio.
        pattern: A regular expression whose groups `bits` or `hex`, and `score`, parse the
            detector's output; no match is a miss. Default: the message alone, or nothing.
        threshold: The score at or above which audio counts as watermarked.
        min_seconds: The shortest clip that the program accepts, in seconds.
        miss_status: The exit code by which the detector reports a miss.
        pcm16: Write 16-bit integer files instead of float files.
        files: Other files or directories that the programs read.
    """

    embedder: str = ""
    detector: str = ""
    bits: int = 16
    rate: int | None = None
    pattern: str | None = None
    threshold: float | None = None
    min_seconds: float = 0.0
    miss_status: int | None = None
    pcm16: bool = False
    files: tuple[Path, ...] = ()

    runs_commands = True

    def __post_init__(self) -> None:
        try:
            self._embedder, self._detector = shlex.split(self.embedder), shlex.split(self.detector)
            groups = set(re.compile(self.pattern or "").groupindex)
        except (ValueError, re.error) as error:
            raise InputError(f"embedder, detector or pattern cannot be parsed: {error}") from None
        if set(_PLACEHOLDER.findall(self.detector)) - {"input"}:
            raise InputError("detector may contain only {input}: it must not see the message")
        if "{hex}" in self.embedder and self.bits % 4:
            raise InputError(f"{{hex}} needs bits to be a multiple of 4, got {self.bits}")
        if self.pattern and self.bits and not groups & {"bits", "hex"}:
            raise InputError("pattern needs a group (?P<bits>...) or (?P<hex>...)")
        if ("score" in groups) != (self.threshold is not None):
            raise InputError("threshold and a pattern group (?P<score>...) must be given together")
        programs = [shutil.which(line[0]) for line in (self._embedder, self._detector) if line]
        values = [argument.rpartition("=")[2] for argument in self._embedder + self._detector]
        paths = [Path(text) for text in programs + values if text and len(text) < _MAX_PATH_LENGTH]
        mentioned_files = [path for path in paths if path.is_file()]
        self.files = tuple(Path(path).absolute() for path in (*self.files, *mentioned_files))

    def validate(self, rate: int) -> None:
        if "{input}" not in self.detector:
            raise InputError("give the detector's command line: detector='PROGRAM {input}'")
        if self.embedder and not {"input", "output"} <= set(_PLACEHOLDER.findall(self.embedder)):
            raise InputError("the embedder's command line needs {input} and {output}")

    def load(self) -> None:
        for line in (self._embedder, self._detector):
            if line and not shutil.which(line[0]):
                raise UnavailableError(f"the program {line[0]} is not on the PATH.")

    def embed(self, audio: Audio, message: np.ndarray) -> Audio:
        if not self._embedder:
            raise InputError("give the embedder's command line, or a manifest of watermarked audio")
        bits = "".join(map(str, message))
        hexadecimal = f"{int(bits or '0', 2):0{self.bits // 4}x}"
        with tempfile.TemporaryDirectory() as directory:
            output_path = Path(directory) / "output.wav"
            values = {"output": str(output_path), "bits": bits, "hex": hexadecimal}
            self._run_program(self._embedder, audio, Path(directory), values)
            try:
                return read_audio(output_path)
            except InputError as error:
                raise ContractError(
                    f"the embedder's output cannot be read ({error}). Write WAV to {{output}}."
                ) from None

    def detect(self, audio: Audio) -> Detection:
        with tempfile.TemporaryDirectory() as directory:
            stdout = self._run_program(self._detector, audio, Path(directory), {}, self.miss_status)
        return self._parse_detection(stdout.strip())

    def _parse_detection(self, stdout: str) -> Detection:
        default_pattern = rf"^(?:(?P<bits>[01]{{{self.bits}}})|(?:0x)?(?P<hex>[0-9a-fA-F]+))\Z"
        match = re.search(self.pattern or default_pattern, stdout)
        if stdout and not match and not self.pattern:
            raise ContractError(f"the detector printed {stdout[:80]!r}; give a pattern to parse it")
        groups = match.groupdict() if match else {}
        try:
            hex_bits = "".join(f"{int(digit, 16):04b}" for digit in groups.get("hex") or "")
            bits = [int(digit) for digit in groups.get("bits") or hex_bits]
            score = float(groups["score"]) if groups.get("score") else None
        except ValueError:
            raise ContractError(
                f"pattern captured {groups}. Make `bits` match only 0 and 1, `hex` only "
                "hexadecimal digits, and `score` only a number."
            ) from None
        return Detection(np.array(bits) if bits else None, score)

    def _run_program(
        self,
        command_line: list[str],
        audio: Audio,
        directory: Path,
        placeholder_values: dict[str, str],
        miss_status: int | None = None,
    ) -> str:
        import soundfile

        # libsndfile does not report errno, so Python writes the file.
        wav, subtype = io.BytesIO(), "PCM_16" if self.pcm16 else "FLOAT"
        soundfile.write(wav, audio.samples, audio.rate, subtype, format="WAV")
        input_path = directory / "input.wav"
        input_path.write_bytes(wav.getvalue())
        values = {**placeholder_values, "input": str(input_path)}
        arguments = [
            _PLACEHOLDER.sub(lambda match: values[match[1]], text) for text in command_line
        ]
        process = subprocess.run(
            arguments, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace"
        )
        _require_free_space(directory, max(_MIN_FREE_BYTES, 2 * audio.samples.nbytes))
        exit_code = process.returncode
        if exit_code == miss_status:
            return ""
        if not exit_code:
            return process.stdout
        stderr_tail = process.stderr.strip()[-200:]
        if exit_code < 0 or exit_code in _KILLED_EXIT_CODES:
            signal_number = -exit_code if exit_code < 0 else exit_code - 128
            message = f"{command_line[0]} was killed by signal {signal_number}. {stderr_tail}"
            raise ProcessCrashError(message.strip(), -signal_number)
        raise PluginError(f"{command_line[0]} exited with status {exit_code}. {stderr_tail}")


def _require_free_space(directory: Path, byte_count: int) -> None:
    """Raise the `OSError` of a full disk or quota, which a program may not report.

    On a full disk it may exit with any status, write a truncated file, or print nothing.
    """
    with tempfile.TemporaryFile(dir=directory) as file:
        file.write(bytes(byte_count))
