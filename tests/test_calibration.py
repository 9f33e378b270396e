"""95% intervals hold a known truth as often as they claim. benches/calibration.py runs longer."""

import runpy

import numpy as np
import pytest
from support import ROOT

calibration = runpy.run_path(str(ROOT / "benches" / "calibration.py"))
fifths, noisy_groups = calibration["fifths"], calibration["noisy_groups"]


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize("errors", calibration["ERRORS"])
@pytest.mark.parametrize("has_slope", [False, True])
@pytest.mark.parametrize(
    ("rows", "log_sd", "spread"), [((10, 10), 0.8, 3), ((10, 50), 0.4, 1), ((10, 50), 0, 3)]
)
def test_every_fifth_by_noise_is_covered(rng, errors, has_slope, rows, log_sd, spread):
    runs = [noisy_groups(rng, errors, rows, log_sd, spread, has_slope=has_slope) for _ in range(6)]
    assert 90 <= fifths(runs).min() <= fifths(runs).max() <= 99


def test_shared_noise_misses_the_noisiest_fifth(rng):
    assert fifths([noisy_groups(rng, "Normal", (10, 50), 0.8, 3, noise="shared")])[-1] < 86


@pytest.mark.parametrize("log_sd", [0, 0.8])
@pytest.mark.parametrize("spread", [0.3, 1, 3])
def test_eight_groups_are_covered(rng, log_sd, spread):
    runs = [noisy_groups(rng, "Normal", (5, 5), log_sd, spread, groups=8) for _ in range(300)]
    assert 0.91 <= np.mean(runs) <= 0.99


@pytest.mark.parametrize(
    ("family", "mean", "excess"),
    [
        ("gamma", 5, {}),
        ("gamma", 0.5, {"dispersion": 3}),
        ("gamma", 50, {"dispersion": 0.2}),
        ("gamma", 5, {"burst": 3}),
        ("beta", 0.4, {}),
        ("beta", 0.03, {"dispersion": 0.1}),
        ("beta", 0.4, {"dispersion": 0.4}),
    ],
    ids=str,
)
def test_overdispersed_rows_are_covered(rng, family, mean, excess):
    simulate = calibration["overdispersed_groups"]
    runs = [simulate(rng, family, mean, (3, 50), **excess) for _ in range(3)]
    assert 0.93 <= np.mean(runs) <= 0.97
    if excess:
        assert simulate(rng, family, mean, (3, 50), noise="shared", **excess).mean() < 0.9


@pytest.mark.parametrize(("users", "log_sd"), [(30, 0.5), (300, 1)])
def test_equal_arms_of_a_ratio_are_covered(rng, users, log_sd):
    assert 93 <= calibration["equal_arms"](rng, users, log_sd, 3000) <= 97


def test_noise_by_group_predicts_flights_about_as_well():
    errors = calibration["holdout_errors"]()
    assert errors["group"] < 1.05 * errors["shared"]
