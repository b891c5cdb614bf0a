"""The OBBO poster's experiment: optimisers compared at forecasting the bars after events."""
