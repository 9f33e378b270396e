"""Partial pooling: a prior learned across the groups that it will then serve."""
