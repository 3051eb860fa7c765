name: smark
description: Smark's six attacks, four pairs and random chains, as described in the paper's text
rate: 22050
bit_depth: float
methods: [wavmark, timbre, audioseal]
generative_methods: {compact: [smark], diffwave: [groot]}
metrics: [acc, tpr, fpr, tpr_score, fpr_score, auc, pesq, stoi, mosnet]
attacks:
  - {attack: clip, name: clip, title: CLP}
  - {attack: "gaussian_noise:snr=14", name: gaussian_noise, title: Noise-W35}
  - {attack: "sample_suppression", name: sample_suppression, title: SS-01}
  - {attack: gain, title: AS-90}
  - {attack: "echo:delay=0.15:gain=0.3", name: echo, title: EA-0315}
  - {attack: "lowpass:cutoff=5000", name: lowpass, title: LP5000}
  - {attack: "clip+gaussian_noise:snr=14", name: clip+gaussian_noise, title: CLP+Noise}
  - {attack: "sample_suppression+gain", name: sample_suppression+gain, title: SS+AS}
  - {attack: "echo:delay=0.15:gain=0.3+lowpass:cutoff=5000", name: echo+lowpass, title: EA+LP}
  - {attack: clip+gain, name: clip+gain, title: CLP+AS}
  - {attack: "random_chain:length=2", name: chain_of_2, title: Chain of 2}
  - {attack: "random_chain:length=3", name: chain_of_3, title: Chain of 3}
  - {attack: "random_chain:length=4", name: chain_of_4, title: Chain of 4}
