name: smark-ablation-step
description: "Smark ablation: the embedding step (Figure 6)"
rate: 22050
bit_depth: float
host: compact
# benchmarks/smark_ablations.py trains these variants, each for the same number of steps.
methods:
  - method: smark:checkpoint=runs/smark-variants
    grid: {step: [0, 20, 30, 40, 45, 50]}
metrics: [acc]
clean_metrics: [pesq, stoi]
attacks:
  - {attack: "random_chain:length=4", name: chain_of_4, title: Chain of 4}
