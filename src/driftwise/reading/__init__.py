"""From files and frames to a Market."""
