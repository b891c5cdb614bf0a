"""A market as everything above the reader sees it."""
