import contextlib
import os

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from earmarkbench.datasets import Clip, find_clips
from earmarkbench.errors import InputError


@pytest.fixture
def read_manifest(make):
    root = make("a.wav", "sub/é 1.flac", "m/a.wav", "m/b.wav", "x, y.wav")

    def write_and_read(text, name="clips.csv"):
        (root / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return find_clips([root / name])

    return write_and_read


@pytest.mark.parametrize(
    "text",
    [
        "path\na.wav\nsub/é 1.flac\n",
        "a.wav\nsub/é 1.flac",
        '# my clips\n"./a.wav"\n\n# more\n"sub/é 1.flac"\n',
        "\ufeffPath\r\na.wav\r\nsub\\é 1.flac\r\n",
        "path\na.wav\nsub/e\u0301 1.flac\n",
        "path\ra.wav\rsub/é 1.flac\r",
        "sep=;\nid; File Name ;seconds\n1; a.wav ;1,5\n;;\n2;sub/é 1.flac;2,5\n",
        "audio_filepath\ttext\na.wav\tone, two; three\nsub/é 1.flac\n",
        'text\tpath\n"one\ta.wav\ntwo"\tsub/é 1.flac\n',
        'path\ttext\n"a.wav"\t"One," he said\nsub/é 1.flac\t"two\n',
        'path\ttext\na.wav\t"two\nlines"\nsub/é 1.flac\t\n',
        "wav|text\na.wav|one\nsub/é 1.flac|two\n",
        "Audio files,,\nMade in May,,\n,,\n,path,\n,a.wav,\n,sub/é 1.flac,\n",
        'filename,path,text\nx,a.wav,"two\nlines"\ny,sub/é 1.flac,\n',
        "path,n\na.wav,1\npath,n\nsub/é 1.flac,2\n",
        "path,corpus\n{root}/a.wav,\n{root}/m/../sub/é 1.flac,\n",
    ],
)
def test_manifest_dialects_give_same_clips(read_manifest, tmp_path, text):
    expected = [Clip(name, tmp_path.name, tmp_path / name) for name in ("a.wav", "sub/é 1.flac")]
    assert read_manifest(text.format(root=tmp_path)) == expected


def test_corpus_column_quoted_commas_and_missing_files_are_accepted(read_manifest):
    clips = read_manifest('path,Dataset\n"x, y.wav",one\ngone.wav,two\n')
    assert [(clip.name, clip.corpus) for clip in clips] == [
        ("gone.wav", "two"),
        ("x, y.wav", "one"),
    ]
    assert [clip.name for clip in read_manifest("x, y.wav\n")] == ["x, y.wav"]


def test_corpus_names_are_case_insensitive(read_manifest):
    assert {clip.corpus for clip in read_manifest("path,corpus\na.wav,VCTK\nm/a.wav,vctk")} == {
        "VCTK"
    }


def test_clip_names_have_no_parent_components(read_manifest, tmp_path):
    clips = read_manifest("../m/a.wav\n../m/b.wav\n", "sub/list.txt")
    assert clips == [Clip(name, "sub", tmp_path / "m" / name) for name in ("a.wav", "b.wav")]


@pytest.mark.parametrize(
    "header",
    ["path,message,original", "marked,message,original", "Marked file,Payload (bits),path"],
)
def test_externally_watermarked_audio_is_listed_with_messages(read_manifest, tmp_path, header):
    assert read_manifest(f"{header}\nm/a.wav,00000101,a.wav\nm/b.wav,0x0F,\n") == [
        Clip("m/a.wav", tmp_path.name, tmp_path / "a.wav", tmp_path / "m/a.wav", "00000101"),
        Clip("m/b.wav", tmp_path.name, None, tmp_path / "m/b.wav", "00001111"),
    ]


@pytest.mark.parametrize("text", ["marked\nm/a.wav\n", "marked,message\nm/a.wav,\n"])
def test_message_column_is_optional(read_manifest, tmp_path, text):
    assert read_manifest(text) == [Clip("m/a.wav", tmp_path.name, None, tmp_path / "m/a.wav")]


@pytest.mark.parametrize("cell", ["'0101", '="0101"', "0b0101", "01 01", '"[0, 1, 0, 1]"', "0X5"])
def test_message_notations_give_same_bits(read_manifest, cell):
    assert read_manifest(f"path,message\na.wav,{cell}\n")[0].message == "0101"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("path,message\na.wav,101\nm/a.wav,1101", "line 2: .*'101' has 3 bits.*line 3 has 4.*0x"),
        ("path,message\na.wav,1.01E+15", r"line 2: a spreadsheet .*'1.01E\+15'.*0x"),
        ("path;message\na.wav;1,01E+15", "line 2: a spreadsheet"),
        ("path,message\na.wav,101.0", "line 2: a spreadsheet"),
        ("path,message\na.wav,5a3c", "line 2: .*'5a3c' is neither bits"),
        ("path,message\na.wav,01\n\nm/a.wav,", "line 4: the message is empty"),
        ("marked,message\na.wav,01\nm/a.wav", "line 3: the message is empty"),
        ("Title\npath\na.wav\n./a.wav", "line 4: './a.wav' is already on line 3"),
        ("path,corpus\na.wav,x\n,y", "line 3: the 'path' cell is empty"),
        ("path,corpus\na.wav,x, y", "line 2: 'y' has no column"),
        ("path\na.wav\nTotal: 1", "line 3: 'Total: 1' is not the name of an audio file"),
        ("a.wav,0101", "line 1: 'a.wav,0101' .* need a header"),
        ("file,audio\na.wav,m/a.wav", "line 1: 'file' and 'audio' could each be the path"),
        ("path,original\nm/a.wav,a.wav", "'path' is ambiguous"),
        ("original,message\na.wav,01", "no watermarked files"),
        ('path,text\na.wav,"one\nm/a.wav,two', "line 2: a quotation mark is never closed"),
        ("path\nC:\\data\\a.wav", "line 2: .*does not exist, nor does any other"),
        ("LJ001-0001|Printing", "lists no audio files: it starts with 'LJ001"),
        ("", "it is empty"),
        ("path\né.wav".encode("cp1252"), "line 2: the byte 0xe9 .* CSV UTF-8"),
        ("path\na.wav".encode("utf-16"), "CSV UTF-8"),
        ("path\na.wav".encode("utf-16-le"), "CSV UTF-8"),
    ],
)
def test_malformed_manifest_reports_cause(read_manifest, text, message):
    with pytest.raises(InputError, match=message):
        read_manifest(text)


