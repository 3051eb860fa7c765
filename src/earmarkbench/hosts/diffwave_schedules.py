"""The published noise schedules of DiffWave and PriorGrad, keyed by step count."""

import numpy as np

TRAINING_BETAS = tuple(np.linspace(1e-4, 0.05, 50).tolist())

SCHEDULES = {
    6: (0.0001, 0.001, 0.01, 0.05, 0.2, 0.5),
    12: (0.0001, 0.0005, 0.0008, 0.001, 0.005, 0.008, 0.01, 0.05, 0.08, 0.1, 0.2, 0.5),
    50: TRAINING_BETAS,
}
