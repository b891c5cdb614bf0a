"""One module a strategy, named after its spec: `olmar-e` is in `olmar_e.py`."""
