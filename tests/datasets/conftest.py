import pytest


@pytest.fixture
def make(tmp_path):
    """Creates one-byte files below tmp_path. Clip discovery never opens a file."""

    def make_files(*names):
        for name in names:
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_bytes(b"x")
        return tmp_path

    return make_files
