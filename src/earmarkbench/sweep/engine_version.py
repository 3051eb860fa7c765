"""The fingerprint of the code and the libraries that every result passes through."""

from earmarkbench.core.hashing import get_file_sha256, hash_values
from earmarkbench.core.paths import PACKAGE_DIRECTORY
from earmarkbench.registry.readiness import get_installed_version

ENGINE_LIBRARIES = ("numpy", "scipy", "soxr", "soundfile", "av")
# No table of built-in plugins is among these, so adding a plugin keeps the cache valid.
ENGINE_SOURCES = (
    *("audio*.py", "contracts/*.py", "core/*.py", "isolation/*.py", "registry/loading.py"),
    *(f"sweep/{name}.py" for name in ("cache", "executor", "graph", "operations", "runtime")),
    *("metrics/alignment.py", "metrics/watermark_spectrum.py"),
)


def compute_engine_fingerprint() -> str:
    paths = sorted(path for pattern in ENGINE_SOURCES for path in PACKAGE_DIRECTORY.glob(pattern))
    versions = [get_installed_version(name) for name in ENGINE_LIBRARIES]
    return hash_values([get_file_sha256(path) for path in paths], versions)
