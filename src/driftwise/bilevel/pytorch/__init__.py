"""Problems whose losses are written in PyTorch. Nothing outside this package imports it."""
