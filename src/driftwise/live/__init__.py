"""Daily use: saved state, tomorrow's weights and orders."""
