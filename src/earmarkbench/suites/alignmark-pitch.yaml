name: alignmark-pitch
description: ACC as a function of pitch shift, from -1 to 1 semitone (AlignMark's Figure 4)
rate: 16000
bit_depth: float
methods: [wavmark, audioseal, timbre, voicemark, alignmark]
metrics: [acc, tpr, tpr_score]
attacks:
  - attack: pitch_shift
    title: Pitch shift
    grid: {semitones: [-1, -0.75, -0.5, -0.25, 0, 0.25, 0.5, 0.75, 1]}
