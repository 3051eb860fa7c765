import pytest
from quality_clips import RATE, concatenate_clips, load_plugin, make_noise

from earmarkbench.contracts import calls
from earmarkbench.errors import InputError, UnavailableError, UnscorableError
from earmarkbench.metrics.wer import AddedWordErrorRate

pytest.importorskip("transformers")
pytest.importorskip("jiwer")


@pytest.fixture(scope="module")
def metric():
    metric = AddedWordErrorRate("tiny")
    try:
        return load_plugin(metric)
    except UnavailableError:
        if all(file.find() for file in metric.weights):
            raise
        pytest.skip("openai/whisper-tiny could not be downloaded")


def test_wer_is_zero_for_identical_audio_and_counts_deleted_words(metric, speech):
    assert calls.score(metric, speech, speech) == 0
    assert 0.3 < calls.score(metric, speech.fitted(len(speech) // 2), speech) < 0.8


def test_speech_after_30_s_is_transcribed(metric, shipped_clips):
    first, last = shipped_clips[:2]
    text = metric._transcriber.transcribe_audio(
        concatenate_clips(first.fitted(30 * RATE), last), "en"
    )
    assert "fresh eggs" in text
    assert "along the river" in text


def test_language_is_detected_after_leading_silence(metric, speech):
    assert (
        metric._transcriber.detect_language(concatenate_clips(make_noise(30, deviation=0), speech))
        == "en"
    )


@pytest.mark.parametrize(
    ("original", "reason"), [(make_noise(3), "no words"), (make_noise(0.1), "too short")]
)
def test_unscorable_input_reports_reason(metric, original, reason):
    with pytest.raises(UnscorableError, match=reason):
        calls.score(metric, original, original)


@pytest.mark.parametrize(
    ("transcript", "expected"), [("a x c", 2 / 4), ("a b c d e", 1 / 4), ("", 1), ("x " * 99, 1)]
)
def test_errors_are_counted_against_cached_reference_transcript(
    metric, monkeypatch, transcript, expected
):
    languages, texts = [], iter(["a b c d", transcript, transcript])
    transcriber, original = metric._transcriber, make_noise(1, seed=len(transcript))
    monkeypatch.setattr(metric, "language", "fr")
    monkeypatch.setattr(transcriber, "detect_language", lambda _: "de")
    monkeypatch.setattr(
        transcriber,
        "transcribe_audio",
        lambda _, language: languages.append(language) or next(texts),
    )
    assert [calls.score(metric, make_noise(2), original) for _ in range(2)] == [expected] * 2
    assert languages == ["fr"] * 3


@pytest.mark.parametrize(
    ("language", "text", "expected"),
    [
        ("en", " Mr. Grey's twenty-two colours...", "mister gray is 22 colors"),
        ("fr", "Où est-il ?", "où est il"),
        ("hi", "नमस्ते दुनिया।", "नमस्ते दुनिया"),
        ("zh", "你好。世界", "你 好 世 界"),
    ],
)
def test_text_is_normalised(metric, language, text, expected):
    assert metric._transcriber.normalise_text(text, language) == expected


@pytest.mark.parametrize("options", [{"model": "huge"}, {"language": "english"}])
def test_unknown_option_values_are_rejected(options):
    with pytest.raises(InputError, match="Unknown"):
        AddedWordErrorRate(**options)
