# The values that the papers report. Tables always attribute them to the papers.
- title: AlignMark's paper
  suites: [alignmark, alignmark-audiocraft, score]
  note: The paper's equations for CAD do not reproduce its reported values.
  tables:
    - source: Table 1
      decimals: 2
      metrics: [acc, far]
      values:
        resample: {wavmark: [1.00, 0.00], audioseal: [1.00, 0.00], timbre: [1.00, 0.00], voicemark: [0.99, 0.06], alignmark: [1.00, 0.00]}
        boost: {wavmark: [1.00, 0.00], audioseal: [1.00, 0.00], timbre: [1.00, 0.00], voicemark: [0.98, 0.09], alignmark: [1.00, 0.00]}
        duck: {wavmark: [1.00, 0.00], audioseal: [1.00, 0.00], timbre: [1.00, 0.00], voicemark: [0.98, 0.07], alignmark: [1.00, 0.01]}
        highpass: {wavmark: [1.00, 0.00], audioseal: [1.00, 0.00], timbre: [1.00, 0.00], voicemark: [0.99, 0.05], alignmark: [1.00, 0.00]}
        lowpass: {wavmark: [1.00, 0.00], audioseal: [1.00, 0.00], timbre: [1.00, 0.02], voicemark: [0.76, 0.82], alignmark: [1.00, 0.00]}
        bandpass: {wavmark: [1.00, 0.01], audioseal: [1.00, 0.00], timbre: [0.99, 0.06], voicemark: [0.76, 0.72], alignmark: [1.00, 0.00]}
        aac: {wavmark: [1.00, 0.00], audioseal: [0.73, 0.96], timbre: [1.00, 0.00], voicemark: [0.98, 0.07], alignmark: [0.99, 0.02]}
        mp3: {wavmark: [0.98, 0.04], audioseal: [1.00, 0.00], timbre: [1.00, 0.00], voicemark: [0.85, 0.56], alignmark: [0.99, 0.01]}
        echo: {wavmark: [0.99, 0.02], audioseal: [1.00, 0.00], timbre: [1.00, 0.00], voicemark: [0.98, 0.11], alignmark: [1.00, 0.01]}
        crop: {wavmark: [0.98, 0.03], audioseal: [0.62, 0.91], timbre: [1.00, 0.00], voicemark: [0.98, 0.08], alignmark: [0.99, 0.02]}
        pink_noise: {wavmark: [0.98, 0.05], audioseal: [1.00, 0.01], timbre: [1.00, 0.01], voicemark: [0.99, 0.05], alignmark: [1.00, 0.00]}
        gaussian_noise: {wavmark: [0.51, 1.00], audioseal: [0.77, 0.73], timbre: [0.87, 0.60], voicemark: [0.54, 0.99], alignmark: [0.99, 0.02]}
        smooth: {wavmark: [0.98, 0.03], audioseal: [1.00, 0.00], timbre: [1.00, 0.00], voicemark: [0.76, 0.72], alignmark: [0.99, 0.03]}
        pitch_shift: {wavmark: [0.52, 0.97], audioseal: [0.53, 0.97], timbre: [0.54, 0.72], voicemark: [0.85, 0.50], alignmark: [1.00, 0.00]}
        speed: {wavmark: [0.51, 0.99], audioseal: [0.50, 0.99], timbre: [0.50, 0.98], voicemark: [0.53, 0.95], alignmark: [0.94, 0.21]}
        encodec: {wavmark: [0.51, 1.00], audioseal: [0.50, 1.00], timbre: [0.57, 0.99], voicemark: [0.96, 0.16], alignmark: [0.99, 0.02]}
        facodec: {wavmark: [0.51, 1.00], audioseal: [0.50, 0.99], timbre: [0.53, 1.00], voicemark: [0.88, 0.45], alignmark: [0.93, 0.24]}
        speechtokenizer: {wavmark: [0.51, 1.00], audioseal: [0.50, 0.99], timbre: [0.57, 0.99], voicemark: [0.95, 0.21], alignmark: [0.96, 0.11]}
        vocos: {wavmark: [0.51, 1.00], audioseal: [0.50, 1.00], timbre: [1.00, 0.00], voicemark: [0.99, 0.04], alignmark: [1.00, 0.00]}
        hifigan: {wavmark: [0.51, 1.00], audioseal: [0.50, 1.00], timbre: [0.92, 0.48], voicemark: [0.94, 0.22], alignmark: [0.99, 0.01]}
        denoise: {wavmark: [0.51, 1.00], audioseal: [0.67, 0.79], timbre: [0.78, 0.65], voicemark: [0.76, 0.60], alignmark: [0.92, 0.27]}
        average: {wavmark: [0.78, 0.45], audioseal: [0.79, 0.47], timbre: [0.86, 0.32], voicemark: [0.87, 0.37], alignmark: [0.98, 0.05]}
    - source: Table 1
      decimals: 2
      metrics: [cad]
      values:
        none: {wavmark: [0.54], audioseal: [0.58], timbre: [0.67], voicemark: [0.72], alignmark: [0.85]}
    - source: Table 2
      decimals: 2
      metrics: [pesq, stoi, si_snr, nisqa]
      values:
        none:
          wavmark: [4.10, 0.99, 36.87, 4.21]
          audioseal: [4.37, 0.99, 27.60, 4.28]
          timbre: [3.72, 0.99, 23.93, 4.22]
          voicemark: [2.19, 0.90, 1.90, 4.36]
          alignmark: [3.03, 0.95, 12.16, 4.31]
        encodec: {unmarked: [2.82, 0.92, 5.67, 3.97]}
        facodec: {unmarked: [2.93, 0.94, 3.91, 4.41]}
        speechtokenizer: {unmarked: [2.67, 0.92, 1.79, 4.28]}
