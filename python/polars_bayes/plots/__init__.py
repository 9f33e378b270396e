"""Altair charts. They need the `plot` extra, and hold only the points that they draw."""
