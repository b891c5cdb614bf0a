"""Random numbers addressed by counters, so that a run needs no generator state and resumes anywhere."""

import numpy as np

from driftwise.numerics.jit import kernel


@kernel
def _mix(bits: np.uint64) -> np.uint64:
    """One round of SplitMix64."""
    bits += np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@kernel
def draw(seed: int, period: int, index: int) -> float:
    """A number that is uniform on (0, 1), and independent of those at any other address."""
    bits = _mix(_mix(_mix(np.uint64(seed)) + np.uint64(period)) + np.uint64(index))
    return (float(bits >> np.uint64(12)) + 0.5) / 2.0**52
