"""Running strategies over history, and what comes of it."""