- title: Smark's paper
  suites: [smark, smark-traceablespeech, smark-ablation-dwt, smark-ablation-bands]
  note: >-
    A PESQ of 4.55 is the narrow-band maximum for identical signals; PESQ here is wide-band.
    The paper evaluates its authors' Smark; this run evaluates earmarkbench's reimplementation.
  tables:
    - source: "Table II: {host}, LJSpeech"
      hosts: &hosts {audioseal: PriorGrad, groot: WaveGrad, wavmark: Grad-TTS, timbre: Grad-TTS, smark: Grad-TTS}
      decimals: 4
      metrics: &metrics [pesq, stoi, mosnet, acc]
      values:
        none:
          audioseal: [1.7793, 0.8931, 1.5762, 0.7983]
          groot: [3.4325, 0.9731, 1.9635, 1.0000]
          wavmark: [3.4325, 0.9692, 2.9868, 0.9998]
          timbre: [2.7032, 0.7357, 1.9916, 0.9999]
          smark: [4.5467, 1.0000, 3.1134, 1.0000]
    - source: "Table III: {host}, LJSpeech"
      hosts: *hosts
      decimals: 4
      metrics: *metrics
      values:
        clip: &clp
          audioseal: [1.7735, 0.8832, 1.5604, 0.7962]
          groot: [3.4472, 0.9351, 1.9875, 0.9921]
          wavmark: [3.6958, 0.9525, 2.8547, 0.9754]
          timbre: [2.6892, 0.7090, 1.9521, 0.9992]
          smark: [4.5475, 1.0000, 3.0550, 1.0000]
        gaussian_noise:
          audioseal: [1.7521, 0.8712, 1.5321, 0.7854]
          groot: [3.4586, 0.9526, 2.0247, 0.9954]
          wavmark: [3.4193, 0.8529, 2.5462, 0.5267]
          timbre: [2.6639, 0.7048, 1.9278, 0.9971]
          smark: [4.5444, 0.9999, 3.0551]
        sample_suppression:
          audioseal: [1.7863, 0.8654, 1.5789, 0.7732]
          groot: [3.9574, 0.9827, 2.0195, 0.9918]
          wavmark: [3.3125, 0.8426, 2.4581, 0.5364]
          timbre: [2.6728, 0.7196, 1.9892, 0.9998]
          smark: [4.5319, 0.9999, 3.0430]
        gain:
          audioseal: [1.7345, 0.8901, 1.5234, 0.7901]
          groot: [3.5279, 0.8952, 2.9943, 0.9917]
          wavmark: [3.6247, 0.9142, 2.7296, 0.8924]
          timbre: [2.7249, 0.7123, 1.9159, 0.9918]
          smark: [4.5475, 0.9998, 3.0555]
        echo:
          audioseal: [1.7689, 0.8789, 1.5567, 0.7812]
          groot: [3.6137, 0.9271, 1.9866, 0.9896]
          wavmark: [3.5289, 0.9083, 2.7544, 0.8937]
          timbre: [2.3926, 0.6982, 1.6587, 1.0000]
          smark: [4.5475, 0.9998, 3.0545]
        lowpass:
          audioseal: [1.7432, 0.8856, 1.5410, 0.7789]
          groot: [3.2586, 0.9665, 2.0422, 0.9867]
          wavmark: [3.5826, 0.8727, 2.7492, 0.8259]
          timbre: [2.6257, 0.7039, 1.9053, 0.9993]
          smark: [4.5472, 0.9998, 3.0545]
        clip+gaussian_noise: &clp_noise
          audioseal: [1.7567, 0.8734, 1.5378, 0.7845]
          groot: [3.4328, 0.9682, 1.9981, 0.9817]
          wavmark: [3.7853, 0.8672, 2.6197, 0.8566]
          timbre: [2.4824, 0.6960, 1.7095, 0.9998]
          smark: [4.5474, 0.9998, 3.0550]
        sample_suppression+gain:
          audioseal: [1.7701, 0.8698, 1.5654, 0.7723]
          groot: [3.3495, 0.9621, 1.9752, 0.9792]
          wavmark: [3.7439, 0.8722, 2.9328, 0.8417]
          timbre: [2.5296, 0.6945, 1.8247, 0.9993]
          smark: [4.5486, 0.9999, 3.0543]
        echo+lowpass:
          audioseal: [1.7398, 0.8821, 1.5298, 0.7867]
          groot: [3.2478, 0.8948, 1.9882, 0.9847]
          wavmark: [3.5173, 0.8796, 2.7361, 0.8419]
          timbre: [2.5283, 0.6867, 1.7935, 0.9997]
          smark: [4.5466, 0.9997, 3.0543]
        clip+gain: &clp_as
          audioseal: [1.7654, 0.8845, 1.5576, 0.7934]
          groot: [3.5422, 0.9567, 1.9786, 0.9916]
          wavmark: [3.5815, 0.9248, 2.7619, 0.9737]
          timbre: [2.5295, 0.7029, 1.5218, 0.9999]
          smark: [4.5472, 0.9999, 3.0548]
        closed_loop: *clp
        closed_loop+gaussian_noise: *clp_noise
        closed_loop+gain: *clp_as
    - source: "Tables IV and V: Grad-TTS, LJSpeech"
      decimals: 4
      metrics: *metrics
      values:
        none:
          smark LL: [4.5467, 1.0000, 3.1134, 1.0000]
          smark LH: [3.0208, 0.4713, 1.7212, 0.5219]
          smark HL: [3.2643, 0.4579, 1.6854, 0.4496]
          smark HH: [4.3195, 0.9850, 2.1158, 0.8545]
          smark full: [3.0458, 0.7653, 1.6821, 0.5436]
