import os
import struct

import av
import numpy as np
import pytest
import scipy.signal
import soundfile

from earmarkbench import audio_files
from earmarkbench.audio import Audio
from earmarkbench.audio_files import read_audio, write_audio
from earmarkbench.errors import InputError

RATE = 16000
LOSSLESS_SUFFIXES = ["wav", "flac", "aiff", "au", "caf", "w64", "rf64", "sph"]
CODECS = {
    "mp3": "libmp3lame",
    "m4a": "aac",
    "opus": "libopus",
    "webm": "libopus",
    "aac": "aac",
    "mka": "flac",
    "mkv": "libopus",
    "mov": "aac",
}


def make_chirp(rate=RATE, seconds=3.01):
    time = np.arange(round(rate * seconds)) / rate
    return (0.4 * scipy.signal.chirp(time, 100, seconds, 3000)).astype(np.float32)


def encode_file(path, samples, rate=RATE, codec=None, **options):
    planes = np.ascontiguousarray(np.atleast_2d(samples.T))
    layout = "mono" if len(planes) == 1 else "stereo"
    with av.open(str(path), "w", options=options) as container:
        stream = container.add_stream(codec or CODECS[path.suffix[1:]], rate=rate, layout=layout)
        frame = av.AudioFrame.from_ndarray(planes, format="fltp", layout=layout)
        frame.rate, frame.pts = rate, 0
        container.mux(stream.encode(frame) + stream.encode(None))
    return path


def write_file(path, samples, rate=RATE, subtype=None):
    if path.suffix == ".mp3":  # FFmpeg 9.1 writes the wrong delay into the header
        soundfile.write(path, samples, rate, bitrate_mode="CONSTANT", compression_level=0.5)
        return path
    if path.suffix[1:] in CODECS:
        return encode_file(path, samples, rate)
    soundfile.write(path, samples, rate, subtype, format="NIST" if path.suffix == ".sph" else None)
    return path


def compute_snr(reference, audio):
    return 10 * np.log10(np.sum(reference**2) / np.sum((audio.samples - reference) ** 2))


def overwrite_bytes(path, offset, replacement):
    with path.open("r+b") as file:
        file.seek(offset)
        file.write(replacement)


def set_flac_length(path, sample_count):
    (word,) = struct.unpack(">Q", path.read_bytes()[18:26])
    overwrite_bytes(path, 18, struct.pack(">Q", word >> 36 << 36 | sample_count))


@pytest.mark.parametrize("suffix", [*LOSSLESS_SUFFIXES, "mka"])
def test_lossless_formats_round_trip(tmp_path, suffix):
    audio = read_audio(write_file(tmp_path / f"a.{suffix}", make_chirp()))
    assert audio.rate == RATE
    np.testing.assert_allclose(audio.samples, make_chirp(), atol=1e-4)


@pytest.mark.parametrize(
    ("suffix", "rate"),
    [(suffix, rate) for suffix in ("mp3", "m4a") for rate in (8000, 24000, 44100, 48000)]
    + [("ogg", rate) for rate in (8000, 16000, 44100, 48000)]
    + [("opus", 48000), ("webm", 48000), ("mkv", 48000), ("mov", 48000)],
)
def test_lossy_formats_keep_their_rate_length_and_alignment(tmp_path, suffix, rate):
    samples = make_chirp(rate)
    audio = read_audio(write_file(tmp_path / f"a.{suffix}", samples, rate))
    assert (audio.rate, len(audio)) == (rate, len(samples))
    assert compute_snr(samples, audio) > 15


def test_raw_aac_retains_its_unrecorded_encoder_delay(tmp_path):
    audio = read_audio(write_file(tmp_path / "a.aac", make_chirp()))
    assert (
        compute_snr(
            make_chirp(), audio.with_samples(audio.samples[1024:]).fitted(len(make_chirp()))
        )
        > 15
    )


