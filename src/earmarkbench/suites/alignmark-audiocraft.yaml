name: alignmark-audiocraft
description: AlignMark's 21 scenarios, as implemented in audiocraft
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
  - {attack: "aac:keep_delay=true", name: aac, title: "AAC, delay kept"}
  - {attack: mp3, title: MP3 compression}
  - {attack: "echo:style=audiocraft", name: echo, title: Pre-echo}
  - {attack: crop, title: Crop}
  - {attack: "pink_noise:style=audiocraft", name: pink_noise, title: "Brown noise (audiocraft's pink)"}
  - {attack: gaussian_noise, title: Gaussian noise}
  - {attack: "smooth:style=audiocraft", name: smooth, title: "Smooth, looking ahead"}
  - {attack: pitch_shift, title: Pitch shifting}
  - {attack: speed, title: Speed change}
  - {attack: encodec, title: EnCodec, score_unmarked: true}
  - {attack: facodec, title: FACodec, score_unmarked: true}
  - {attack: speechtokenizer, title: SpeechTokenizer, score_unmarked: true}
  - {attack: vocos, title: Vocos}
  - {attack: hifigan, title: HiFi-GAN}
  - {attack: denoise, title: Denoise}
