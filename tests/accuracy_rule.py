"""The accuracy that models without a closed form promise, in posterior sds."""

import numpy as np

LIMITS = {"mean": 0.03, "sd": 0.03, "median": 0.1, "lower": 0.1, "upper": 0.1}
SUMMARY = ["mean", "sd", "lower", "upper"]


def within_rule(found, expected, columns=SUMMARY):
    """`expected` maps each column, and "sd", to its true values; or is an array of a summary."""
    if isinstance(expected, np.ndarray):
        expected = dict(zip(SUMMARY, expected.T, strict=True))
    for name in columns:
        errors = (np.array(found[name], float) - expected[name]) / expected["sd"]
        assert np.abs(errors).max() <= LIMITS[name], (name, errors)
        if errors.size > 3:
            assert np.sqrt(np.mean(errors**2)) <= LIMITS[name] / 3, (name, errors)
