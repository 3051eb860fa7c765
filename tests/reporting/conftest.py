import pytest
from sweeping import MARKUP, run_sweep, write_clips

import earmarkbench

SUITE = """
metrics: [acc, far, tpr, fpr, tpr_score, fpr_score, auc, stoi]
clean_metrics: [cad]
attacks:
  - {attack: gaussian_noise, grid: {snr: [30, 10, -10]}}
  - {attack: lowpass, grid: {cutoff: [1000, 4000]}, average: true, name: filters}
  - {attack: crop, title: "<script>window.injected = 1</script> & 50% $x_1$ \\\\input{a}"}
"""


@pytest.fixture(scope="session")
def corpora(tmp_path_factory, shipped_clips):
    """Eight clips in two corpora, and an unreadable file whose name contains markup."""
    root = tmp_path_factory.mktemp("corpora")
    directories = [
        write_clips(root / name, shipped_clips[start:], [1.5] * 4)
        for name, start in (("north", 0), ("south", 4))
    ]
    (directories[0] / "<img src=x onerror=window.injected=1>.wav").write_bytes(b"not audio")
    return directories


@pytest.fixture(scope="session")
def create_run(tmp_path_factory, corpora):
    suite = tmp_path_factory.mktemp("suite") / "custom.yaml"
    suite.write_text(SUITE)

    def create(methods, **options):
        output_directory = tmp_path_factory.mktemp("run")
        options = {"attacks": None, "metrics": None, **options}
        run_sweep(output_directory, corpora, methods, suite=suite, **options)
        return output_directory

    return create


@pytest.fixture(scope="session")
def report_directory(create_run):
    output_directory = create_run(
        ["qim:key=1", "qim:key=2", f"spread_spectrum:label='{MARKUP}'"], include_audio=True
    )
    earmarkbench.report(output_directory)
    return output_directory
