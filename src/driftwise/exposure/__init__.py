"""What one portfolio stands to lose: `driftwise.risk`."""
