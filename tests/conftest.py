import os
import shutil
import tempfile
from pathlib import Path

import pytest

# Set before any library reads them. One math thread is also what a sweep's workers use.
for variable in ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
    os.environ[variable] = "1"

SHARED_DATA = Path(__file__).parents[2] / "shared" / "data"


@pytest.fixture(scope="session", autouse=True)
def _use_temporary_cache():
    with tempfile.TemporaryDirectory() as directory, pytest.MonkeyPatch.context() as patch:
        patch.setenv("EARMARK_CACHE", directory)
        patch.setenv("UV_OFFLINE", "1")  # or a plugin's environment is built on first use
        patch.delenv("EARMARK_WEIGHTS", raising=False)
        yield


@pytest.fixture(scope="session")
def shared_data():
    """Reference data that may not be redistributed."""
    if not SHARED_DATA.is_dir():
        pytest.skip("the reference data in ../shared/data is absent")
    return SHARED_DATA


@pytest.fixture(scope="session")
def shipped_clips():
    """The shipped clips, at 16 kHz."""
    from earmarkbench.audio_files import read_audio
    from earmarkbench.core.paths import SHIPPED_CLIPS_DIRECTORY

    return [
        read_audio(path).resampled(16000) for path in sorted(SHIPPED_CLIPS_DIRECTORY.glob("*.flac"))
    ]


@pytest.fixture(scope="session")
def speech(shipped_clips):
    return shipped_clips[0]


@pytest.fixture(scope="session")
def mimi_weights():
    from earmarkbench.attacks.neural.codecs import Mimi
    from earmarkbench.errors import UnavailableError

    try:
        return [file.path() for file in Mimi.weights]
    except UnavailableError as error:
        pytest.skip(str(error))


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=chromium, args=["--disable-background-networking"]
        )
