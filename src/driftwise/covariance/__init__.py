"""Forecasts of volatility and covariance, which OBBO tunes on the next period's likelihood."""
