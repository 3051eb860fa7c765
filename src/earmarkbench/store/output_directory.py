"""A directory in which the product replaces or deletes only the files that it wrote."""

from __future__ import annotations

import contextlib
import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from earmarkbench.core.paths import write_atomically
from earmarkbench.errors import InputError
from earmarkbench.store import format_1

if TYPE_CHECKING:
    import pandas as pd

MANIFEST_NAME = ".earmark-manifest.json"
LOCK_NAME = ".earmark-lock"
# A manifest may come from someone else, so it can name only files inside its directory.
_VALID_NAME = re.compile(r"(\w[\w.-]*/)?\w[\w.-]*")


class OutputDirectory:
    """A manifest records the files that the product wrote, in named groups such as "report"."""

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).expanduser()

    @contextlib.contextmanager
    def lock(self) -> Iterator[None]:
        """Create the directory and hold its lock. Raise `InputError` if another process has it."""
        from filelock import FileLock, Timeout

        self.require_writable([])
        self.path.mkdir(parents=True, exist_ok=True)
        lock = FileLock(self.path / LOCK_NAME)
        try:
            lock.acquire(blocking=False)
        except Timeout:
            raise InputError(f"Another run is writing to {self.path}.") from None
        try:
            yield
        finally:
            lock.release()

    def list_files(self, group: str) -> list[str]:
        """Return the relative names of the files that were written in `group`."""
        return self._read_manifest().get(group, [])

    def find_foreign_files(self, names: Iterable[str]) -> list[str]:
        """Return those of the relative `names` that exist and that the product did not write."""
        owned = {name for group in self._read_manifest().values() for name in group}
        foreign = []
        for name in names:
            path = self.path / name
            if path.exists(follow_symlinks=False) and name not in owned:
                foreign.append(name)
            elif path.parent != self.path and (path.parent.is_symlink() or path.parent.is_file()):
                foreign.append(path.parent.name)
        return foreign

    def require_writable(self, names: Iterable[str]) -> None:
        """Raise `InputError` if writing the relative `names` would replace a user's file."""
        if self.path.exists() and not self.path.is_dir():
            raise InputError(f"--out must be a directory, but {self.path} is a file.")
        if foreign := self.find_foreign_files(names):
            raise InputError(
                f"{self.path / foreign[0]} was not written by earmark, and would be overwritten. "
                "Move it, or choose another --out."
            )

    def write_files(self, group: str, files: Mapping[str, bytes | Callable[[Path], Any]]) -> None:
        """Replace the files of `group`, and delete those of its files that are not in `files`.

        Args:
            group: The name under which the manifest lists these files.
            files: Maps each relative name to its bytes, or to a function that writes a given path.
        """
        self.require_writable(files)
        manifest = self._read_manifest()
        stale = [name for name in manifest.get(group, []) if name not in files]
        if not files and not stale:
            return
        # Recorded first, so that an interruption leaves no file that the manifest lacks.
        self._write_manifest({**manifest, group: [*files, *stale]})
        for name, content in files.items():
            with write_atomically(self.path / name) as temporary_path:
                if isinstance(content, bytes):
                    temporary_path.write_bytes(content)
                else:
                    content(temporary_path)
        for path in (self.path / name for name in stale):
            if path.parent == self.path or not path.parent.is_symlink():
                path.unlink(missing_ok=True)
        self._write_manifest({**manifest, group: list(files)})

    def _read_manifest(self) -> dict[str, list[str]]:
        try:
            groups = json.loads((self.path / MANIFEST_NAME).read_bytes())
            return {
                group: list(filter(_VALID_NAME.fullmatch, names)) for group, names in groups.items()
            }
        except (OSError, ValueError, TypeError, AttributeError):
            return format_1.infer_manifest(self.path)

    def _write_manifest(self, groups: Mapping[str, list[str]]) -> None:
        with write_atomically(self.path / MANIFEST_NAME) as temporary_path:
            temporary_path.write_text(json.dumps(groups, indent=1), encoding="utf-8")


def encode_csv(frame: pd.DataFrame) -> bytes:
    """Return `frame` as CSV. Text that a spreadsheet would run as a formula gets a quote prefix."""

    def escape_formula(value: Any) -> Any:
        is_formula = isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r"))
        return f"'{value}" if is_formula else value

    return str(
        frame.map(escape_formula).rename(columns=escape_formula).to_csv(index=False)
    ).encode()
