name: smark-traceablespeech
description: Smark's attacks, with TraceableSpeech's definitions of the table labels
rate: 22050
bit_depth: float
methods: [wavmark, timbre, audioseal]
generative_methods: {compact: [smark], diffwave: [groot]}
metrics: [acc, tpr, fpr, tpr_score, fpr_score, auc, pesq, stoi, mosnet]
attacks:
  - {attack: none, name: closed_loop, title: CLP (no attack)}
  - {attack: "gaussian_noise:snr=35", name: gaussian_noise, title: Noise-W35}
  - {attack: "sample_suppression:fraction=0.001", name: sample_suppression, title: SS-01}
  - {attack: gain, title: AS-90}
  - {attack: "echo:delay_fraction=0.15:gain=0.3", name: echo, title: EA-0315}
  - {attack: "lowpass:cutoff=5000:design=biquad", name: lowpass, title: LP5000}
  - {attack: "none+gaussian_noise:snr=35", name: closed_loop+gaussian_noise, title: CLP+Noise}
  - {attack: "sample_suppression:fraction=0.001+gain", name: sample_suppression+gain, title: SS+AS}
  - {attack: "echo:delay_fraction=0.15:gain=0.3+lowpass:cutoff=5000:design=biquad", name: echo+lowpass, title: EA+LP}
  - {attack: none+gain, name: closed_loop+gain, title: CLP+AS}
  - name: chain_of_2
    title: Chain of 2
    attack: >-
      random_chain:length=2:of=[none, gaussian_noise:snr=35, sample_suppression:fraction=0.001,
      gain, echo:delay_fraction=0.15:gain=0.3, lowpass:cutoff=5000:design=biquad]
  - name: chain_of_3
    title: Chain of 3
    attack: >-
      random_chain:length=3:of=[none, gaussian_noise:snr=35, sample_suppression:fraction=0.001,
      gain, echo:delay_fraction=0.15:gain=0.3, lowpass:cutoff=5000:design=biquad]
  - name: chain_of_4
    title: Chain of 4
    attack: >-
      random_chain:length=4:of=[none, gaussian_noise:snr=35, sample_suppression:fraction=0.001,
      gain, echo:delay_fraction=0.15:gain=0.3, lowpass:cutoff=5000:design=biquad]
