"""Whether a result is real: significance, sensitivity and sweeps."""
