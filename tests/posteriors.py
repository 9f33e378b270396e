"""Posterior structs with chosen parameters."""


def whole(parameters):
    """`parameters` with every other field of a posterior, which no query reads."""
    return dict.fromkeys(["n", "mean", "sd", "lower", "upper"]) | parameters
