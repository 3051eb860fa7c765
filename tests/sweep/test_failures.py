import json

import numpy as np
import pytest
import soundfile
from sweeping import run_sweep, write_clips, write_plugin

from earmarkbench.errors import ContractError, EarmarkError, MachineError, UnavailableError
from earmarkbench.store.run import Run


def get_entry(frame, method, attack, metric):
    return frame.set_index(["method", "attack", "metric"]).loc[method, attack, metric]


@pytest.mark.parametrize(
    ("statement", "reason"),
    [
        ("raise KeyError('lost')", "KeyError: 'lost' (toy.py, line"),
        ("os.kill(os.getpid(), 11)", "process crashed (SIGSEGV)"),
        ("os.kill(os.getppid(), 11); time.sleep(100)", "worker crashed (SIGSEGV)"),
        ("time.sleep(100)", "timed out after 4 s"),
        ("return Detection(np.full(16, 0.7))", "0 or 1"),
    ],
)
def test_plugin_failure_affects_one_row(tmp_path, clips, out, statement, reason):
    toy = write_plugin(
        tmp_path,
        f"""
        class Faulty(Offsets):
            def detect(self, audio):
                print("diagnostic output", flush=True)
                if len(audio) == 25600 and abs(audio.samples[::16].mean()) > 0.03:
                    {statement}
                return super().detect(audio)
        """,
    )
    rows = run_sweep(
        out, clips, f"{toy}:Faulty", "gain:factor=2", timeout=4 if "timed out" in reason else None
    )
    (failed,) = rows[rows["status"] != "ok"].itertuples()
    assert (failed.clip, failed.marked, failed.status) == ("1.wav", True, "method_error")
    assert reason in failed.reason
    assert np.isnan(failed.acc)
    assert "diagnostic output" in (out / "workers.log").read_text()

    run = Run.open(out)
    summary = get_entry(run.summary, "Faulty", "gain:factor=2", "acc")
    assert (summary["value"], summary["n"], summary["n_failed"]) == (1, 2, 1)
    ranked = get_entry(run.comparison, "Faulty", "gain:factor=2", "acc")
    assert ranked["value"] == pytest.approx((2 + failed.message.count("0") / 16) / 3)


def test_failed_attack_never_falls_back_to_its_input(tmp_path, clips, out):
    toy = write_plugin(
        tmp_path,
        """
        LENGTHS = 24000, 25600, 27200

        class Broken(Attack):
            def apply(self, audio, params, rng):
                return audio.with_samples(audio.samples * (np.nan if len(audio) in LENGTHS else 1))
        """,
    )
    rows = run_sweep(out, clips, "qim", f"{toy}:Broken,duck")
    assert set(rows.loc[rows["attack"] == "Broken", "status"]) == {"attack_error"}
    run = Run.open(out)
    assert np.isnan(get_entry(run.summary, "qim", "Broken", "acc")["value"])
    assert set(run.comparison["attack"]) == {"none", "duck", "average"}


def test_short_silent_and_unreadable_clips_are_counted(tmp_path, shipped_clips, out):
    directory = write_clips(tmp_path / "audio", shipped_clips, [2, 0.3])
    soundfile.write(directory / "silence.wav", np.zeros(32000), 16000)
    (directory / "broken.wav").write_text("not audio")
    toy = write_plugin(tmp_path)
    rows = run_sweep(out, directory, f"qim,{toy}:Offsets", "crop", "acc,stoi")
    clean = rows[rows["marked"] & (rows["attack"] == "none")].set_index(["method", "clip"])
    assert clean.loc[("qim", "broken.wav"), "status"] == "unreadable"
    assert clean.loc[("qim", "1.wav"), "status"] == "skipped"
    assert "short" in clean.loc[("Offsets", "1.wav"), "stoi_reason"]
    silent = rows[rows["clip"] == "silence.wav"]
    assert set(silent["status"] + ": " + silent["reason"]) == {"skipped: the clip is silent"}

    run = Run.open(out)
    stoi = get_entry(run.summary, "Offsets", "none", "stoi")
    assert (stoi["n"], stoi["n_failed"]) == (1, 3)
    assert stoi["value"] == clean.loc[("Offsets", "0.wav"), "stoi"]
    assert run.summary.query("attack == 'crop' and metric == 'stoi'").empty
    assert get_entry(run.summary, "Offsets", "none", "acc")["n"] == 2
    assert get_entry(run.comparison, "Offsets", "none", "acc")["n"] == 1


