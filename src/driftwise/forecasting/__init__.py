"""Price events, forecasts around them, and studies that compare optimisers on those forecasts."""