def test_mp3_without_xing_header_is_fully_decoded(tmp_path):
    audio = read_audio(
        encode_file(tmp_path / "a.mp3", make_chirp(), write_xing="0", id3v2_version="0")
    )
    assert 3.01 <= audio.seconds < 3.2


def test_non_utf8_metadata_is_ignored(tmp_path):
    path = write_file(tmp_path / "a.m4a", make_chirp())
    path.write_bytes(path.read_bytes().replace(b"Lavf", b"\xe9t\xe9 "))
    assert len(read_audio(path)) == len(make_chirp())


def test_trailing_mp3_padding_is_ignored(tmp_path):
    path = write_file(tmp_path / "a.mp3", make_chirp())
    path.write_bytes(path.read_bytes() + bytes(500))
    assert len(read_audio(path)) == len(make_chirp())


def test_overestimated_duration_does_not_reject_clip(tmp_path, monkeypatch):
    noise = np.random.default_rng(0).uniform(-0.5, 0.5, 5 * RATE)
    path = write_file(tmp_path / "a.aac", np.append(np.zeros(20 * RATE), noise).astype(np.float32))
    expected = read_audio(path)
    with av.open(str(path)) as container:
        assert container.duration > 26e6
    monkeypatch.setattr(audio_files, "MAX_DURATION_SECONDS", 26)
    np.testing.assert_array_equal(read_audio(path).samples, expected.samples)


@pytest.mark.parametrize(
    ("actual_suffix", "suffix"), [("mp3", "wav"), ("wav", "mp3"), ("m4a", "WAV")]
)
def test_format_is_detected_from_content(tmp_path, actual_suffix, suffix):
    path = write_file(tmp_path / f"a.{actual_suffix}", make_chirp()).rename(
        tmp_path / f"b.{suffix}"
    )
    assert compute_snr(make_chirp(), read_audio(path)) > 15


@pytest.mark.parametrize("stem", ["größe 語", "http:a%d", os.fsdecode(b"caf\xe9")])
@pytest.mark.parametrize("suffix", ["flac", "m4a"])
def test_any_file_name_is_read(tmp_path, stem, suffix):
    path = write_file(tmp_path / f"a.{suffix}", make_chirp()).rename(tmp_path / f"{stem}.{suffix}")
    assert len(read_audio(path)) == len(make_chirp())


@pytest.mark.parametrize("suffix", ["wav", "mp3", "m4a"])
def test_stereo_is_averaged_unless_channels_cancel(tmp_path, suffix):
    left = make_chirp()
    one_sided = write_file(tmp_path / f"a.{suffix}", np.stack([left, 0 * left], axis=1))
    assert compute_snr(left / 2, read_audio(one_sided)) > 15
    with pytest.raises(InputError, match="channels cancel"):
        read_audio(write_file(tmp_path / f"b.{suffix}", np.stack([left, -0.9 * left], axis=1)))


def test_single_active_channel_is_not_cancellation(tmp_path):
    channels = np.zeros((len(make_chirp()), 16))
    channels[:, 3] = make_chirp()
    audio = read_audio(write_file(tmp_path / "a.wav", channels, subtype="FLOAT"))
    np.testing.assert_allclose(audio.samples, make_chirp() / 16)


@pytest.mark.parametrize("gain", [0, 6])
def test_silence_and_loud_float_audio_pass_unchanged(tmp_path, gain):
    stereo = np.stack([gain * make_chirp()] * 2, axis=1)
    audio = read_audio(write_file(tmp_path / "a.wav", stereo, subtype="FLOAT"))
    np.testing.assert_array_equal(audio.samples, gain * make_chirp())