def test_messages_rounded_to_fifteen_digits_are_rejected(read_manifest):
    def make_manifest(last_bit):
        rows = "".join(f"{i}.wav,1{i:014b}{last_bit(i)}\n" for i in range(20))
        return f"path,message\na.wav,{'1' * 15}0\n{rows}"

    assert len(read_manifest(make_manifest(lambda i: i % 2))) == 21
    with pytest.raises(InputError, match=r"line 2: .*only zeros after 15 digits"):
        read_manifest(make_manifest(lambda i: 0))


@pytest.mark.parametrize("cell", ["1011010011010110", "1 011 010 011 010 110", "1" * 15 + "0" * 17])
def test_shared_message_that_may_be_rounded_is_rejected(read_manifest, cell):
    with pytest.raises(InputError, match=r"line 2: .*ambiguous.*spreadsheet rounds"):
        read_manifest(f"path,message\na.wav,{cell}\nm/a.wav,{cell}\n")


@pytest.mark.parametrize(
    "second_cell", ["0011010011010110", "1011010011010111"], ids=["leading zero", "16th digit"]
)
def test_message_column_that_cannot_be_rounded_is_accepted(read_manifest, second_cell):
    clips = read_manifest(f"path,message\na.wav,1011010011010110\nm/a.wav,{second_cell}\n")
    assert [clip.message for clip in clips] == ["1011010011010110", second_cell]


