"""Reading and validating markets."""
