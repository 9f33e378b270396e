"""Fits: the questions that every kind answers, and a folder for what is particular to each."""
