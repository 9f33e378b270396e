"""Data as users hold it, behind one way of reading: the `Source`."""
