"""The parts of gp-kelly. Tables have a row for each feature or signal, and a column for each asset."""
