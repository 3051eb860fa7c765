"""Compilation of numba kernels on first use, with a cache on disk."""

from __future__ import annotations

import functools
from collections.abc import Callable


@functools.cache
def compile_kernel(function: Callable[..., None], signature: str) -> Callable[..., None]:
    """Return `function` compiled for `signature`, a numba type signature.

    numba caches the machine code beside the source or, if that is read-only, in the user's cache
    directory. It replaces cache files atomically, so processes may compile concurrently.
    """
    import numba

    try:
        return numba.njit(signature, cache=True)(function)
    except (RuntimeError, OSError):  # no cache directory is writable, or its disk is full
        return numba.njit(signature)(function)
