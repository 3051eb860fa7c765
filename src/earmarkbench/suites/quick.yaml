name: quick
description: Eight representative attacks on the methods that need no download
rate: 16000
methods: [spread_spectrum, echo_hiding, qim, perth]
metrics: [acc, far, tpr, fpr, tpr_score, fpr_score, auc]
clean_metrics: [cad, pesq, stoi, si_snr]
attacks: [resample, duck, lowpass, mp3, gaussian_noise, echo, crop, pitch_shift]