def test_unavailable_plugin_stops_the_run_or_is_recorded(tmp_path, clips, out):
    with pytest.raises(UnavailableError, match=r"(?s)generator_base.pth.*These are ready: .*qim"):
        run_sweep(out, clips, "audioseal", suite="alignmark")
    with pytest.raises(UnavailableError, match=r"(?s)attack encodec.*--skip-unavailable"):
        run_sweep(out, clips, "qim", "duck,encodec", suite="alignmark")
    assert not out.exists()

    run_sweep(out, clips / "0.wav", "qim", None, suite="alignmark", skip_unavailable=True)
    metadata = Run.open(out).metadata
    assert metadata.suite.scenarios_requested == 21
    assert sum(attack.averaged for attack in metadata.suite.attacks) == 15
    assert [skipped.kind for skipped in metadata.skipped] == ["attack"] * 6


def test_official_model_must_pass_the_preflight_check(tmp_path, clips, out):
    toy = write_plugin(
        tmp_path,
        """
        class Weak(Offsets):
            def detect(self, audio):
                return Detection(np.ones(16))

        class Official(Weak):
            provenance = "official-weights"

        class Garbles(Attack):
            stoi_floor = 0.7

            def apply(self, audio, params, rng):
                return audio.with_samples(np.roll(audio.samples, 5000))
        """,
    )
    with pytest.raises(EarmarkError, match=r"(?s)decoded 8 of its own 16 bits.*Garbles: .*STOI"):
        run_sweep(out, clips, f"{toy}:Official", f"{toy}:Garbles", skip_unavailable=True)
    run_sweep(out, clips, f"{toy}:Official,{toy}:Weak", ignore_preflight=True)
    preflight = json.loads((out / "run.json").read_text())["preflight"]
    assert preflight["ignored"]
    assert list(preflight["failed"]) == ["Official"]


def test_full_disk_stops_the_run(tmp_path, clips, out):
    toy = write_plugin(
        tmp_path,
        """
        class Writes(Offsets):
            def detect(self, audio):
                raise OSError(28, os.strerror(28))
        """,
    )
    with pytest.raises(MachineError, match="No space left"):
        run_sweep(out, clips, f"{toy}:Writes")
    assert not (out / "summary.csv").exists()


KILLED = """
class Killed(Offsets):
    def detect(self, audio):
        if len(audio) == 25600 and (ALWAYS or not (HERE / "was-killed").exists()):
            (HERE / "was-killed").touch()
            STATEMENT
        return super().detect(audio)
"""
MACHINE_FAILURES = [
    "os.kill(os.getpid(), 9)",
    "os.kill(os.getppid(), 9); time.sleep(100)",
    "raise MemoryError",
]


@pytest.mark.parametrize("statement", MACHINE_FAILURES)
def test_machine_failure_is_retried_once_and_then_stops_the_run(statement, tmp_path, clips, out):
    source = KILLED.replace("STATEMENT", statement)
    toy = write_plugin(tmp_path, source.replace("ALWAYS", "False"))
    rows = run_sweep(out, clips / "1.wav", f"{toy}:Killed")
    assert (tmp_path / "was-killed").exists()
    assert set(rows["status"]) == {"ok"}
    assert set(rows.query("marked")["acc"]) == {1}

    write_plugin(tmp_path, source.replace("ALWAYS", "True"))
    with pytest.raises(MachineError, match="lower --jobs"):
        run_sweep(tmp_path / "second", clips / "1.wav", f"{toy}:Killed")


def test_detector_that_replays_the_embedded_message_is_stopped(tmp_path, clips, out):
    toy = write_plugin(
        tmp_path,
        """
        class Replays(Method):
            message = None

            def embed(self, audio, message):
                self.message = message
                return audio

            def detect(self, audio):
                return Detection(self.message)
        """,
    )
    with pytest.raises(ContractError, match="Replays"):
        run_sweep(out, clips, f"{toy}:Replays,qim", ignore_preflight=True)
    assert not (out / "summary.csv").exists()


def test_embed_error_inside_an_attack_affects_only_that_method(tmp_path, clips, out):
    toy = write_plugin(
        tmp_path,
        """
        class RejectsWatermarked(Offsets):
            def embed(self, audio, message):
                if len(audio) >= 24000 and abs(audio.samples[::16].mean()) > 0.01:
                    raise ValueError("already watermarked")
                return super().embed(audio, message)
        """,
    )
    rows = run_sweep(out, clips, f"{toy}:RejectsWatermarked,qim", "overwrite")
    failed = rows[rows["status"] != "ok"]
    assert set(failed["method"] + " " + failed["status"]) == {"RejectsWatermarked method_error"}
    assert "already watermarked" in failed["reason"].iloc[0]
    assert get_entry(Run.open(out).comparison, "qim", "average", "acc")["n"] == 3
