"""Fits with effects that vary by group."""
