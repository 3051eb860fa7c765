import dataclasses

import pytest
from quality_clips import load_plugin, make_bursts, make_noise
from seeded_metrics import make_mosnet_layers, write_mosnet_checkpoint

from earmarkbench.contracts import calls
from earmarkbench.core.hashing import hash_file
from earmarkbench.errors import UnavailableError, UnscorableError
from earmarkbench.metrics.mosnet import CHECKPOINT, MosNet

h5py = pytest.importorskip("h5py")

CLIP = make_bursts(3, 0.2, 0.1)

# From the upstream model in Keras 3, given `make_mosnet_layers` and librosa's STFT of CLIP.
KERAS_EVERY_EIGHTH_FRAME = [0.49236, 0.33955, 0.42807, 0.30859, 0.12384, 0.26665, -0.00162, 0.10846]
KERAS_SCORE = 0.23363


@pytest.fixture
def load_mosnet(tmp_path, monkeypatch):
    monkeypatch.setenv("EARMARK_WEIGHTS", str(tmp_path))

    def load_from_layers(layers, root="/", string_dtype="S"):
        path = tmp_path / CHECKPOINT.name
        write_mosnet_checkpoint(path, layers, root, string_dtype)
        metric = MosNet()
        blob = hash_file(path, "sha1", b"blob %d\0" % path.stat().st_size)
        metric.weights = (dataclasses.replace(CHECKPOINT, git_blob=blob),)
        return load_plugin(metric)

    return load_from_layers


@pytest.mark.parametrize(
    ("root", "string_dtype"), [("/", "S"), ("model_weights", h5py.string_dtype())]
)
def test_mosnet_matches_keras(load_mosnet, root, string_dtype):
    metric = load_mosnet(make_mosnet_layers(), root, string_dtype)
    assert metric.compute_frame_scores([CLIP])[0, ::8] == pytest.approx(
        KERAS_EVERY_EIGHTH_FRAME, abs=5e-5
    )
    assert calls.score(metric, CLIP, CLIP) == pytest.approx(KERAS_SCORE, abs=5e-5)


def test_clip_shorter_than_one_frame_is_unscorable(load_mosnet):
    with pytest.raises(UnscorableError, match="too short"):
        calls.score(load_mosnet(make_mosnet_layers()), make_noise(0.01), CLIP)


def test_incomplete_or_unpinned_weights_are_rejected(load_mosnet):
    with pytest.raises(UnavailableError, match="contains 32 weight arrays"):
        load_mosnet(make_mosnet_layers()[:-1])
    with pytest.raises(UnavailableError, match="does not fit"):
        load_mosnet(make_mosnet_layers()[::-1])
    with pytest.raises(UnavailableError, match="hash differs"):
        MosNet().load()


def test_batched_scores_match_single_clip_scores(load_mosnet):
    metric = load_mosnet(make_mosnet_layers())
    clips = [CLIP, CLIP.with_samples(CLIP.samples[::-1] / 3)]
    single_scores = [calls.score(metric, clip, clip) for clip in clips]
    assert calls.score_batch(metric, clips) == pytest.approx(single_scores, abs=1e-5)
    assert single_scores[0] != pytest.approx(single_scores[1], abs=1e-3)
