"""Bayesian optimisation of objectives that change with time."""
