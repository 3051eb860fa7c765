"""The speech of results/: Asterisk's recorded prompts, as Debian ships them.

    apt-get install asterisk-core-sounds-{en,fr,it}-g722

Allison Smith (English) and June Wallack (French) read them under CC BY-SA 3.0, and Carlo Flora
(Italian) under CC BY 3.0.
"""

from __future__ import annotations

import hashlib
from pathlib import Path

import av
import numpy as np
import soundfile

SOUNDS_DIRECTORY = Path("/usr/share/asterisk/sounds")
VOICES = {"english": "en_US_f_Allison", "french": "fr_CA_f_June", "italian": "it_IT_m_Carlo"}
NON_SPEECH_KEYWORDS = ("silence", "beep", "tone", "monkeys", "confbridge-join", "confbridge-leave")
BYTES_PER_SECOND = 8000


def write_manifest(directory: Path, per_voice: int, min_seconds: float, max_seconds: float) -> Path:
    """Decode `per_voice` prompts of each speaker into `directory`, chosen by a hash of the name."""
    lines = ["path,corpus,speaker"]
    for language, voice in VOICES.items():
        names = [
            path.relative_to(SOUNDS_DIRECTORY / voice).as_posix()
            for path in (SOUNDS_DIRECTORY / voice).rglob("*.g722")
            if min_seconds <= path.stat().st_size / BYTES_PER_SECOND <= max_seconds
        ]
        names = [name for name in names if not any(word in name for word in NON_SPEECH_KEYWORDS)]
        if len(names) < per_voice:
            raise SystemExit(f"{SOUNDS_DIRECTORY / voice} has too few prompts.\n{__doc__}")
        names.sort(key=lambda name: hashlib.sha256(f"{voice}/{name}".encode()).digest())
        for name in names[:per_voice]:
            target = Path(language, name).with_suffix(".flac")
            (directory / target).parent.mkdir(parents=True, exist_ok=True)
            with av.open(str(SOUNDS_DIRECTORY / voice / name), format="g722") as file:
                frames = [frame.to_ndarray()[0] for frame in file.decode(audio=0)]
            soundfile.write(directory / target, np.concatenate(frames), 16000)
            lines.append(f"{target.as_posix()},{language},{voice}")
    manifest = directory / "clips.csv"
    manifest.write_text("\n".join(lines))
    return manifest
