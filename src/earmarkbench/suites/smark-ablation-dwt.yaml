name: smark-ablation-dwt
description: "Smark ablation: with and without the DWT (Table IV)"
rate: 22050
bit_depth: float
host: compact
# benchmarks/smark_ablations.py trains these variants, each for the same number of steps.
methods:
  - method: smark:checkpoint=runs/smark-variants
    grid: {band: [LL, full]}
metrics: [acc]
clean_metrics: [pesq, stoi]
attacks:
  - {attack: "random_chain:length=4", name: chain_of_4, title: Chain of 4}
