import errno
import sys
import tempfile

import numpy as np
import pytest
from sweeping import run_sweep, write_clips

import earmarkbench
from earmarkbench.contracts import calls
from earmarkbench.errors import ContractError, InputError, PluginError, ProcessCrashError
from earmarkbench.registry.fingerprints import add_fingerprint
from earmarkbench.registry.plugin_info import describe_plugin
from earmarkbench.registry.probes import probe_plugin

MESSAGE = np.arange(16) % 3 % 2

PROGRAM = """
import sys, numpy as np, soundfile
samples, rate = soundfile.read(sys.argv[2])
if sys.argv[1] == "add; $(exit 1)":
    signs = [2 * int(bit) - 1 for bit in format(int(sys.argv[4], 16), "016b")]
    soundfile.write(sys.argv[3], samples + 0.02 * np.resize(signs, len(samples)), rate)
else:
    means = np.array([samples[i::16].mean() for i in range(16)])
    if abs(means).mean() > 0.01:
        print("found", format(int("".join(str(int(m > 0)) for m in means), 2), "04x"), "at 0.9")
"""


def test_program_runs_without_a_shell(tmp_path, shipped_clips):
    (tmp_path / "program.py").write_text(PROGRAM)
    program = f"{sys.executable} {tmp_path}/program.py"
    spec = f"""command:embedder='{program} "add; $(exit 1)" {{input}} {{output}} {{hex}}'"""
    spec += f":detector='{program} get {{input}}'"
    parsing_options = r":pattern='found (?P<hex>\w+) at (?P<score>\S+)':threshold=0.5:label=acme"
    clips = write_clips(tmp_path / "clips", shipped_clips, [1.5])
    watermarked, control = run_sweep(
        tmp_path / "run", clips, spec + parsing_options, "none"
    ).itertuples()
    assert (watermarked.method, watermarked.acc, watermarked.score) == ("acme", 1, 0.9)
    assert control.status == "ok"
    assert not isinstance(control.decoded, str)
    assert tmp_path / "program.py" in describe_plugin("method", spec).files

    method = earmarkbench.load_method(spec)
    with pytest.raises(ContractError, match="give a pattern"):
        calls.detect(method, calls.embed(method, shipped_clips[0], MESSAGE))
    with pytest.raises(InputError, match="must not see the message"):
        describe_plugin("method", "command:detector='get {input} {hex}'")


def make_spec(directory, script):
    """Return a spec whose embedder and detector both run the shell script `script`."""
    path = directory / "program.sh"
    path.write_text(script)
    return f"command:embedder='sh {path} {{input}} {{output}}':detector='sh {path} {{input}}'"


def test_declared_file_changes_the_fingerprint(tmp_path):
    config = tmp_path / "config.ini"
    spec = f"{make_spec(tmp_path, '')}:files={config}"
    fingerprints = set()
    for text in ("a", "bb"):
        config.write_text(text)
        fingerprints.add(add_fingerprint(describe_plugin("method", spec)).fingerprint)
    assert len(fingerprints) == 2


def test_undeclared_file_changes_the_behavior_digest(tmp_path):
    spec = make_spec(tmp_path, f'[ -n "$2" ] && cp "$1" "$2"; cat {tmp_path}/config.ini')
    assert describe_plugin("method", spec).needs_probe
    digests = []
    for text in ("00ff", "00ff", "ff00"):
        (tmp_path / "config.ini").write_text(text)
        digests.append(probe_plugin(earmarkbench.load_method(spec), 8000))
    assert digests[0] == digests[1] != digests[2]


@pytest.mark.parametrize(
    ("script", "error_type", "exit_code"),
    [
        ("kill -9 $$", ProcessCrashError, -9),
        ("sh -c 'kill -9 $$'; exit $?", ProcessCrashError, -9),
        ("exit 1", PluginError, None),
        ("exit 0", ContractError, None),
    ],
)
def test_failure_has_the_matching_error_type(tmp_path, speech, script, error_type, exit_code):
    method = earmarkbench.load_method(make_spec(tmp_path, script))
    with pytest.raises(error_type) as raised:
        calls.embed(method, speech, MESSAGE)
    assert raised.type is error_type
    assert getattr(raised.value, "exit_code", None) == exit_code


@pytest.mark.parametrize("script", ["exit 1", 'head -c 9000 "$1" > "$2"'])
def test_full_temporary_directory_raises_enospc(tmp_path, speech, monkeypatch, script):
    method = earmarkbench.load_method(make_spec(tmp_path, script))
    monkeypatch.setattr(tempfile, "TemporaryFile", lambda dir: open("/dev/full", "wb"))  # noqa: PTH123, SIM115
    with pytest.raises(OSError, match="No space left") as raised:
        calls.embed(method, speech, MESSAGE)
    assert raised.value.errno == errno.ENOSPC


def test_payload_size_is_limited():
    with pytest.raises(InputError, match="from 0 to 16384, got 1000000000"):
        earmarkbench.load_method("command:detector='cat {input}':bits=1000000000")
