"""Many backtests at once: planning, running and keeping them, and judging the winner."""