@pytest.mark.parametrize("cell", ["0b1011010011010110", "'1011010011010110", "0xb4d6"])
def test_shared_message_in_text_notation_is_accepted(read_manifest, cell):
    assert read_manifest(f"path,message\na.wav,{cell}\n")[0].message == "1011010011010110"


@pytest.mark.parametrize("header", ["speaker", "Speaker ID", "speaker_id", "client_id"])
def test_speaker_column_is_stored(read_manifest, header):
    clips = read_manifest(f"path,{header}\na.wav,007\nm/a.wav,\n")
    assert [clip.speaker for clip in clips] == ["007", None]


def test_common_voice_layout_is_read(make):
    root = make("clips/x.mp3", "clips/y.mp3")
    (root / "dev.tsv").write_text('client_id\tpath\tsentence\nu\tx.mp3\t"Wait\nv\ty.mp3\tNo\n')
    assert find_clips([root / "dev.tsv"]) == [
        Clip("clips/x.mp3", root.name, root / "clips/x.mp3", speaker="u"),
        Clip("clips/y.mp3", root.name, root / "clips/y.mp3", speaker="v"),
    ]


def test_reference_common_voice_manifest_gives_two_clips(shared_data):
    clips = find_clips([shared_data / "inputs/common_voice/test.tsv"])
    assert [(clip.path.is_file(), clip.speaker) for clip in clips] == [(True, "s0"), (True, "s1")]


def test_absolute_paths_do_not_enter_names(read_manifest, tmp_path):
    rows = f"path,corpus\na.wav,{tmp_path}/one\n/mnt/private/set/b.wav,\n/srv/other/c.wav,\n"
    assert [(clip.name, clip.corpus) for clip in read_manifest(rows)] == [
        ("a.wav", "one"),
        ("b.wav", tmp_path.name),
        ("c.wav", tmp_path.name),
    ]


def test_absolute_paths_through_symlink_give_same_names(read_manifest, tmp_path):
    alias = tmp_path.with_name(f"{tmp_path.name}-alias")
    alias.symlink_to(tmp_path)
    assert [clip.name for clip in read_manifest(f"{alias}/m/a.wav\n")] == ["m/a.wav"]


def test_manifest_of_special_or_empty_files_is_rejected(read_manifest, tmp_path):
    os.mkfifo(tmp_path / "fifo.wav")
    (tmp_path / "empty.wav").touch()
    with pytest.raises(InputError, match=r"line 2: 'fifo\.wav' is not a regular file"):
        read_manifest("a.wav\nfifo.wav\n")
    with pytest.raises(InputError, match="every listed file is empty"):
        read_manifest("empty.wav\n")


HEADERS = ["", "path\n", "path,message\n", "marked;original;msg\n", "speaker\tpath\tcorpus\n"]
TOKENS = [
    *["a.wav", "m/a.wav", "../", "/", "~", "~nobody/", "path", "message"],
    *["0x", "01", "1e+9", "[1]", "#", "é", "\u0661", "\ufeff"],
    *",;|\t\n\n\r\"'\\ \0",
    "x" * 300,
]
MANIFESTS = st.builds(
    lambda header, tokens: header + "".join(tokens),
    st.sampled_from(HEADERS),
    st.lists(st.sampled_from(TOKENS) | st.sampled_from(["a.wav", "\nm/b.wav"]), max_size=12),
)


@settings(
    derandomize=True,
    max_examples=300,
    deadline=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
@given(content=MANIFESTS | st.binary(max_size=40))
def test_any_manifest_gives_clips_or_input_error(read_manifest, content):
    with contextlib.suppress(InputError):
        names = [clip.name for clip in read_manifest(content)]
        assert 0 < len(names) == len(set(names))
        assert not any(name.startswith(("/", "../")) for name in names)
