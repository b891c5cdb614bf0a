"""The one loop and the one accounting routine, shared by backtests and live use."""
