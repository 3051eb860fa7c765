"""Import-time patches for upstream packages that do not import on current libraries.

    with patch_imports("snac"):
        from snac import SNAC

Every patch is reverted when the block exits. Only the imported package keeps its effect.
"""

from __future__ import annotations

import contextlib
import sys
import threading
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

_MISSING = object()
_PATCH_LOCK = threading.RLock()


@contextlib.contextmanager
def patch_imports(package: str) -> Iterator[None]:
    """Make the upstream package `package` importable inside a `with` block.

    Args:
        package: Top-level import name. It must be a key of `PATCHES`.
    """
    with _PATCH_LOCK, contextlib.ExitStack() as stack:
        for patch in PATCHES[package]:
            stack.enter_context(patch())
        yield


@contextlib.contextmanager
def _override_item(namespace: dict[str, Any], name: str, value: Any) -> Iterator[None]:
    previous = namespace.get(name, _MISSING)
    namespace[name] = value
    try:
        yield
    finally:
        if previous is _MISSING:
            del namespace[name]
        else:
            namespace[name] = previous


def _stub_module(name: str, **attributes: Any) -> contextlib.AbstractContextManager[None]:
    module = ModuleType(name)
    vars(module).update(attributes)
    return _override_item(sys.modules, name, module)


def _provide_jit_script() -> contextlib.AbstractContextManager[None]:
    """torch 2.16 has no `torch.jit.script`. The decorated code also runs in eager mode."""
    import torch

    script = vars(torch.jit).get("script", lambda decorated: decorated)
    return _override_item(vars(torch.jit), "script", script)


def _provide_pkg_resources() -> contextlib.AbstractContextManager[None]:
    """setuptools 82 and later have no `pkg_resources`."""

    def get_resource_path(module: str, resource: str) -> str:
        return str(Path(str(sys.modules[module].__file__)).parent / resource)

    return _stub_module("pkg_resources", resource_filename=get_resource_path)


def _defer_librosa_resample() -> contextlib.AbstractContextManager[None]:
    """Importing `librosa.resample` starts numba, which takes seconds. Defer that to the call."""
    import librosa

    def resample_audio(*args: Any, **options: Any) -> Any:
        return librosa.core.resample(*args, **options)

    return _override_item(vars(librosa), "resample", resample_audio)


def _stub_pydub() -> contextlib.AbstractContextManager[None]:
    """pydub needs `audioop`, which Python 3.13 removed. It is used only to read audio files."""
    return _stub_module("pydub", AudioSegment=None)


@contextlib.contextmanager
def _isolate_clearvoice() -> Iterator[None]:
    """clearvoice disables all warnings, and imports two packages that FRCRN does not use."""
    with warnings.catch_warnings(), _stub_module("yamlargparse"), _stub_module("librosa"):
        yield


PATCHES: dict[str, tuple[Callable[[], contextlib.AbstractContextManager[None]], ...]] = {
    "audioseal": (_provide_jit_script,),
    "clearvoice": (_isolate_clearvoice,),
    "perth": (_defer_librosa_resample, _provide_pkg_resources),
    "silentcipher": (_stub_pydub,),
    "snac": (_provide_jit_script,),
    "speechtokenizer": (_provide_jit_script,),
}
