"""Text prompts for a host to synthesize."""

from __future__ import annotations

from pathlib import Path

from earmarkbench.datasets.clip import Clip, escape_file_name, expand_path
from earmarkbench.datasets.text_files import read_text_lines
from earmarkbench.errors import InputError

MAX_PROMPT_CHARACTERS = 2000


def read_prompts(path: Path) -> list[Clip]:
    """Return one clip for each non-blank line of the UTF-8 file at `path`."""
    prompts = []
    for line_number, line in enumerate(read_text_lines(expand_path(path)), 1):
        if len(line) > MAX_PROMPT_CHARACTERS:
            raise InputError(
                f"{path}, line {line_number}: the prompt has {len(line)} characters, "
                f"expected at most {MAX_PROMPT_CHARACTERS}."
            )
        # Concatenated Windows files have a byte order mark at the start of each part.
        if words := line.lstrip("\ufeff").split():
            prompts.append(" ".join(words))
    if not prompts:
        raise InputError(f"{path} has no text, expected one prompt per line.")
    corpus = escape_file_name(path.stem)
    return [
        Clip(name=f"prompt-{number:05d}", corpus=corpus, path=None, text=prompt)
        for number, prompt in enumerate(prompts, 1)
    ]
