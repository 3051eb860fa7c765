name: alignmark-denoise
description: ACC as a function of the SNR before denoising (AlignMark's Figure 3)
rate: 16000
bit_depth: float
methods: [wavmark, audioseal, timbre, voicemark, alignmark]
metrics: [acc, tpr, tpr_score]
attacks:
  - {attack: denoise, title: Denoise}
  - {attack: rnnoise, title: RNNoise}
