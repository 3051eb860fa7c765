"""The built-in speech generators. `BUILT_IN` maps each name to "module:Class" in this package."""

BUILT_IN = {
    "compact": "compact:Compact",
    "gradtts": "gradtts:GradTts",
    "wavegrad": "wavegrad:WaveGrad",
    "priorgrad": "priorgrad:PriorGrad",
    "diffwave": "diffwave:DiffWave",
}
