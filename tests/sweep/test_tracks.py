"""Already watermarked audio, protocol attacks, and the generative track."""

import numpy as np
import pytest
import soundfile
from sweeping import run_sweep, write_plugin

import earmarkbench
from earmarkbench.errors import InputError
from earmarkbench.store.run import Run


def read_values(out):
    return Run.open(out).summary.set_index(["metric", "attack", "method"])["value"].sort_index()


def test_already_watermarked_audio_needs_only_a_detector(tmp_path, clips, out):
    toy = write_plugin(tmp_path, "class Reader(Offsets):\n    embed = None")
    lines = ["path,message,original"]
    for index, message in enumerate(["0000111100001111", "1010101010101010"]):
        samples, rate = soundfile.read(clips / f"{index}.wav")
        signs = np.array([2 * int(bit) - 1 for bit in message])
        soundfile.write(
            tmp_path / f"m{index}.wav", samples + 0.02 * np.resize(signs, len(samples)), rate
        )
        lines.append(f"m{index}.wav,{message},clips/{index}.wav")
    manifest = tmp_path / "marked.csv"

    manifest.write_text("\n".join(lines))
    run_sweep(out, manifest, f"{toy}:Reader", metrics="acc,far,fpr,si_snr")
    assert read_values(out)["acc"].eq(1).all()
    assert read_values(out)["far"].eq(0).all()
    assert {"fpr", "si_snr"} <= set(Run.open(out).summary["metric"])

    manifest.write_text("\n".join(line.rpartition(",")[0] for line in lines))
    run_sweep(out, manifest, f"{toy}:Reader", metrics="acc,fpr,si_snr", overwrite=True)
    assert set(Run.open(out).summary["metric"]) == {"acc", "miss_rate", "exact_match"}

    with pytest.raises(InputError, match="its one detector"):
        run_sweep(out, manifest, "qim,echo_hiding")
    manifest.write_text("path,message\nm0.wav,111100001111")
    with pytest.raises(InputError, match="leading zeros"):
        run_sweep(out, manifest, "qim")


def test_protocol_attacks_get_an_embedder_and_keep_their_controls_unwatermarked(
    tmp_path, clips, out
):
    toy = write_plugin(
        tmp_path,
        """
        class Measures(Offsets):
            threshold = 0.01

            def detect(self, audio):
                means = [audio.samples[i::16].mean() for i in range(16)]
                return Detection(np.array(means) > 0, np.abs(means).mean())
        """,
    )
    attacks = "overwrite,overwrite:method=qim,collusion:copies=16,splice:fraction=0.75,copy_mark"
    rows = run_sweep(out, clips, f"{toy}:Measures", attacks, "acc,fpr_score")
    assert set(rows["status"]) == {"ok"}
    assert read_values(out)["fpr_score"].eq(0).all()
    level = rows[rows["marked"]].groupby("attack")["score"].mean() / 0.02
    assert level["splice:fraction=0.75"] == pytest.approx(0.25, abs=0.04)
    assert level["collusion:copies=16"] == pytest.approx(0.2, abs=0.08)
    assert read_values(out)["acc", "overwrite", "Measures"] < 0.9
    assert read_values(out)["acc", "overwrite:method=qim", "Measures"] == 1

    run = Run.open(out)
    forged = run.summary[run.summary["attack"] == "copy_mark"]
    assert forged[["metric", "value"]].to_numpy().tolist() == [["forgery", 1.0]]
    acc = run.comparison[run.comparison["metric"] == "acc"].set_index("attack")["value"]
    assert acc["average"] == pytest.approx(acc.drop(["none", "average"]).mean())


GENERATIVE = """
class Hiss(Host):
    rate = 16000
    steps = 1
    prompts = ["audio", "text"]

    def generate(self, prompt, rng, hook=None):
        state = 0.1 * rng.standard_normal(24000 if prompt.text else len(prompt.audio))
        return Audio(hook(state, 1) if hook else state, self.rate)

class Inside(GenerativeMethod, Offsets):
    hosts = ["Hiss"]

    def generate(self, prompt, message, rng):
        hook = lambda state, step: state + 0.02 * np.resize(2 * message - 1, len(state))
        return self.host.generate(prompt, rng, None if message is None else hook)
"""


def test_generative_and_post_hoc_methods_share_the_hosts_output(tmp_path, clips, out):
    toy = write_plugin(tmp_path, GENERATIVE)
    methods = f"{toy}:Inside,{toy}:Offsets"
    with pytest.raises(InputError, match="needs --host Hiss"):
        run_sweep(out, clips, methods)

    (tmp_path / "texts.txt").write_text("One.\n\nTwo.\n")
    for audio, prompts, count in ((clips, None, 3), (None, tmp_path / "texts.txt", 2)):
        rows = run_sweep(
            out,
            audio,
            methods,
            metrics="acc,snr",
            host=f"{toy}:Hiss",
            prompts=prompts,
            bit_depth="float",
            overwrite=True,
        )
        clean = rows[rows["marked"] & (rows["attack"] == "none")]
        assert len(clean) == 2 * count
        assert set(rows["host"]) == {"Hiss"}
        assert clean["acc"].eq(1).all()
        assert np.allclose(clean["snr"], 20 * np.log10(0.1 / 0.02), atol=0.2)
        assert (clean.groupby("clip")["snr"].agg(np.ptp) < 1e-3).all()


def test_score_pairs_files_and_lists_unpaired_files(tmp_path, clips, out):
    marked = tmp_path / "=vendor"
    marked.mkdir()
    for index in (0, 1):
        samples, rate = soundfile.read(clips / f"{index}.wav")
        soundfile.write(marked / f"{index}.flac", 0.9 * samples, rate)
    summary = earmarkbench.score(clips, marked, out, metrics="snr", jobs=1, quiet=True)
    assert summary[["method", "attack", "n"]].to_numpy().tolist() == [["=vendor", "none", 2]]
    assert summary["value"][0] == pytest.approx(20, abs=0.01)
    assert "2.wav" in Run.open(out).metadata.unpaired[0]
    assert "'=vendor" in (out / "summary.csv").read_text()
