"""Posteriors as Polars expressions."""
