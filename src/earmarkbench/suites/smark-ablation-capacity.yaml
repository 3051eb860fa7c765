name: smark-ablation-capacity
description: "Smark ablation: capacities from 50 to 5000 bits (Figures 4 and 5)"
rate: 22050
bit_depth: float
host: compact
# benchmarks/smark_ablations.py trains these variants, each for the same number of steps.
methods:
  - method: smark:checkpoint=runs/smark-variants
    grid: {capacity: [50, 100, 500, 1000, 2000, 5000]}
metrics: [acc, pesq, stoi]
attacks:
  - {attack: "random_chain:length=2", name: chain_of_2, title: Chain of 2}
  - {attack: "random_chain:length=3", name: chain_of_3, title: Chain of 3}
  - {attack: "random_chain:length=4", name: chain_of_4, title: Chain of 4}