@pytest.mark.parametrize(
    ("samples", "rate", "cause"),
    [
        (make_chirp() * 32768, RATE, "16-bit integer scale; divide them by 32768"),
        (make_chirp() * 300, RATE, "16-bit integer scale"),
        (np.append(make_chirp(), np.nan), RATE, "NaN"),
        (np.append(make_chirp(), -np.inf), RATE, "infinite"),
        (np.zeros(0), RATE, "no samples"),
        (make_chirp(), 16, "sample rate is 16 Hz"),
        (make_chirp(), 16_000_000, "sample rate is 16000000 Hz"),
    ],
)
def test_invalid_samples_are_rejected_with_cause(tmp_path, samples, rate, cause):
    with pytest.raises(InputError, match=cause) as error:
        read_audio(write_file(tmp_path / "a.wav", samples, rate, "FLOAT"))
    assert "a.wav" not in str(error.value)


@pytest.mark.parametrize("suffix", ["mp3", "m4a"])
def test_undecodable_packet_within_stream_is_rejected(tmp_path, suffix):
    path = write_file(tmp_path / f"a.{suffix}", make_chirp(seconds=10))
    overwrite_bytes(path, path.stat().st_size // 2, bytes(1500))
    with pytest.raises(InputError, match="corrupt"):
        read_audio(path)


@pytest.mark.parametrize("size", [0, 0xFFFFFFFF, 0x7FFFFFFF, 0x7FFFF000])
def test_streamed_wav_with_placeholder_size_is_fully_decoded(tmp_path, size):
    path = write_file(tmp_path / "a.wav", make_chirp())
    overwrite_bytes(path, 4, struct.pack("<I", size))
    overwrite_bytes(path, 40, struct.pack("<I", size))
    assert len(read_audio(path)) == len(make_chirp())


@pytest.mark.parametrize("suffix", ["wav", "mp3", "m4a", "flac", "au", "raw"])
@pytest.mark.parametrize(
    ("content", "cause"),
    [(b"", "empty"), (b"<html>Not found</html>\n" * 99, "not a known audio format")],
    ids=["empty", "text"],
)
def test_non_audio_content_is_rejected(tmp_path, suffix, content, cause):
    path = tmp_path / f"a.{suffix}"
    path.write_bytes(content)
    with pytest.raises(InputError, match=cause):
        read_audio(path)


def test_missing_and_special_files_are_rejected(tmp_path):
    with pytest.raises(InputError, match="does not exist"):
        read_audio(tmp_path / "a.wav")
    with pytest.raises(InputError, match="not a regular file"):
        read_audio(tmp_path)
    os.mkfifo(tmp_path / "fifo.wav")
    for path in (tmp_path / "fifo.wav", os.devnull):
        with pytest.raises(InputError, match="not a regular file"):
            read_audio(path)


@pytest.mark.parametrize(
    ("name", "playlist"),
    [
        ("list.mp3", "ffconcat version 1.0\nfile a.mp3\n"),
        ("list.m3u8", "#EXTM3U\n#EXT-X-TARGETDURATION:4\n#EXTINF:3,\na.mp3\n#EXT-X-ENDLIST\n"),
    ],
)
def test_a_playlist_is_not_followed(tmp_path, monkeypatch, name, playlist):
    monkeypatch.chdir(tmp_path)
    write_file(tmp_path / "a.mp3", make_chirp())
    (tmp_path / name).write_text(playlist)
    with pytest.raises(InputError, match="not a known audio format"):
        read_audio(tmp_path / name)


def test_exactly_thirty_minutes_are_read(tmp_path):
    assert read_audio(write_file(tmp_path / "a.flac", np.zeros(1_800_000), 1000)).seconds == 1800


@pytest.mark.parametrize("suffix", ["wav", "ogg", "mp3", "m4a", "webm", "aac"])
def test_overlong_clip_is_rejected_before_decoding(tmp_path, monkeypatch, suffix):
    monkeypatch.setattr(audio_files, "MAX_DURATION_SECONDS", 2)
    monkeypatch.setattr(audio_files, "_downmix_blocks", lambda *_: pytest.fail("decoded"))
    with pytest.raises(InputError, match="split it"):
        read_audio(write_file(tmp_path / f"a.{suffix}", make_chirp()))


def test_duration_limit_applies_without_header_duration(tmp_path, monkeypatch):
    path = write_file(tmp_path / "a.flac", make_chirp())
    set_flac_length(path, 0)
    assert len(read_audio(path)) == len(make_chirp())
    monkeypatch.setattr(audio_files, "MAX_DURATION_SECONDS", 2)
    with pytest.raises(InputError, match="split it"):
        read_audio(path)


def test_wav_is_written_as_float_without_timestamp(tmp_path):
    path = tmp_path / "new" / "größe.WAV"
    write_audio(path, Audio(5 * make_chirp(), 22050))
    assert (soundfile.info(path).subtype, soundfile.info(path).samplerate) == ("FLOAT", 22050)
    np.testing.assert_array_equal(read_audio(path).samples, 5 * make_chirp())
    assert b"PEAK" not in path.read_bytes()[:100]


def test_flac_is_written_as_24_bits_up_to_full_scale(tmp_path):
    samples = np.append(make_chirp(), [1, -1])
    write_audio(tmp_path / "a.flac", Audio(samples, RATE))
    assert soundfile.info(tmp_path / "a.flac").subtype == "PCM_24"
    np.testing.assert_allclose(read_audio(tmp_path / "a.flac").samples, samples, atol=2**-23)


@pytest.mark.parametrize(
    ("name", "audio", "cause"),
    [
        ("a.flac", Audio(3 * make_chirp(), RATE), "would clip"),
        ("a.flac", Audio(make_chirp(), 10_000_000), "cannot be written"),
        ("a.mp3", Audio(make_chirp(), RATE), r"\.wav or \.flac"),
        ("a.wav", Audio(np.array([np.nan]), RATE), "NaN"),
    ],
)
def test_failed_write_preserves_existing_file(tmp_path, name, audio, cause):
    (tmp_path / name).write_text("old")
    with pytest.raises(InputError, match=cause):
        write_audio(tmp_path / name, audio)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize("channel_count", [1, 2, 6])
@pytest.mark.parametrize(
    ("suffix", "subtype"),
    [("wav", subtype) for subtype in ("PCM_U8", "PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE")]
    + [
        ("wav", "ULAW"),
        ("wav", "ALAW"),
        ("flac", "PCM_S8"),
        ("flac", "PCM_16"),
        ("flac", "PCM_24"),
    ],
)
def test_wav_and_flac_are_bit_identical_to_libsndfile(tmp_path, suffix, subtype, channel_count):
    """The decoded samples are hashed into the seeds."""
    noise = np.random.default_rng(0).uniform(-1, 1, (20_001, channel_count))
    noise[:3] = [[1], [-1], [-0.0]]
    path = write_file(tmp_path / f"a.{suffix}", noise, subtype=subtype)
    channels, _ = soundfile.read(path, dtype="float32", always_2d=True)
    expected = channels[:, 0] if channel_count == 1 else channels.mean(axis=1, dtype=np.float64)
    assert read_audio(path).samples.tobytes() == expected.astype(np.float32).tobytes()


@pytest.mark.parametrize("suffix", ["wav", "flac", "aiff", "sph"])
def test_truncated_file_gives_its_remaining_samples(tmp_path, capfd, suffix):
    path = write_file(tmp_path / f"a.{suffix}", make_chirp())
    os.truncate(path, path.stat().st_size // 2)
    audio = read_audio(path)
    assert 1 < audio.seconds < 2.5
    np.testing.assert_allclose(audio.samples, make_chirp()[: len(audio)], atol=1e-4)
    assert capfd.readouterr().err == ""


def remux_file(source, target, timestamp_offset=0):
    with av.open(str(source)) as reader, av.open(str(target), "w") as writer:
        stream = writer.add_stream_from_template(reader.streams.audio[0])
        for packet in reader.demux():
            if packet.pts is not None:
                packet.pts = packet.dts = packet.pts + timestamp_offset
                packet.stream = stream
                writer.mux(packet)
    return target


@pytest.mark.parametrize("timestamp_offset", [0, 7, 500])
def test_opus_remuxed_from_webm_has_no_lag(tmp_path, timestamp_offset):
    samples = make_chirp(48000)
    webm = write_file(tmp_path / "a.webm", samples, 48000)
    audio = read_audio(remux_file(webm, tmp_path / "a.opus", timestamp_offset))
    assert audio.seconds == pytest.approx(3.01, abs=0.02)
    assert compute_snr(samples, audio.fitted(len(samples))) > 15


def test_opus_is_decoded_at_48_khz(tmp_path):
    audio = read_audio(write_file(tmp_path / "a.opus", make_chirp()))
    assert audio.rate == 48000
    assert compute_snr(make_chirp(48000), audio) > 15


def test_mp3_in_wav_container_is_decoded(tmp_path):
    path = encode_file(tmp_path / "a.wav", make_chirp(), codec="libmp3lame")
    assert 3.01 <= read_audio(path).seconds < 3.2


def test_audio_stream_of_video_is_decoded(tmp_path):
    with av.open(str(tmp_path / "a.mkv"), "w") as container:
        video = container.add_stream("ffv1", rate=1, width=16, height=16)
        stream = container.add_stream("flac", rate=RATE, layout="mono")
        frame = av.AudioFrame.from_ndarray(make_chirp()[None], format="fltp", layout="mono")
        frame.rate, frame.pts = RATE, 0
        container.mux(video.encode(av.VideoFrame(16, 16, "yuv420p")) + video.encode(None))
        container.mux(stream.encode(frame) + stream.encode(None))
    np.testing.assert_allclose(read_audio(tmp_path / "a.mkv").samples, make_chirp(), atol=1e-4)


def encode_shorten(samples, block_size=256):
    """Return mono 16-bit `samples` as a Shorten 2 stream without prediction."""

    def encode_rice(value, width):
        return "0" * (value >> width) + f"{value % (1 << width) | 1 << width:b}"

    # Sample type, channel count, block size, LPC order, mean window and skipped bytes.
    bits = "".join(
        encode_rice(9, 2) + encode_rice(field, 9) for field in (5, 1, block_size, 0, 0, 0)
    )
    for block in samples.reshape(-1, block_size).tolist():
        bits += encode_rice(0, 2) + encode_rice(13, 3)
        bits += "".join(
            encode_rice(2 * value if value >= 0 else ~(2 * value), 14) for value in block
        )
    bits += encode_rice(4, 2)
    bits += "0" * (-len(bits) % 32)
    return b"ajkg\x02" + int(bits, 2).to_bytes(len(bits) // 8)


def test_shorten_compressed_sphere_is_decoded(tmp_path):
    samples = (make_chirp()[:16384] * 32768).astype(np.int16)
    header = (
        f"NIST_1A\n   1024\nsample_count -i {len(samples)}\nsample_rate -i {RATE}\n"
        "channel_count -i 1\nsample_n_bytes -i 2\nsample_byte_format -s2 01\n"
        "sample_coding -s26 pcm,embedded-shorten-v2.00\nend_head\n"
    )
    (tmp_path / "a.sph").write_bytes(header.ljust(1024).encode() + encode_shorten(samples))
    np.testing.assert_array_equal(read_audio(tmp_path / "a.sph").samples, samples / 32768)


def test_home_directory_is_expanded(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    write_audio("~/a.wav", Audio(make_chirp(), RATE))
    assert (tmp_path / "a.wav").is_file()
    np.testing.assert_array_equal(read_audio("~/a.wav").samples, make_chirp())


@pytest.mark.parametrize(
    "name",
    [
        "mp3_inside.wav",
        "remuxed_from_webm.opus",
        "streamed_size_zero.wav",
        "transcoded_from_matroska.opus",
        "video.mkv",
    ],
)
def test_reference_files_are_fully_decoded(shared_data, name):
    assert 3 <= read_audio(shared_data / "inputs" / name).seconds < 3.1
