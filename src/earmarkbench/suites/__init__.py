"""The built-in suites, as YAML files."""

from pathlib import Path


def list_built_in_suites() -> dict[str, Path]:
    """Return the path of each built-in suite, by name in sorted order."""
    paths = sorted(Path(__file__).parent.glob("*.yaml"), key=lambda path: path.stem)
    return {path.stem: path for path in paths}
