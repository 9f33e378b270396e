"""The calls that fit a model to data."""
