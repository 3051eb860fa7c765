name: alignmark
description: AlignMark's 21 scenarios, as defined in the paper's appendix
rate: 16000
bit_depth: float
methods: [wavmark, audioseal, timbre, voicemark, alignmark]
metrics: [acc, far, tpr, fpr, tpr_score, fpr_score, auc]
clean_metrics: [cad, pesq, stoi, si_snr, nisqa]
attacks:
  - {attack: resample, title: Resample}
  - {attack: boost, title: Boost volume}
  - {attack: duck, title: Duck volume}
  - {attack: highpass, title: Highpass filter}
  - {attack: lowpass, title: Lowpass filter}
  - {attack: bandpass, title: Bandpass filter}
  - {attack: aac, title: AAC compression}
  - {attack: mp3, title: MP3 compression}
  - {attack: echo, title: Echo}
  - {attack: crop, title: Crop}
  - {attack: pink_noise, title: Pink noise}
  - {attack: gaussian_noise, title: Gaussian noise}
  - {attack: smooth, title: Smooth}
  - {attack: pitch_shift, title: Pitch shifting}
  - {attack: speed, title: Speed change}
  - {attack: encodec, title: EnCodec, score_unmarked: true}
  - {attack: facodec, title: FACodec, score_unmarked: true}
  - {attack: speechtokenizer, title: SpeechTokenizer, score_unmarked: true}
  - {attack: vocos, title: Vocos}
  - {attack: hifigan, title: HiFi-GAN}
  - {attack: denoise, title: Denoise}
