import pytest

from earmarkbench.core.redaction import redact_paths, shorten_paths


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("noise:path=/home/al/noise/:snr=3", "noise:path=noise:snr=3"),
        ("No such file: '/home/al/x.pt'", "No such file: 'x.pt'"),
        ('File "/home/al/x.py", line 3, and/or 64 kbit/s', 'File "x.py", line 3, and/or 64 kbit/s'),
        ("/usr/bin/python ~/tools/t.py add", "python t.py add"),
        (r"C:\Users\al\x.pt", "x.pt"),
        (r"C:\Users\Jane Doe\x.pt", "x.pt"),
        ("/home/Jane Doe/calls/x.wav I/O error", "x.wav I/O error"),
        ("file:///home/al/x.pt", "x.pt"),
    ],
)
def test_absolute_path_is_reduced_to_its_last_component(text, expected):
    assert redact_paths(text) == expected


@pytest.mark.parametrize("text", ["https://example.org/a/b", "a/b.wav", "../a/b", "1 / 2", "</b>"])
def test_text_without_an_absolute_path_is_unchanged(text):
    assert redact_paths(text) == text


def test_colliding_labels_keep_their_distinct_directories():
    labels = ["m:w=/home/al/a/best.pt", "m:w=/home/al/b/best.pt", "m:w=/home/al/b/last.pt"]
    assert shorten_paths(labels) == ["m:w=a/best.pt", "m:w=b/best.pt", "m:w=last.pt"]


@pytest.mark.parametrize("prefix", ["gcc -I", r"stderr=b'failed\n", "\x1b[35m", "[worker]"])
def test_existing_path_is_redacted_after_any_character(prefix, tmp_path):
    assert redact_paths(f"{prefix}{tmp_path}/x.pt and/or/else") == f"{prefix}x.pt and/or/else"
